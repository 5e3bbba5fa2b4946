#include "parallel/scan.h"

#include <cstring>
#include <vector>

#include "format/frame.h"
#include "kernels/kernels.h"
#include "parallel/share.h"
#include "parallel/values.h"

namespace tensordump::parallel {
namespace {

using format::Header;

const Header& headerAt(std::span<const std::byte> heads) { return *reinterpret_cast<const Header*>(heads.data()); }

// Small frames that are read together, or one of any size.
struct Group {
  std::span<const std::byte> heads;
  uint64_t offset;
  uint64_t bytes;
};

std::vector<Group> groupsOf(std::span<const std::byte> heads, uint64_t offset) {
  std::vector<Group> groups;
  for (; !heads.empty(); heads = heads.subspan(headerAt(heads).headBytes)) {
    const Header& frame = headerAt(heads);
    if (groups.empty() || groups.back().bytes + frame.frameBytes() > kBufferBytes) {
      groups.push_back({heads.first(0), offset, 0});
    }
    Group& group = groups.back();
    group.heads = {group.heads.data(), group.heads.size() + frame.headBytes};
    group.bytes += frame.frameBytes();
    offset += frame.frameBytes();
  }
  return groups;
}

bool isIntact(const Group& group, int fd, std::span<std::byte> buffer) {
  uint64_t read = 0;
  std::span<const std::byte> unused;
  // The group's next bytes: as many as are wanted, or as are left in the buffer. None if they cannot be read.
  const auto take = [&](uint64_t wanted) {
    if (unused.empty()) {
      const auto window = buffer.first(std::min<uint64_t>(buffer.size(), group.bytes - read));
      if (readFully(fd, group.offset + read, window) == kSound) unused = window;
      read += window.size();
    }
    const auto taken = unused.first(std::min<uint64_t>(wanted, unused.size()));
    unused = unused.subspan(taken.size());
    return taken;
  };
  for (auto heads = group.heads; !heads.empty(); heads = heads.subspan(headerAt(heads).headBytes)) {
    const Header& frame = headerAt(heads);
    const auto head = take(frame.headBytes);
    if (head.size() < frame.headBytes || std::memcmp(head.data(), &frame, head.size()) != 0) return false;
    uint32_t checksum = 0;
    for (uint64_t left = frame.payloadBytes; left > 0;) {
      const auto part = take(left);
      if (part.empty()) return false;
      checksum = kernels::checksum(part, checksum);
      left -= part.size();
    }
    if (frame.kind != format::Kind::Pad && checksum != frame.payloadChecksum) return false;
    if (frame.payloadBytes % 8 != 0) take(8 - frame.payloadBytes % 8);
  }
  return true;
}

}  // namespace

std::optional<Stats> statisticsOfFile(Dtype dtype, int fd, uint64_t offset, uint64_t bytes) {
  std::vector<std::optional<Stats>> pieces((bytes + kBufferBytes - 1) / kBufferBytes);
  share(pieces.size(), threadsFor(bytes), [&](std::span<std::byte> buffer) {
    return [&, buffer](size_t job) {
      const auto piece = buffer.first(std::min<uint64_t>(kBufferBytes, bytes - job * kBufferBytes));
      if (readFully(fd, offset + job * kBufferBytes, piece) == kSound) pieces[job] = kernels::statistics(dtype, piece);
    };
  });
  Stats total;
  for (const std::optional<Stats>& piece : pieces) {
    if (!piece) return std::nullopt;
    kernels::merge(total, *piece);
  }
  return total;
}

bool framesAreIntact(std::span<const std::byte> heads, int fd, uint64_t offset) {
  const std::vector<Group> groups = groupsOf(heads, offset);
  if (groups.empty()) return true;
  std::atomic<bool> intact{true};  // read after the threads have joined
  share(groups.size(), threadsFor(groups.back().offset - offset), [&](std::span<std::byte> buffer) {
    return [&, buffer](size_t job) {
      if (!isIntact(groups[job], fd, buffer)) intact = false;
    };
  });
  return intact;
}

}  // namespace tensordump::parallel
