// A pair's tolerance follows its scale, which is known only when all of it has been read. So each piece counts by the
// largest scale so far, and is read again only if the final one may give another count. Rounding scales to powers of
// two makes that rare.
#include "parallel/pairs.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "parallel/share.h"

namespace tensordump::parallel {
namespace {

using kernels::Comparison;

constexpr size_t kPieceBytes = kBufferBytes / 2;

struct Piece {
  const Pair* pair;
  uint64_t first;
  size_t count;
  double atol = 0;  // what `result` counted by
  Comparison result{};
};

double atolFor(const Rule& rule, const Comparison& result) {
  const double scale = result.scale();
  return rule.atol + (scale == 0 ? 0 : std::ldexp(rule.atolPerScale, std::ilogb(scale / std::numbers::sqrt2) + 1));
}

bool countHolds(const Piece& piece, double atol) {
  return atol == piece.atol || piece.result.maxExcess.amount <= std::min(atol, piece.atol);
}

// One thread's hold on a piece at a time.
class Worker {
 public:
  explicit Worker(std::byte* buffers) : buffers_(buffers) {}

  void measure(Piece& piece) {
    load(piece, true);
    count(piece, guess_);
    guess_ = std::max(piece.pair == last_ ? guess_ : 0, atolFor(piece.pair->rule, piece.result));
    last_ = piece.pair;
    if (!countHolds(piece, guess_)) count(piece, guess_);
    piece.atol = guess_;
  }

  void recount(Piece& piece) {
    load(piece, false);
    count(piece, piece.atol);
  }

 private:
  void load(const Piece& piece, bool verify) {
    const auto read = [&](const Side& side, std::byte* buffer, ReadAhead& ahead) -> kernels::Operand {
      const size_t bytes = elementBytes(side.dtype);
      return {side.dtype, side.values->read(piece.first * bytes, {buffer, piece.count * bytes}, verify, ahead)};
    };
    a_ = read(piece.pair->a, buffers_, aheadA_);
    b_ = read(piece.pair->b, buffers_ + kPieceBytes, aheadB_);
  }

  void count(Piece& piece, double atol) {
    const Rule& rule = piece.pair->rule;
    piece.atol = rule.atolPerScale == 0 ? rule.atol : atol;
    piece.result = kernels::compare(a_, b_, piece.count, {piece.atol, rule.rtol});
  }

  std::byte* buffers_;
  ReadAhead aheadA_, aheadB_;
  kernels::Operand a_{}, b_{};
  const Pair* last_ = nullptr;
  double guess_ = 0;
};

void workOn(std::span<Piece* const> pieces, void (Worker::*work)(Piece&)) {
  uint64_t bytes = 0;
  bool concurrent = true;
  for (const Piece* piece : pieces) {
    const Pair& pair = *piece->pair;
    concurrent = concurrent && pair.a.values->concurrent() && pair.b.values->concurrent();
    bytes += piece->count * (elementBytes(pair.a.dtype) + elementBytes(pair.b.dtype));
  }
  share(pieces.size(), concurrent ? threadsFor(bytes) : 1, [&](std::span<std::byte> buffer) {
    return [&, worker = Worker(buffer.data())](size_t job) mutable { (worker.*work)(*pieces[job]); };
  });
}

std::vector<Piece> cut(std::span<const Pair> pairs) {
  std::vector<Piece> pieces;
  for (const Pair& pair : pairs) {
    const size_t most = kPieceBytes / std::max(elementBytes(pair.a.dtype), elementBytes(pair.b.dtype));
    for (uint64_t first = 0; first < pair.count; first += most) {
      pieces.push_back({&pair, first, static_cast<size_t>(std::min<uint64_t>(most, pair.count - first))});
    }
  }
  return pieces;
}

Outcome outcomeOf(const Pair& pair, const Comparison& total) {
  const kernels::Place& worst = total.differing > 0 ? total.maxExcess : total.maxError;
  return {.faultA = static_cast<double>(pair.a.values->fault()),
          .faultB = static_cast<double>(pair.b.values->fault()),
          .differing = total.differing,
          .maxAbs = std::max(total.maxError.amount, 0.0),
          .maxRel = total.maxRel,
          .cosine = total.cosine(),
          .snr = total.signalToNoise(),
          .scale = total.scale(),
          .atol = atolFor(pair.rule, total),
          .worstIndex = worst.index,
          .worstA = worst.a,
          .worstB = worst.b};
}

}  // namespace

void comparePairs(std::span<const Pair> pairs, std::span<Outcome> outcomes) {
  std::vector<Piece> pieces = cut(pairs);
  std::vector<Piece*> due;
  due.reserve(pieces.size());
  for (Piece& piece : pieces) due.push_back(&piece);
  workOn(due, &Worker::measure);

  std::vector<Comparison> totals;
  const auto addUp = [&] {
    totals.assign(pairs.size(), {});
    for (const Piece& piece : pieces) kernels::merge(totals[piece.pair - pairs.data()], piece.result);
  };
  addUp();

  due.clear();
  for (Piece& piece : pieces) {
    const double atol = atolFor(piece.pair->rule, totals[piece.pair - pairs.data()]);
    if (countHolds(piece, atol)) continue;
    piece.atol = atol;
    due.push_back(&piece);
  }
  if (!due.empty()) {
    workOn(due, &Worker::recount);
    addUp();
  }

  for (size_t i = 0; i < pairs.size(); i++) outcomes[i] = outcomeOf(pairs[i], totals[i]);
}

}  // namespace tensordump::parallel
