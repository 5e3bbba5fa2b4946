#pragma once

// Compiles the kernels into the namespace TENSORDUMP_WIDTH, for vectors of TENSORDUMP_VECTOR_BYTES.

#include "kernels/wide/compare.h"
#include "kernels/wide/decode.h"
#include "kernels/wide/finite.h"
#include "kernels/wide/profile.h"
#include "kernels/wide/reach.h"
#include "kernels/wide/statistics.h"
#include "kernels/wide/swap.h"

namespace tensordump::kernels::TENSORDUMP_WIDTH {

#define TENSORDUMP_QUOTE(text) #text
#define TENSORDUMP_NAME(width) TENSORDUMP_QUOTE(width)

constinit const Width kWidth{TENSORDUMP_NAME(TENSORDUMP_WIDTH),
                             statistics,
                             allFinite,
                             decode,
                             swapBytes,
                             compareBlock,
                             decodeReals,
                             takeLogarithms,
                             totalOfRow,
                             addToColumns,
                             countReaching<float>,
                             countReaching<double>};

}  // namespace tensordump::kernels::TENSORDUMP_WIDTH
