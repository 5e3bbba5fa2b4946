#include "parallel/values.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "kernels/kernels.h"

namespace tensordump::parallel {

int readFully(int fd, uint64_t offset, std::span<std::byte> into) {
  for (size_t done = 0; done < into.size();) {
    const ssize_t got = ::pread(fd, into.data() + done, into.size() - done, offset + done);
    if (got == 0) return kCutShort;
    if (got < 0 && errno != EINTR) return errno;
    done += std::max<ssize_t>(got, 0);
  }
  return kSound;
}

int ReadAhead::read(int fd, uint64_t offset, std::span<std::byte> into) {
  const auto isHeld = [&] { return fd == fd_ && offset >= start_ && offset + into.size() <= end_; };
  if (!isHeld() && into.size() <= sizeof window_ / 4) {
    fd_ = fd;
    start_ = offset;
    end_ = offset + std::max<ssize_t>(::pread(fd, window_, sizeof window_, offset), 0);
  }
  if (!isHeld()) return readFully(fd, offset, into);
  std::memcpy(into.data(), window_ + (offset - start_), into.size());
  return kSound;
}

FileValues::FileValues(std::span<const Extent> extents) : ranges_(extents.size()) {
  uint64_t end = 0;
  for (size_t i = 0; i < extents.size(); i++) {
    ranges_[i].extent = extents[i];
    ranges_[i].end = end += extents[i].bytes;
  }
}

const std::byte* FileValues::read(uint64_t offset, std::span<std::byte> buffer, bool verify, ReadAhead& ahead) {
  auto range = std::partition_point(ranges_.begin(), ranges_.end(),
                                    [&](const Range& candidate) { return candidate.end <= offset; });
  std::span<std::byte> rest = buffer;
  for (; !rest.empty() && range != ranges_.end(); ++range) {
    const Extent& extent = range->extent;
    const uint64_t left = range->end - offset;
    const auto part = rest.first(std::min<uint64_t>(left, rest.size()));
    if (const int fault = ahead.read(extent.fd, extent.offset + extent.bytes - left, part)) readFault_ = fault;
    if (verify && extent.checksum) range->found ^= kernels::checksumShare(kernels::checksum(part), left - part.size());
    offset += part.size();
    rest = rest.subspan(part.size());
  }
  if (!rest.empty()) readFault_ = kCutShort;
  return buffer.data();
}

int FileValues::fault() const {
  if (readFault_ != kSound) return readFault_;
  const bool intact = std::all_of(ranges_.begin(), ranges_.end(),
                                  [](const Range& range) { return range.found == range.extent.checksum.value_or(0); });
  return intact ? kSound : kBadChecksum;
}

}  // namespace tensordump::parallel
