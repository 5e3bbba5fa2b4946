#pragma once

#include "format/frame.h"

// Reads verified heads into columns, for a reader that must get through millions.
namespace tensordump::format {

// The bits of `traits`, as in lib/read/skim.ts.
enum Trait : uint8_t { kHasNaN = 1, kHasInf = 2, kIsFloat = 4 };

// Each has room for a row for every head.
struct Columns {
  uint32_t* offsets;
  uint32_t* steps;
  double* series;
  double* maxAbs;
  double* min;  // NaN if no value is finite, as is `max`
  double* max;
  uint8_t* traits;
  uint32_t* begun;  // the offsets of the tasks that begin in the stretch and do not end in it
};

// Shared with JavaScript, which sets the first two.
struct SkimCursor {
  uint32_t at;
  uint32_t ordinal;
  uint32_t faultsSeen;
  uint32_t rows;
  uint32_t begun;
};

// A 53-bit hash of a stream's ordinal and a tensor's label.
double seriesOf(const TensorHead& tensor, uint32_t ordinal);

// Fills the columns from `cursor.at` on, and leaves that at the end or at a frame that needs decoding: a tensor that is
// in pieces, is partial or is the stream's first with a NaN or an infinity, and any event but a task that ends well.
void skim(std::span<const std::byte> heads, SkimCursor& cursor, const Columns& columns);

}  // namespace tensordump::format
