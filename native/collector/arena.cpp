#include "collector/arena.h"

#include <cerrno>
#include <cstring>

#include "os/pulse.h"

namespace tensordump {
namespace {

uint64_t granules(uint64_t bytes) { return std::max(format::roundDown(bytes, Arena::kGranule), Arena::kGranule); }

// Real blocks are reserved for every page, as a store to a page that has none raises SIGBUS on a full disk.
uint64_t reserve(File& file, uint64_t bytes) {
  for (;; bytes = granules(bytes / 4)) {
    try {
      file.allocate(bytes);
      return bytes;
    } catch (const std::system_error& error) {
      const int code = error.code().value();
      if (bytes == Arena::kGranule || (code != ENOSPC && code != EDQUOT && code != EFBIG)) throw;
      file.truncate(0);
    }
  }
}

}  // namespace

Arena::Arena(Os& os, const Config& config, const Volume& volume) : os_(&os) {
  uint64_t bytes = format::roundUp(config.bufferBytes, kGranule);
  // What a killed process leaves here joins its segments later, and must not evict all that they hold.
  if (config.keepLastBytes > 0) bytes = std::min(bytes, config.keepLastBytes / 2);
  if (volume.mappable) {
    path_ = config.streamFolder() + "/arena";
    File file(os, path_, OpenMode::CreateNew);
    if (volume.totalBytes > 0) bytes = std::min(bytes, volume.freeBytes / 4);
    mapping_ = file.map(reserve(file, granules(bytes)));
  } else {
    mapping_ = Mapping(os, -1, granules(bytes), "memory for the buffer");
  }

  // A producer that may not wait needs every page at once.
  warmBytes_ = config.onFull == OnFull::Drop ? capacity() : std::min(capacity(), kFaultStepBytes);
  if (prefault(0, warmBytes_)) return;
  warmBytes_ = capacity();
  for (uint64_t at = 0; at < capacity(); at += kGranule) {
    std::memset(data() + at, 0, kGranule);
    Pulse::beat();
  }
}

void Arena::warmUp() {
  const uint64_t end = std::min(capacity(), warmBytes_ + kFaultStepBytes);
  prefault(warmBytes_, end);
  warmBytes_ = end;
}

bool Arena::prefault(uint64_t from, uint64_t to) const {
  to = format::roundUp(to, kGranule);
  for (from = format::roundDown(from, kGranule); from < to;) {
    const uint64_t end = std::min({to, lapEnd(from), from + kFaultStepBytes});
    const int result = os_->prefault({at(from), end - from});
    if (result == -EINVAL) return false;
    // An error here is the SIGBUS that the program would have got.
    checked(result, "page in", path_);
    from = end;
  }
  return true;
}

void Arena::removeFile() const {
  if (isFile()) checked(os_->remove(path_), "remove", path_);
}

}  // namespace tensordump
