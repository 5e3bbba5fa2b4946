#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace tensordump::kernels {

// Copies to memory that this thread will not read again. A large copy goes past the cache: it need not fetch the
// lines that it overwrites, and it leaves the program's own data cached.
inline void copyOut(std::byte* to, std::span<const std::byte> from) {
#ifdef __SSE2__
  constexpr size_t kLine = 64;
  constexpr size_t kWorthBypassing = 4096;
  if (from.size() >= kWorthBypassing) {
    size_t at = -reinterpret_cast<uintptr_t>(to) % kLine;
    std::memcpy(to, from.data(), at);
    for (; at + kLine <= from.size(); at += kLine) {
      const auto* source = reinterpret_cast<const __m128i*>(from.data() + at);
      auto* target = reinterpret_cast<__m128i*>(to + at);
      for (size_t i = 0; i < kLine / sizeof(__m128i); i++) _mm_stream_si128(target + i, _mm_loadu_si128(source + i));
    }
    std::memcpy(to + at, from.data() + at, from.size() - at);
    _mm_sfence();
    return;
  }
#endif
  if (!from.empty()) std::memcpy(to, from.data(), from.size());
}

}  // namespace tensordump::kernels
