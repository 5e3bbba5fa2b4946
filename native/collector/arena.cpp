#include "collector/arena.h"

#include <cerrno>
#include <cstring>

#include "os/pulse.h"

namespace tensordump {

void Arena::open(Os& os, const std::string& path, const Config& config, const Volume& volume, uint64_t mostBytes) {
  os_ = &os;
  uint64_t capacity = format::roundUp(mostBytes, kGranule);
  if (volume.mappable) {
    file_ = File(os, path, OpenMode::CreateNew);
    capacity = std::min({capacity, config.arenaShare() / 2, volume.totalBytes > 0 ? volume.freeBytes / 4 : capacity});
  }
  capacity = std::max(format::roundDown(capacity, kGranule), kGranule);
  mapping_ = volume.mappable ? file_.map(capacity) : Mapping(os, -1, capacity, "memory for the buffer");
  capacity_.store(capacity);
  // Under a size limit it starts well within the part that is not counted.
  addPages(std::min(capacity, config.limitBytes() > 0 ? kGranule : 4 * kGranule));
}

void Arena::close() {
  mapping_ = {};
  file_ = {};
}

void Arena::removeFile() const {
  if (isFile()) checked(os_->remove(file_.path()), "remove", file_.path());
}

uint64_t Arena::nextSize() const { return std::min({capacity(), 2 * size(), size() + kHugePageBytes}); }

void Arena::growTo(uint64_t bytes) {
  try {
    addPages(bytes);
  } catch (const std::system_error& error) {
    const int code = error.code().value();
    if (!isFile() || (code != ENOSPC && code != EDQUOT && code != EFBIG)) throw;
    // A reader takes the file's size for the capacity.
    file_.truncate(size());
    stopGrowing();
  }
}

void Arena::addPages(uint64_t end) {
  // Real blocks stand behind every page, as a store to a page that has none raises SIGBUS on a full disk.
  if (isFile()) file_.extend(size(), end);
  if (!prefault(size(), end)) {
    std::memset(data() + size(), 0, end - size());
    Pulse::beat();
  }
  size_.store(end);
}

bool Arena::prefault(uint64_t from, uint64_t to) const {
  to = format::roundUp(to, kGranule);
  for (from = format::roundDown(from, kGranule); from < to;) {
    const uint64_t end = std::min({to, lapEnd(from), from + 2 * kHugePageBytes});
    const int result = os_->prefault({at(from), end - from});
    if (result == -EINVAL) return false;
    // An error here is the SIGBUS that the program would have got.
    checked(result, "page in", file_.path());
    from = end;
  }
  return true;
}

}  // namespace tensordump
