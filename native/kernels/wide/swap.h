#pragma once

#include "kernels/wide/prelude.h"

namespace tensordump::kernels::TENSORDUMP_WIDTH {

// The compiler makes shuffles of this loop.
template <class Word>
void swapEach(std::span<std::byte> words) {
  for (size_t i = 0; i < words.size() / sizeof(Word); i++) {
    std::byte* const at = words.data() + i * sizeof(Word);
    Word word;
    std::memcpy(&word, at, sizeof word);
    if constexpr (sizeof word == 2) word = __builtin_bswap16(word);
    if constexpr (sizeof word == 4) word = __builtin_bswap32(word);
    if constexpr (sizeof word == 8) word = __builtin_bswap64(word);
    std::memcpy(at, &word, sizeof word);
  }
}

inline void swapBytes(size_t wordBytes, std::span<std::byte> words) {
  if (wordBytes == 2) swapEach<uint16_t>(words);
  if (wordBytes == 4) swapEach<uint32_t>(words);
  if (wordBytes == 8) swapEach<uint64_t>(words);
}

}  // namespace tensordump::kernels::TENSORDUMP_WIDTH
