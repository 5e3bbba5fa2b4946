#include "kernels/kernels.h"
#include "kernels/plane.h"

namespace tensordump::kernels {
namespace {

// A view's axes, outermost first, without those of one element and with neighbours joined where the source allows.
struct Axes {
  Axis axis[kMaxNdim];
  size_t count = 0;

  explicit Axes(const StridedView& view) {
    const auto bytes = static_cast<int64_t>(view.elementBytes);
    for (size_t i = 0; i < view.shape.size(); i++) {
      if (view.shape[i] == 1) continue;
      Axis next{view.shape[i], view.strides[i] * bytes, 0};
      if (count > 0 && axis[count - 1].from == next.from * next.extent) next.extent *= axis[--count].extent;
      axis[count++] = next;
    }
    if (count == 0) axis[count++] = {1, bytes, 0};
    axis[count - 1].to = bytes;
    for (size_t i = count - 1; i > 0; i--) axis[i - 1].to = axis[i].to * axis[i].extent;
  }
};

template <size_t Bytes>
void copyPlanes(const std::byte* from, std::byte* to, std::span<const Axis> outer, const Axis& rows,
                const Axis& columns) {
  if (outer.empty()) return copyPlane<Bytes>(from, to, rows, columns);
  const Axis& axis = outer.front();
  const int64_t extent = &axis == &rows ? 1 : axis.extent;
  for (int64_t i = 0; i < extent; i++) {
    copyPlanes<Bytes>(from + i * axis.from, to + i * axis.to, outer.subspan(1), rows, columns);
  }
}

// The outer axis whose neighbours lie closest in the source, if they lie closer than those of the last axis.
const Axis* densestAxis(std::span<const Axis> axes) {
  const Axis* densest = &axes.back();
  for (const Axis& axis : axes) {
    if (axis.extent > 1 && axis.from != 0 && std::abs(axis.from) < std::abs(densest->from)) densest = &axis;
  }
  return densest == &axes.back() ? nullptr : densest;
}

template <size_t Bytes>
void copyBox(const std::byte* from, std::byte* to, std::span<const Axis> axes) {
  const auto outer = axes.first(axes.size() - 1);
  if (outer.empty()) return copyPlane<Bytes>(from, to, {1, 0, 0}, axes.back());
  const Axis* rows = densestAxis(axes);
  copyPlanes<Bytes>(from, to, outer, rows ? *rows : outer.back(), axes.back());
}

// Cuts a range of the output into boxes, by narrowing one axis after another.
template <size_t Bytes>
class RangeCopy {
 public:
  explicit RangeCopy(std::span<Axis> axes) : axes_(axes), densest_(densestAxis(axes)) {}

  // Copies bytes `begin` to `end` of each slice that the axes above `level` span. `to` is where `begin` goes.
  void copy(const std::byte* from, std::byte* to, size_t level, int64_t begin, int64_t end) {
    const Axis axis = axes_[level];
    // Copies bytes `left` to `right` of this axis's slices `first` to `last`.
    const auto part = [&](int64_t first, int64_t last, int64_t left, int64_t right) {
      if (first >= last || left >= right) return;
      axes_[level].extent = last - first;
      std::byte* start = to + (first * axis.to + left - begin);
      if (right - left == axis.to) {
        copyBox<Bytes>(from + first * axis.from, start, axes_);
      } else {
        copy(from + first * axis.from, start, level + 1, left, right);
      }
      axes_[level] = axis;
    };
    const int64_t head = begin / axis.to, headStart = begin % axis.to;
    const int64_t tail = end / axis.to, tailEnd = end % axis.to;
    if (head == tail) return part(head, head + 1, headStart, tailEnd);
    if (&axes_[level] == densest_ && tail - head < kFewSlices) {
      // These slices share the source's cache lines, so the partial ones go together with the whole ones.
      const int64_t cuts[] = {0, std::min(headStart, tailEnd), std::max(headStart, tailEnd), axis.to};
      for (size_t i = 0; i < 3; i++)
        part(head + (cuts[i] < headStart), tail + (cuts[i] < tailEnd), cuts[i], cuts[i + 1]);
    } else {
      if (headStart > 0) part(head, head + 1, headStart, axis.to);
      part(head + (headStart > 0), tail, 0, axis.to);
      part(tail, tail + 1, 0, tailEnd);
    }
  }

 private:
  // Beside more than this, two partial slices cost less than cutting up the whole ones does.
  static constexpr int64_t kFewSlices = 128;

  std::span<Axis> axes_;
  const Axis* densest_;
};

template <size_t Bytes>
void copyRange(const std::byte* from, std::byte* to, std::span<Axis> axes, int64_t begin, int64_t end) {
  RangeCopy<Bytes>(axes).copy(from, to, 0, begin, end);
}

}  // namespace

void gather(const StridedView& view, uint64_t first, std::span<std::byte> out) {
  if (out.size() < view.elementBytes) return;
  static constexpr decltype(&copyRange<1>) kBySize[] = {copyRange<1>, copyRange<2>, copyRange<4>, copyRange<8>,
                                                        copyRange<16>};
  Axes axes(view);
  const auto begin = static_cast<int64_t>(first * view.elementBytes);
  const auto end = begin + static_cast<int64_t>(out.size() - out.size() % view.elementBytes);
  kBySize[__builtin_ctzll(view.elementBytes)](view.origin, out.data(), {axes.axis, axes.count}, begin, end);
}

}  // namespace tensordump::kernels
