#include <cstdlib>

#include "kernels/kernels.h"
#include "kernels/plane.h"

namespace tensordump::kernels {
namespace {

// A view's axes, outermost first, without those of one element and with neighbours joined where the source allows.
struct Axes {
  Axis axis[kMaxRank];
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
void copyPlane(const std::byte* from, std::byte* to, Axis rows, Axis columns) {
  if (columns.from == Bytes && columns.extent > 3) {
    for (int64_t row = 0; row < rows.extent; row++) {
      std::memcpy(to + row * rows.to, from + row * rows.from, columns.extent * Bytes);
    }
  } else if (rows.extent > 1 && (std::abs(rows.from) < std::abs(columns.from) || columns.extent < 8)) {
    copyTiled<Bytes>(from, to, rows, columns);
  } else {
    copyElements<Bytes>(from, to, rows, columns);
  }
}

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

// Copies all of the axes. The last is paired with the one that is densest in the source, if that is denser than itself.
template <size_t Bytes>
void copyBox(const std::byte* from, std::byte* to, std::span<const Axis> axes) {
  const Axis& columns = axes.back();
  const auto outer = axes.first(axes.size() - 1);
  if (outer.empty()) return copyPlane<Bytes>(from, to, {1, 0, 0}, columns);
  const Axis* rows = &outer.back();
  int64_t densest = std::abs(columns.from);
  for (const Axis& axis : outer) {
    if (axis.extent == 1 || axis.from == 0 || std::abs(axis.from) >= densest) continue;
    rows = &axis;
    densest = std::abs(axis.from);
  }
  copyPlanes<Bytes>(from, to, outer, *rows, columns);
}

// Copies the output's bytes from `begin` to `end`: the rest of one slice of the first axis, whole slices, and the start
// of another.
template <size_t Bytes>
void copyRange(const std::byte* from, std::byte* to, std::span<Axis> axes, int64_t begin, int64_t end) {
  const Axis axis = axes.front();
  const auto part = [&](int64_t partBegin, int64_t partEnd) {
    if (partBegin == partEnd) return;
    const int64_t slice = partBegin / axis.to;
    copyRange<Bytes>(from + slice * axis.from, to + (partBegin - begin), axes.subspan(1), partBegin - slice * axis.to,
                     partEnd - slice * axis.to);
  };
  const int64_t firstWhole = (begin + axis.to - 1) / axis.to;
  const int64_t endWhole = end / axis.to;
  if (firstWhole > endWhole) return part(begin, end);
  part(begin, firstWhole * axis.to);
  if (firstWhole < endWhole) {
    axes.front().extent = endWhole - firstWhole;
    copyBox<Bytes>(from + firstWhole * axis.from, to + (firstWhole * axis.to - begin), axes);
    axes.front() = axis;
  }
  part(endWhole * axis.to, end);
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
