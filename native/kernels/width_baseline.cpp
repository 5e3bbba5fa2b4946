// The kernels on 128-bit vectors, which every x86-64 and arm64 processor has.
#include "kernels/wide/prelude.h"

#define TENSORDUMP_WIDTH baseline
#define TENSORDUMP_VECTOR_BYTES 16
#include "kernels/wide/width.h"
