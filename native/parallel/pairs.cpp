// A default bound follows the values around an element, which are known only when all have been read. So one pass takes
// the figures and a sample, which settles a pair whose errors are all under the floor of its bounds. Another pair
// is read again for its profile, and then those pieces that may have an element past its bound.
#include "parallel/pairs.h"

#include <array>
#include <cmath>
#include <optional>

#include "kernels/complex.h"
#include "kernels/drift.h"
#include "parallel/pieces.h"

namespace tensordump::parallel {
namespace {

using kernels::Argmax;
using kernels::Bounds;
using kernels::Comparison;
using kernels::Excesses;
using kernels::Masks;
using kernels::Point;

// An even sample with fewer points than this is taken again, from the elements that can be points.
constexpr size_t kFewestPoints = kernels::kSampleSize / 8;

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

// Under a rule that adapts, the first pass counts nothing that is finite.
kernels::Tolerance firstTolerance(const kernels::Rule& rule, Masks masks) {
  if (rule.adapts()) return {std::numeric_limits<double>::max(), rule.rtol, masks};
  return {rule.atol, rule.rtol};
}

std::vector<Point> sparsePoints(std::span<Piece> pieces, Masks masks) {
  std::array<kernels::SparseSample, kMostThreads> samples;
  forEachPiece(pieces, [&](const Piece& piece, PieceReader& reader) {
    if (piece.result.magnitude > 0) samples[reader.thread()].add(reader.load(piece), masks);
  });
  for (size_t i = 1; i < kMostThreads; i++) samples[0].merge(samples[i]);
  return samples[0].points();
}

kernels::Profile profileOf(const Pair& pair, std::span<Piece> pieces, double typical, Masks masks) {
  std::array<std::optional<kernels::Profile>, kMostThreads> parts;
  forEachPiece(pieces, [&](const Piece& piece, PieceReader& reader) {
    auto& part = parts[reader.thread()];
    (part ? *part : part.emplace(pair.shape, typical)).add(reader.load(piece), masks);
  });
  kernels::Profile profile(pair.shape, typical);
  for (const auto& part : parts) {
    if (part) profile.merge(*part);
  }
  profile.finish(pair.rule);
  return profile;
}

Excesses excessesOf(std::span<Piece> pieces, const Bounds& bounds, Masks masks) {
  const auto isSuspect = [atol = bounds.leastAtol()](const Piece& piece) {
    return piece.result.maxExcess.amount > atol;
  };
  if (std::ranges::none_of(pieces, isSuspect)) return {};
  std::vector<Excesses> found(pieces.size());
  forEachPiece(pieces, [&](const Piece& piece, PieceReader& reader) {
    if (isSuspect(piece)) found[&piece - pieces.data()] = bounds.excessesIn(reader.load(piece), masks);
  });
  Excesses all;
  for (size_t i = 0; i < pieces.size(); i++) {
    all.count += found[i].count;
    if (found[i].count > 0) kernels::keepGreater(all.worst, found[i].worst, pieces[i].first);
  }
  return all;
}

double sizeInB(const Pair& pair, const Argmax& place) {
  const double size = kernels::modulus(place.b.first, kernels::isComplex(pair.b.dtype) ? place.b.second : 0);
  return std::isfinite(size) ? size : 0;
}

// The greatest error over its element's scale, among the sample and the worst elements.
double errorOf(const Pair& pair, const Comparison& total, const Argmax& worst, std::span<const Point> sample,
               const Bounds& bounds) {
  const Argmax& largest = total.maxError;
  double error = bounds.greaterError(0.0, largest.index, sizeInB(pair, largest), largest.amount);
  const double atWorst = kernels::modulus(worst.a.first - worst.b.first, worst.a.second - worst.b.second);
  error = bounds.greaterError(error, worst.index, sizeInB(pair, worst), atWorst);
  for (const Point& point : sample) error = bounds.greaterError(error, point.index, std::abs(point.b), point.error);
  return error;
}

Outcome outcomeOf(const Pair& pair, std::span<Piece> pieces, const kernels::EvenSample& even, Masks masks) {
  Comparison total;
  for (const Piece& piece : pieces) kernels::merge(total, piece.result);

  std::vector<Point> sample = total.maxError.amount > 0 ? even.points(masks) : std::vector<Point>();
  Bounds bounds(pair.rule, total, sample);
  if (sample.size() < kFewestPoints && pair.count > kernels::kSampleSize && total.maxError.amount > bounds.floor()) {
    sample = sparsePoints(pieces, masks);
    bounds = Bounds(pair.rule, total, sample);
  }
  Excesses excesses{total.differing, total.maxExcess};
  kernels::Drift drift;
  if (pair.rule.adapts()) {
    if (total.maxExcess.amount > bounds.floor() && bounds.typical() > 0 && kernels::Profile::suits(pair.shape)) {
      bounds.refine(profileOf(pair, pieces, bounds.typical(), masks));
    }
    excesses = excessesOf(pieces, bounds, masks);
    drift = kernels::driftOf(sample, pair.rule, bounds);
  }

  const bool past = excesses.count > 0;
  const Argmax& worst = past ? excesses.worst : total.maxError;
  return {.faultA = static_cast<double>(pair.a.values->fault()),
          .faultB = static_cast<double>(pair.b.values->fault()),
          .differing = excesses.count,
          .maxAbs = std::max(total.maxError.amount, 0.0),
          .maxRel = total.maxRel,
          .cosine = total.cosine(),
          .snr = total.signalToNoise(),
          .error = std::max(errorOf(pair, total, worst, sample, bounds), drift.error),
          .atol = past ? bounds.atolAt(worst.index, sizeInB(pair, worst)) : bounds.usualAtol(),
          .driftKind = static_cast<double>(drift.kind),
          .driftAmount = drift.amount,
          .driftAxis = drift.axis,
          .driftIndex = drift.index,
          .mayBeCancellation = static_cast<double>(kernels::mayBeCancellation(drift, total, pair.rule, bounds)),
          .worstIndex = worst.index,
          .worstA = worst.a,
          .worstB = worst.b};
}

}  // namespace

void comparePairs(std::span<const Pair> pairs, Masks masks, std::span<Outcome> outcomes) {
  std::vector<Piece> pieces = cut(pairs);
  std::vector<kernels::EvenSample> samples;
  samples.reserve(pairs.size());
  for (const Pair& pair : pairs) samples.emplace_back(pair.a.dtype, pair.b.dtype, pair.count);

  forEachPiece(pieces, [&](Piece& piece, PieceReader& reader) {
    const Pair& pair = *piece.pair;
    const kernels::Chunk chunk = reader.load(piece, true);
    piece.result = kernels::compare(chunk.a, chunk.b, piece.count, firstTolerance(pair.rule, masks));
    if (piece.result.maxError.amount > 0 || piece.count < pair.count) samples[&pair - pairs.data()].add(chunk);
  });

  auto next = pieces.begin();
  for (size_t i = 0; i < pairs.size(); i++) {
    const auto end = std::find_if(next, pieces.end(), [&](const Piece& piece) { return piece.pair != &pairs[i]; });
    outcomes[i] = outcomeOf(pairs[i], {next, end}, samples[i], masks);
    next = end;
  }
}

}  // namespace tensordump::parallel
