#include "collector/eviction.h"

#include <cerrno>
#include <map>
#include <tuple>

#include "collector/arena.h"
#include "collector/segment.h"

namespace tensordump {
namespace {

struct Candidate {
  std::string stem;
  int64_t modifiedNs = 0;
  uint64_t bytes = 0;  // with its index
};

// Other processes evict too, so whatever is looked at may have just gone.
void checkedUnlessGone(int result, const char* action, const std::string& path) {
  checked(result == -ENOENT ? 0 : result, action, path);
}

std::vector<FolderEntry> list(Os& os, const std::string& folder) {
  std::vector<FolderEntry> entries;
  checkedUnlessGone(os.list(folder, entries), "list", folder);
  return entries;
}

// Adds a stream's segments to the candidates, and returns the size of its files.
uint64_t survey(Os& os, const std::string& folder, std::vector<Candidate>& candidates) {
  uint64_t total = 0;
  std::map<std::string, Candidate> segments;
  for (const FolderEntry& file : list(os, folder)) {
    total += file.name == "arena" ? Arena::countedBytes(file.bytes) : file.bytes;
    const bool isData = file.name.ends_with(kSegmentSuffix);
    if (!isData && !file.name.ends_with(kIndexSuffix)) continue;
    Candidate& segment = segments[file.name.substr(0, file.name.rfind('.'))];
    segment.bytes += file.bytes;
    if (isData) segment.modifiedNs = file.modifiedNs;
  }
  // A stream loses its segments in order, even if the clock was set back.
  int64_t latest = 0;
  for (const auto& [name, segment] : segments) {
    latest = std::max(latest, segment.modifiedNs);
    if (segment.bytes > 0) candidates.push_back({std::string(folder).append("/").append(name), latest, segment.bytes});
  }
  return total;
}

}  // namespace

void evict(Os& os, const Config& config, uint64_t limit, uint64_t spareFrom) {
  uint64_t total = 0;
  std::vector<Candidate> candidates;
  for (const FolderEntry& entry : list(os, config.runFolder)) {
    total += entry.isFolder ? survey(os, config.runFolder + "/" + entry.name, candidates) : entry.bytes;
  }
  std::ranges::sort(candidates, {}, [](const Candidate& it) { return std::tie(it.modifiedNs, it.stem); });
  // The streams' other files can never be removed. However many there are, half of the limit is for the tensors.
  uint64_t removable = 0;
  for (const Candidate& segment : candidates) removable += segment.bytes;
  total = removable + std::min(total - removable, limit / 2);

  const std::string ownFolder = config.streamFolder() + "/";
  const std::string firstSpared = segmentStem(config.streamFolder(), spareFrom);
  for (const Candidate& segment : candidates) {
    if (total <= limit) return;
    if (segment.stem.starts_with(ownFolder) && segment.stem >= firstSpared) continue;
    auto data = File::find(os, std::string(segment.stem).append(kSegmentSuffix));
    if (data && data->lockedByAnother()) continue;
    for (const std::string_view suffix : {kIndexSuffix, kSegmentSuffix}) {
      const std::string path = std::string(segment.stem).append(suffix);
      checkedUnlessGone(os.remove(path), "remove", path);
    }
    total -= segment.bytes;
  }
}

}  // namespace tensordump
