#pragma once

#include <algorithm>
#include <chrono>

#include "collector/tensor.h"

// Fills in the heads of frames whose Header has been placed, in the arena or in the `held` file.
namespace tensordump {

inline uint64_t nowUs() {
  using namespace std::chrono;
  return static_cast<uint64_t>(duration_cast<microseconds>(system_clock::now().time_since_epoch()).count());
}

inline uint32_t headBytesOf(const Tensor& tensor) {
  return static_cast<uint32_t>(sizeof(format::TensorHead) + tensor.label.paddedBytes() + tensor.shape.size_bytes() +
                               tensor.strides.size_bytes());
}

inline format::TensorHead* writeHead(format::Header* frame, const Tensor& tensor, uint64_t sequence) {
  auto* head = reinterpret_cast<format::TensorHead*>(frame);
  format::Header header = *frame;
  header.step = tensor.step;
  header.timeUs = nowUs();
  const auto flags =
      static_cast<uint8_t>((tensor.strides.empty() ? 0 : format::kHasStrides) | (tensor.marked ? format::kMarked : 0) |
                           (tensor.partial ? format::kPartial : 0) | (tensor.replayed ? format::kReplayed : 0));
  head->piece = {header, {}, tensor.dtype, 0, tensor.role, static_cast<uint8_t>(tensor.shape.size()), flags, {}};
  head->sequence = sequence;
  head->task = tensor.task;
  head->source = 0;
  auto* extents = reinterpret_cast<int64_t*>(tensor.label.writeTo(head->label));
  std::ranges::copy(tensor.strides, std::ranges::copy(tensor.shape, extents).out);
  return head;
}

// A frame of any kind but Pad, Tensor and Piece.
struct Event {
  format::Kind kind;
  uint64_t value = 0;
  uint64_t detail = 0;
  Label label{};
  uint32_t step = 0;
  std::span<const format::Edge> edges{};
};

inline uint32_t headBytesOf(const Event& event) {
  return static_cast<uint32_t>(sizeof(format::EventHead) + event.label.paddedBytes() + event.edges.size_bytes());
}

inline void writeHead(format::Header* frame, const Event& event) {
  auto* head = reinterpret_cast<format::EventHead*>(frame);
  head->header.step = event.step;
  head->header.timeUs = nowUs();
  head->value = event.value;
  head->detail = event.detail;
  std::ranges::copy(event.edges, reinterpret_cast<format::Edge*>(event.label.writeTo(head->label)));
}

}  // namespace tensordump
