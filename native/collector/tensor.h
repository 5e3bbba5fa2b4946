#pragma once

#include <cstring>
#include <span>
#include <string_view>

#include "format/frame.h"
#include "kernels/copy.h"
#include "kernels/kernels.h"

namespace tensordump {

// The strings of a frame. Each of the first three is at most 4 KiB, and all four together 25 KiB.
// The label that the program gave a step goes in the string that the kind of frame has no other use for: `text` in a
// Tensor, and `task` in a TaskBegin.
struct Label {
  std::string_view name{}, task{}, model{}, text{};

  size_t paddedBytes() const { return format::roundUp(name.size() + task.size() + model.size() + text.size(), 8); }

  // Writes the lengths and, after them, the strings. Returns the end.
  std::byte* writeTo(format::LabelLengths& lengths) const {
    lengths = {static_cast<uint16_t>(name.size()), static_cast<uint16_t>(task.size()),
               static_cast<uint16_t>(model.size()), static_cast<uint16_t>(text.size())};
    auto* at = reinterpret_cast<std::byte*>(&lengths) + sizeof lengths;
    std::byte* end = at + paddedBytes();
    if (end != at) std::memset(end - 8, 0, 8);
    for (const std::string_view part : {name, task, model, text}) {
      if (!part.empty()) std::memcpy(at, part.data(), part.size());
      at += part.size();
    }
    return end;
  }
};

// A tensor in the caller's memory, which is only read during the call. The caller has checked its bounds.
struct Tensor {
  Label label{};
  const std::byte* origin = nullptr;  // the element whose indexes are all 0
  Dtype dtype = Dtype::Float32;
  std::span<const int64_t> shape{};
  std::span<const int64_t> strides{};  // in elements; empty if it is row-major
  uint32_t step = 0;
  uint64_t task = 0;
  format::Role role = format::Role::Value;
  bool keepValues = true;  // or only the statistics
  bool marked = false;
  bool partial = false;
  bool replayed = false;
  uint64_t identity = 0;  // if not 0, the caller vouches that tensors which share it have the same bytes

  uint64_t bytes() const {
    uint64_t total = elementBytes(dtype);
    for (const int64_t extent : shape) total *= static_cast<uint64_t>(extent);
    return total;
  }

  bool isRowMajor() const {
    uint64_t expected = 1;
    for (size_t axis = strides.size(); axis-- > 0; expected *= static_cast<uint64_t>(shape[axis])) {
      if (shape[axis] != 1 && static_cast<uint64_t>(strides[axis]) != expected) return false;
    }
    return true;
  }

  // Fills `out` with the row-major values from the byte at `offset` on.
  void copyValues(uint64_t offset, std::span<std::byte> out) const {
    if (isRowMajor()) return kernels::copyOut(out.data(), {origin + offset, out.size()});
    const size_t width = elementBytes(dtype);
    kernels::gather({origin, width, shape, strides}, offset / width, out);
  }
};

}  // namespace tensordump
