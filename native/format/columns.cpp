#include "format/columns.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <string_view>

#include "kernels/kernels.h"

namespace tensordump::format {
namespace {

uint32_t modelOf(const TensorHead& tensor, uint32_t ordinal) {
  const auto* name = reinterpret_cast<const char*>(&tensor + 1) + tensor.label.name + tensor.label.task;
  return static_cast<uint32_t>(std::hash<std::string_view>()({name, tensor.label.model})) + ordinal;
}

bool isBlank(const PieceHead& tensor, const Stats& stats) {
  if (tensor.role != Role::Output || (tensor.flags & kReplayed) != 0) return false;
  return stats.count == 0 || (stats.count > 1 && stats.min == stats.max && tensor.dtype >= Dtype::Float16);
}

class ColumnFiller {
 public:
  ColumnFiller(std::span<const std::byte> heads, uint32_t ordinal, const Columns& columns)
      : heads_(heads), ordinal_(ordinal), columns_(columns) {}

  ColumnCounts fill() {
    for (uint32_t at = 0; at < heads_.size(); at += headAt<Header>(at).headBytes) {
      const Kind kind = headAt<Header>(at).kind;
      if (kind == Kind::Tensor) {
        tensorAt_ = at;
        stats_ = headAt<PieceHead>(at).stats;
        lacksPieces_ = !addRowIfWhole();
      } else if (kind == Kind::Piece && lacksPieces_) {
        kernels::merge(stats_, headAt<PieceHead>(at).stats);
        lacksPieces_ = !addRowIfWhole();
      } else if (kind != Kind::Piece && kind != Kind::Pad) {
        lacksPieces_ = false;
        addEvent(at);
      }
    }
    const size_t bytes = lacksPieces_ ? tensorAt_ : heads_.size();
    return {static_cast<double>(rows_), static_cast<double>(highlights_), static_cast<double>(bytes), guards_,
            oldestGuarded_};
  }

 private:
  template <typename Head>
  const Head& headAt(uint32_t at) const {
    return *reinterpret_cast<const Head*>(heads_.data() + at);
  }

  bool addRowIfWhole() {
    const auto& tensor = headAt<TensorHead>(tensorAt_);
    if (stats_.count < static_cast<double>(tensor.elements())) return false;
    constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
    const double infinities = stats_.posInf + stats_.negInf;
    const bool anyFinite = stats_.count > stats_.nan + infinities;
    const uint32_t row = rows_++;
    columns_.offsets[row] = tensorAt_;
    columns_.sequences[row] = static_cast<double>(tensor.sequence);
    columns_.steps[row] = tensor.piece.header.step;
    columns_.series[row] = seriesOf(tensor, ordinal_);
    columns_.models[row] = modelOf(tensor, ordinal_);
    columns_.min[row] = anyFinite ? stats_.min : kNaN;
    columns_.max[row] = anyFinite ? stats_.max : kNaN;
    columns_.traits[row] = static_cast<uint8_t>((stats_.nan > 0 ? kHasNaN : 0) | (infinities > 0 ? kHasInf : 0) |
                                                (tensor.piece.dtype >= Dtype::Float16 ? kIsFloat : 0) |
                                                ((tensor.piece.flags & kPartial) != 0 ? kIsPartial : 0) |
                                                (isBlank(tensor.piece, stats_) ? kIsBlank : 0));
    return true;
  }

  void addEvent(uint32_t at) {
    const auto& event = headAt<EventHead>(at);
    if (event.header.kind == Kind::TaskBegin && TaskTraits{event.detail}.nanUse() == NaNUse::Discards) addGuard(event);
    if (highlights_ > 0 && endsWell(headAt<EventHead>(columns_.highlights[highlights_ - 1]), event)) {
      highlights_--;
    } else {
      columns_.highlights[highlights_++] = at;
    }
  }

  void addGuard(const EventHead& begin) {
    guards_++;
    for (const Edge edge : begin.links().edges) {
      if (edge.hasSource()) oldestGuarded_ = std::min(oldestGuarded_, static_cast<double>(edge.source()));
    }
  }

  static bool endsWell(const EventHead& begin, const EventHead& end) {
    return begin.header.kind == Kind::TaskBegin && end.header.kind == Kind::TaskEnd && begin.value == end.value &&
           (end.detail & kFailed) == 0;
  }

  std::span<const std::byte> heads_;
  uint32_t ordinal_;
  Columns columns_;
  uint32_t rows_ = 0;
  uint32_t highlights_ = 0;
  double guards_ = 0;
  double oldestGuarded_ = std::numeric_limits<double>::infinity();
  // The latest tensor, and the statistics of its pieces so far.
  uint32_t tensorAt_ = 0;
  Stats stats_{};
  bool lacksPieces_ = false;
};

}  // namespace

double seriesOf(const TensorHead& tensor, uint32_t ordinal) {
  const LabelLengths lengths{tensor.label.name, tensor.label.task, tensor.label.model, 0};
  const size_t bytes = size_t{lengths.name} + lengths.task + lengths.model;
  const auto* words = reinterpret_cast<const uint64_t*>(&tensor + 1);
  uint64_t hash = (uint64_t{ordinal} + 1) * 0x9e37'79b9'7f4a'7c15;
  const auto mix = [&hash](uint64_t word) {
    hash = (hash ^ word) * 0xff51'afd7'ed55'8ccd;
    hash ^= hash >> 32;
  };
  mix(std::bit_cast<uint64_t>(lengths));
  for (const uint64_t word : std::span(words, bytes / 8)) mix(word);
  if (bytes % 8 != 0) mix(words[bytes / 8] << (64 - 8 * (bytes % 8)));
  return static_cast<double>(static_cast<int64_t>(hash * 0xc4ce'b9fe'1a85'ec53 >> 11));
}

ColumnCounts fillColumns(std::span<const std::byte> heads, uint32_t ordinal, const Columns& columns) {
  return ColumnFiller(heads, ordinal, columns).fill();
}

}  // namespace tensordump::format
