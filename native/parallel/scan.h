#pragma once

#include <optional>
#include <span>

#include "format/dtype.h"
#include "format/stats.h"

// Reads a stretch of one file on as many threads as pay. A read that fails is for the caller to repeat and explain.
namespace tensordump::parallel {

// Nothing if the values could not be read.
std::optional<Stats> statisticsOfFile(Dtype dtype, int fd, uint64_t offset, uint64_t bytes);

// Whether the file holds, from `offset` on, frames with exactly these heads and with values that pass their checksums.
// The heads must be sound and follow one another.
bool framesAreIntact(std::span<const std::byte> heads, int fd, uint64_t offset);

}  // namespace tensordump::parallel
