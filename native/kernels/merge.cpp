#include <algorithm>
#include <cmath>

#include "kernels/kernels.h"
#include "kernels/range.h"

namespace tensordump::kernels {
namespace {

double finiteCount(const Stats& stats) { return stats.count - stats.nan - stats.posInf - stats.negInf; }

// Pools the spreads about each side's own mean, so that nothing cancels.
void mergeFinite(Stats& total, const Stats& next) {
  const double both = finiteCount(total) + finiteCount(next);
  const double totalShare = finiteCount(total) / both;
  const double nextShare = finiteCount(next) / both;
  total.min = std::min(total.min, next.min);
  total.max = std::max(total.max, next.max);

  const double magnitude = std::max(-total.min, total.max);
  const double scale = safeScale(magnitude);
  const double gap = next.mean * scale - total.mean * scale;
  const double totalStd = total.std * scale;
  const double nextStd = next.std * scale;
  const double variance = totalShare * totalStd * totalStd + nextShare * (nextStd * nextStd + totalShare * gap * gap);
  total.mean = std::clamp((total.mean * scale + gap * nextShare) / scale, total.min, total.max);
  total.std = std::min(std::sqrt(variance) / scale, magnitude);
}

}  // namespace

void merge(Stats& total, const Stats& next) {
  if (finiteCount(total) == 0) {
    total.min = next.min;
    total.max = next.max;
    total.mean = next.mean;
    total.std = next.std;
  } else if (finiteCount(next) > 0) {
    mergeFinite(total, next);
  }
  if (total.nan == 0) total.firstNaN = next.nan > 0 ? total.count + next.firstNaN : -1;
  if (total.posInf + total.negInf == 0)
    total.firstInf = next.posInf + next.negInf > 0 ? total.count + next.firstInf : -1;
  total.count += next.count;
  total.nan += next.nan;
  total.posInf += next.posInf;
  total.negInf += next.negInf;
  total.zeros += next.zeros;
}

}  // namespace tensordump::kernels
