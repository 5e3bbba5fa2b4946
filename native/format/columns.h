#pragma once

#include "format/frame.h"

// Turns sound heads into columns with a row for each tensor, so that the reader makes no object for most of them.
namespace tensordump::format {

enum Trait : uint8_t {
  kHasNaN = 1,
  kHasInf = 2,
  kIsFloat = 4,
  kIsPartial = 8,
  kIsBlank = 16,  // an output that the program got, and that is empty or one float throughout
};

// Each has room for every head.
struct Columns {
  uint32_t* offsets;  // of the tensor's head
  double* sequences;
  double* steps;
  double* series;
  uint32_t* models;  // a hash of the stream's ordinal and the model's name
  double* min;       // NaN if no value is finite, as is `max`
  double* max;
  uint8_t* traits;
  uint32_t* highlights;  // the offsets of the other frames, but for the tasks that begin and end well among these heads
};

// JavaScript reads it as a Float64Array.
struct ColumnCounts {
  double rows;
  double highlights;
  double bytes;          // of the heads, less those of a last tensor whose pieces are still to come
  double guards;         // the tasks that would discard a NaN
  double oldestGuarded;  // the lowest sequence number that an edge of a guard leads to, or infinity
};

// A 53-bit hash of a stream's ordinal and a tensor's name, task and model. The text of withLabel is left out.
double seriesOf(const TensorHead& tensor, uint32_t ordinal);

// A tensor that lacks some of its pieces gets no row.
ColumnCounts fillColumns(std::span<const std::byte> heads, uint32_t ordinal, const Columns& columns);

}  // namespace tensordump::format
