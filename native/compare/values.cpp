#include "compare/values.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "kernels/kernels.h"

namespace tensordump::compare {

int readFully(int fd, uint64_t offset, std::span<std::byte> into) {
  for (size_t done = 0; done < into.size();) {
    const ssize_t got = ::pread(fd, into.data() + done, into.size() - done, offset + done);
    if (got == 0) return kCutShort;
    if (got < 0 && errno != EINTR) return errno;
    done += std::max<ssize_t>(got, 0);
  }
  return kSound;
}

FileValues::FileValues(std::span<const Extent> extents) : stretches_(extents.size()) {
  uint64_t end = 0;
  for (size_t i = 0; i < extents.size(); i++) {
    stretches_[i].extent = extents[i];
    stretches_[i].end = end += extents[i].bytes;
  }
}

const std::byte* FileValues::read(uint64_t offset, std::span<std::byte> buffer, bool verify) {
  auto stretch = std::partition_point(stretches_.begin(), stretches_.end(),
                                      [&](const Stretch& candidate) { return candidate.end <= offset; });
  std::span<std::byte> rest = buffer;
  for (; !rest.empty() && stretch != stretches_.end(); ++stretch) {
    const Extent& extent = stretch->extent;
    const uint64_t left = stretch->end - offset;
    const auto part = rest.first(std::min<uint64_t>(left, rest.size()));
    if (const int fault = readFully(extent.fd, extent.offset + extent.bytes - left, part)) readFault_ = fault;
    if (verify && extent.checksum)
      stretch->found ^= kernels::checksumShare(kernels::checksum(part), left - part.size());
    offset += part.size();
    rest = rest.subspan(part.size());
  }
  if (!rest.empty()) readFault_ = kCutShort;
  return buffer.data();
}

int FileValues::fault() const {
  if (readFault_ != kSound) return readFault_;
  const bool intact = std::all_of(stretches_.begin(), stretches_.end(), [](const Stretch& stretch) {
    return stretch.found == stretch.extent.checksum.value_or(0);
  });
  return intact ? kSound : kBadChecksum;
}

}  // namespace tensordump::compare
