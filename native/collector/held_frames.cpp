#include "collector/held_frames.h"

namespace tensordump {

std::optional<uint64_t> HeldFrames::hold(const Tensor& tensor) {
  const uint64_t bytes = tensor.bytes();
  format::Header* frame = claim(format::Kind::Tensor, headBytesOf(tensor), bytes);
  if (frame == nullptr) return std::nullopt;
  writeHead(frame, tensor, 0)->piece.flags |= format::kHasValues;
  if (bytes > 0) tensor.copyValues(0, {reinterpret_cast<std::byte*>(frame) + frame->headBytes, bytes});
  return publish(*frame);
}

std::optional<uint64_t> HeldFrames::hold(const Event& event) {
  format::Header* frame = claim(event.kind, headBytesOf(event), 0);
  if (frame == nullptr) return std::nullopt;
  writeHead(frame, event);
  return publish(*frame);
}

void HeldFrames::release(uint64_t offset) {
  frameAt(offset).magic = 0;
  ends_.erase(offset);
  if (ends_.empty()) next_ = 0;
  shared_.holdsFrames.store(!ends_.empty(), std::memory_order_relaxed);
}

format::Header* HeldFrames::claim(format::Kind kind, uint32_t headBytes, uint64_t payloadBytes) {
  const uint64_t bytes = headBytes + format::roundUp(payloadBytes, 8);
  const uint64_t offset = findGap(bytes);
  if (!awaitPages(offset + bytes)) return nullptr;
  next_ = ends_[offset] = offset + bytes;
  shared_.holdsFrames.store(true, std::memory_order_relaxed);
  return &(frameAt(offset) = format::headerOf(kind, serial_++, headBytes, payloadBytes));
}

// Frames mostly leave in the order in which they came, so there is usually room after the newest.
uint64_t HeldFrames::findGap(uint64_t bytes) const {
  const auto following = ends_.lower_bound(next_);
  if (next_ + bytes <= (following == ends_.end() ? shared_.held.size() : following->first)) return next_;
  uint64_t gap = 0;
  for (const auto& [offset, end] : ends_) {
    if (gap + bytes <= offset) break;
    gap = end;
  }
  return gap;
}

bool HeldFrames::awaitPages(uint64_t end) {
  const Arena& file = shared_.held;
  if (end <= file.size()) return true;
  if (end > file.capacity()) return false;
  // An eighth more, so that inputs which grow at every step seldom have to wait.
  shared_.heldWanted.store(end + end / 8);
  shared_.mgmtBell.ring();
  if (shared_.config.onFull == OnFull::Block) {
    shared_.await([&] { return end <= file.size() || !file.isGrowing() || shared_.failed.load(); });
  }
  return end <= file.size();
}

// The checksum comes last, so a frame that a kill cuts short is never read.
uint64_t HeldFrames::publish(format::Header& frame) {
  std::atomic_signal_fence(std::memory_order_seq_cst);
  format::sealHead(frame);
  return static_cast<uint64_t>(reinterpret_cast<std::byte*>(&frame) - shared_.held.data());
}

}  // namespace tensordump
