#include "format/skim.h"

#include <algorithm>
#include <limits>

namespace tensordump::format {
namespace {

bool addRow(const TensorHead& tensor, SkimCursor& cursor, const Columns& columns) {
  const Stats& stats = tensor.piece.stats;
  if (stats.count != static_cast<double>(tensor.elements()) || (tensor.piece.flags & kPartial) != 0) return false;
  const double infinities = stats.posInf + stats.negInf;
  const uint32_t faults = (stats.nan > 0 ? kHasNaN : 0) | (infinities > 0 ? kHasInf : 0);
  if ((faults & ~cursor.faultsSeen) != 0) {
    cursor.faultsSeen |= faults;
    return false;
  }
  constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
  const bool anyFinite = stats.count > stats.nan + infinities;
  const uint32_t row = cursor.rows++;
  columns.offsets[row] = cursor.at;
  columns.steps[row] = tensor.piece.header.step;
  columns.series[row] = seriesOf(tensor, cursor.ordinal);
  columns.maxAbs[row] = std::max(0 - stats.min, stats.max);
  columns.min[row] = anyFinite ? stats.min : kNaN;
  columns.max[row] = anyFinite ? stats.max : kNaN;
  columns.traits[row] = static_cast<uint8_t>(faults | (tensor.piece.dtype >= Dtype::Float16 ? kIsFloat : 0));
  return true;
}

}  // namespace

double seriesOf(const TensorHead& tensor, uint32_t ordinal) {
  const auto* label = reinterpret_cast<const uint64_t*>(&tensor.label);
  uint64_t hash = (uint64_t{ordinal} + 1) * 0x9e37'79b9'7f4a'7c15;
  for (const uint64_t word : std::span(label, 1 + tensor.labelBytes() / 8)) {
    hash = (hash ^ word) * 0xff51'afd7'ed55'8ccd;
    hash ^= hash >> 32;
  }
  return static_cast<double>(static_cast<int64_t>(hash * 0xc4ce'b9fe'1a85'ec53 >> 11));
}

void skim(std::span<const std::byte> heads, SkimCursor& cursor, const Columns& columns) {
  const auto eventAt = [&](uint32_t at) { return reinterpret_cast<const EventHead*>(heads.data() + at); };
  for (cursor.rows = cursor.begun = 0; cursor.at < heads.size();) {
    const auto& frame = *reinterpret_cast<const Header*>(heads.data() + cursor.at);
    if (frame.kind == Kind::Tensor) {
      if (!addRow(reinterpret_cast<const TensorHead&>(frame), cursor, columns)) return;
    } else if (frame.kind == Kind::TaskBegin) {
      columns.begun[cursor.begun++] = cursor.at;
    } else if (frame.kind == Kind::TaskEnd) {
      const EventHead& end = *eventAt(cursor.at);
      if (cursor.begun == 0 || eventAt(columns.begun[cursor.begun - 1])->value != end.value ||
          (end.detail & kFailed) != 0)
        return;
      cursor.begun--;
    } else if (frame.kind != Kind::Pad) {
      return;
    }
    cursor.at += frame.headBytes;
  }
}

}  // namespace tensordump::format
