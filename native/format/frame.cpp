#include "format/frame.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "kernels/kernels.h"

namespace tensordump::format {
namespace {

uint32_t headChecksum(const Header& frame) {
  return kernels::checksum(frame.head().subspan(sizeof frame.headChecksum));
}

bool carriesValues(const Header& frame) {
  return (frame.kind == Kind::Tensor || frame.kind == Kind::Piece) && frame.payloadBytes > 0;
}

// Whether `bytes` start with a whole head that is long enough for its kind.
bool startsWithHead(std::span<const std::byte> bytes) {
  if (bytes.size() < sizeof(Header)) return false;
  const auto& frame = *reinterpret_cast<const Header*>(bytes.data());
  const size_t least = frame.kind == Kind::Pad      ? sizeof(Header)
                       : frame.kind == Kind::Tensor ? sizeof(TensorHead)
                       : frame.kind == Kind::Piece  ? sizeof(PieceHead)
                                                    : sizeof(EventHead);
  if (frame.magic != kFrameMagic || frame.version == 0 || frame.version > kVersion) return false;
  if (frame.headBytes < least || frame.headBytes % 8 != 0 || frame.headBytes > bytes.size()) return false;
  if (frame.kind == Kind::TaskBegin) {
    return least + reinterpret_cast<const EventHead&>(frame).label.paddedBytes() <= frame.headBytes;
  }
  if (frame.kind != Kind::Tensor) return true;
  const auto& tensor = reinterpret_cast<const TensorHead&>(frame);
  return sizeof tensor + tensor.labelBytes() + sizeof(uint64_t) * tensor.piece.ndim <= frame.headBytes;
}

void sealValues(PieceHead& piece) {
  // In blocks, so that the checksum finds in the cache what the statistics have just read.
  constexpr size_t kBlockBytes = size_t{128} << 10;
  Stats stats;
  uint32_t checksum = 0;
  for (auto rest = piece.header.payload(); !rest.empty();) {
    const auto block = rest.first(std::min(rest.size(), kBlockBytes));
    kernels::merge(stats, kernels::statistics(piece.dtype, block));
    checksum = kernels::checksum(block, checksum);
    rest = rest.subspan(block.size());
  }
  piece.stats = stats;
  piece.header.payloadChecksum = checksum;
}

}  // namespace

uint64_t TensorHead::elements() const {
  const auto* shape = reinterpret_cast<const uint64_t*>(piece.header.head().data() + sizeof(TensorHead) + labelBytes());
  uint64_t count = 1;
  for (const uint64_t extent : std::span(shape, piece.ndim)) count *= extent;
  return count;
}

Links EventHead::links() const {
  const auto edges = header.head().subspan(sizeof(EventHead) + label.paddedBytes());
  return {{detail}, {reinterpret_cast<const Edge*>(edges.data()), edges.size() / sizeof(Edge)}};
}

void seal(Header& frame) {
  if (carriesValues(frame)) sealValues(reinterpret_cast<PieceHead&>(frame));
  sealHead(frame);
}

void sealHead(Header& frame) { frame.headChecksum = headChecksum(frame); }

size_t recoverHeld(std::span<const std::byte> file, uint64_t position, uint64_t sequence, std::span<std::byte> out) {
  std::map<uint64_t, const Header*> frames;
  for (size_t at = 0; at < file.size();) {
    const auto* frame = reinterpret_cast<const Header*>(file.data() + at);
    const bool isWhole = isSound(file.subspan(at)) && frame->frameBytes() <= file.size() - at;
    if (isWhole) frames[frame->position] = frame;
    at += isWhole ? frame->frameBytes() : 8;
  }
  size_t length = 0;
  for (const auto& [serial, frame] : frames) {
    auto* copy = static_cast<Header*>(std::memcpy(out.data() + length, frame, frame->frameBytes()));
    copy->position = position + length;
    if (copy->kind == Kind::Tensor) reinterpret_cast<TensorHead*>(copy)->sequence = sequence++;
    length += copy->frameBytes();
  }
  sealFrames(out.first(length), position);
  return length;
}

void sealFrames(std::span<std::byte> frames, uint64_t position) {
  while (startsWithHead(frames)) {
    auto& frame = *reinterpret_cast<Header*>(frames.data());
    if (frame.position != position || frame.frameBytes() > frames.size()) return;
    if (carriesValues(frame) && static_cast<size_t>(reinterpret_cast<PieceHead&>(frame).dtype) >= kDtypeCount) return;
    seal(frame);
    position += frame.frameBytes();
    frames = frames.subspan(frame.frameBytes());
  }
}

bool isSound(std::span<const std::byte> bytes) {
  const auto* frame = reinterpret_cast<const Header*>(bytes.data());
  return startsWithHead(bytes) && frame->headChecksum == headChecksum(*frame);
}

size_t followHeads(std::span<const std::byte> heads, uint64_t& position, uint64_t end) {
  size_t followed = 0;
  while (isSound(heads.subspan(followed))) {
    const auto& frame = *reinterpret_cast<const Header*>(heads.data() + followed);
    if (frame.position != position || position + frame.frameBytes() > end) break;
    position += frame.frameBytes();
    followed += frame.headBytes;
  }
  return followed;
}

}  // namespace tensordump::format
