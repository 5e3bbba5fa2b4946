#include <array>
#include <bit>
#include <cstring>
#include <utility>

#include "kernels/variants.h"
#include "kernels/vector.h"
#include "kernels/x86_features.h"

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace tensordump::kernels {
namespace {

constexpr uint32_t kPolynomial = 0x82f63b78;

// The product of two polynomials modulo the CRC's. The top bit is the constant term.
constexpr uint32_t multiply(uint32_t a, uint32_t b) {
  uint32_t product = 0;
  for (; a != 0; a <<= 1, b = (b >> 1) ^ (b & 1 ? kPolynomial : 0)) product ^= a >> 31 ? b : 0;
  return product;
}

// What 1, 2, 4 and so on zero bytes multiply a CRC by.
constexpr auto kPowers = [] {
  std::array<uint32_t, 64> powers{1u << 23};
  for (size_t i = 1; i < powers.size(); i++) powers[i] = multiply(powers[i - 1], powers[i - 1]);
  return powers;
}();

// Advances a CRC over zero bytes.
constexpr uint32_t advance(uint32_t crc, uint64_t bytes) {
  for (; bytes != 0; bytes &= bytes - 1) crc = multiply(crc, kPowers[std::countr_zero(bytes)]);
  return crc;
}

// The same for a fixed number of them, by a table for each of its own bytes.
class Advance {
 public:
  constexpr explicit Advance(size_t bytes) {
    const uint32_t factor = advance(1u << 31, bytes);
    for (int place = 0; place < 4; place++) {
      for (uint32_t bit = 1; bit < 256; bit *= 2) {
        const uint32_t product = multiply(bit << (8 * place), factor);
        for (uint32_t lower = 0; lower < bit; lower++) tables_[place][bit + lower] = product ^ tables_[place][lower];
      }
    }
  }

  uint32_t operator()(uint32_t crc) const {
    return tables_[0][crc & 255] ^ tables_[1][crc >> 8 & 255] ^ tables_[2][crc >> 16 & 255] ^ tables_[3][crc >> 24];
  }

 private:
  uint32_t tables_[4][256]{};
};

template <size_t Bytes>
constexpr Advance kAdvance(Bytes);

struct ByTable {
  static uint64_t word(uint64_t crc, uint64_t data) { return kAdvance<8>(crc ^ data) ^ kAdvance<4>(data >> 32); }
  static uint32_t byte(uint32_t crc, uint8_t data) { return kAdvance<1>(crc ^ data); }
};

using Block = VectorOf<uint64_t, 16>::type;

// Assembly, unlike the intrinsics, needs no target attribute on the templates that it is inlined into.
#if defined(__x86_64__)
struct ByInstruction {
  static bool supported() { return x86::hasCrcAndCarrylessMultiply(); }
  static uint64_t word(uint64_t crc, uint64_t data) {
    asm("crc32q %1, %0" : "+r"(crc) : "r"(data));
    return crc;
  }
  static uint32_t byte(uint32_t crc, uint8_t data) {
    asm("crc32b %1, %0" : "+r"(crc) : "r"(data));
    return crc;
  }
  // The sum of the carry-less products of the low halves and of the high ones.
  static Block multiplyHalves(Block block, Block factors) {
    Block low = block;
    asm("pclmulqdq $0x00, %1, %0" : "+x"(low) : "x"(factors));
    asm("pclmulqdq $0x11, %1, %0" : "+x"(block) : "x"(factors));
    return low ^ block;
  }
};
#elif defined(__aarch64__) && (defined(__linux__) || defined(__APPLE__))
struct ByInstruction {
#ifdef __APPLE__
  static bool supported() { return true; }
#else
  static bool supported() { return getauxval(AT_HWCAP) & HWCAP_CRC32; }
#endif
  static uint64_t word(uint64_t crc, uint64_t data) {
    asm(".arch_extension crc\ncrc32cx %w0, %w0, %x1" : "+r"(crc) : "r"(data));
    return crc;
  }
  static uint32_t byte(uint32_t crc, uint8_t data) {
    asm(".arch_extension crc\ncrc32cb %w0, %w0, %w1" : "+r"(crc) : "r"(uint32_t{data}));
    return crc;
  }
};
#else
struct ByInstruction : ByTable {
  static bool supported() { return false; }
};
#endif

uint64_t wordAt(const std::byte* from) {
  uint64_t word;
  std::memcpy(&word, from, sizeof word);
  return word;
}

// The instruction takes three cycles but can start in every one, so three chunks are summed side by side.
template <class Step, size_t Chunk>
uint64_t interleaved(uint64_t crc, std::span<const std::byte>& rest) {
  for (; rest.size() >= 3 * Chunk; rest = rest.subspan(3 * Chunk)) {
    uint64_t second = 0, third = 0;
#pragma GCC unroll 8
    for (size_t at = 0; at < Chunk; at += 8) {
      crc = Step::word(crc, wordAt(rest.data() + at));
      second = Step::word(second, wordAt(rest.data() + Chunk + at));
      third = Step::word(third, wordAt(rest.data() + 2 * Chunk + at));
    }
    crc = kAdvance<Chunk>(kAdvance<Chunk>(crc) ^ second) ^ third;
  }
  return crc;
}

// The same, while the carry-less multiplier, which is another unit of the core, folds a fourth chunk down to 64 bytes
// that have its CRC.
template <class Step, size_t Rounds>
uint64_t withFolding(uint64_t crc, std::span<const std::byte>& rest) {
  constexpr size_t kFolded = 64 * Rounds, kChunk = 16 * Rounds;
  // x to the powers of 512 + 31 and 512 - 33 carry the two halves of a block 64 bytes on.
  constexpr Block kFactors{advance(1u << 24, 67), advance(1u << 24, 59)};
  for (; rest.size() >= kFolded + 3 * kChunk; rest = rest.subspan(kFolded + 3 * kChunk)) {
    Block blocks[4]{}, carried{crc, 0};
    uint64_t chunks[3]{};
    for (size_t round = 0; round < Rounds; round++) {
#pragma GCC unroll 4
      for (size_t i = 0; i < 4; i++) {
        Block next;
        std::memcpy(&next, rest.data() + 64 * round + 16 * i, sizeof next);
        blocks[i] = Step::multiplyHalves(blocks[i], kFactors) ^ (next ^ std::exchange(carried, Block{}));
      }
#pragma GCC unroll 6
      for (size_t i = 0; i < 6; i++) {
        const std::byte* at = rest.data() + kFolded + i % 3 * kChunk + 16 * round + i / 3 * 8;
        chunks[i % 3] = Step::word(chunks[i % 3], wordAt(at));
      }
    }
    crc = 0;
    for (const Block block : blocks) crc = Step::word(Step::word(crc, block[0]), block[1]);
    for (const uint64_t chunk : chunks) crc = kAdvance<kChunk>(crc) ^ chunk;
  }
  return crc;
}

template <class Step>
uint32_t checksumBy(std::span<const std::byte> rest, uint32_t seed) {
  uint64_t crc = ~seed;
  if constexpr (requires { &Step::multiplyHalves; }) {
    crc = withFolding<Step, 128>(crc, rest);
    crc = withFolding<Step, 16>(crc, rest);
  } else {
    crc = interleaved<Step, 2048>(crc, rest);
  }
  crc = interleaved<Step, 128>(crc, rest);
  for (; rest.size() >= 8; rest = rest.subspan(8)) crc = Step::word(crc, wordAt(rest.data()));
  for (const std::byte byte : rest) crc = Step::byte(crc, static_cast<uint8_t>(byte));
  return ~crc;
}

const bool hasInstruction = ByInstruction::supported();

}  // namespace

uint32_t checksumShare(uint32_t checksum, uint64_t bytesAfter) { return advance(checksum, bytesAfter); }

uint32_t checksumByTable(std::span<const std::byte> bytes, uint32_t seed) { return checksumBy<ByTable>(bytes, seed); }

uint32_t checksum(std::span<const std::byte> bytes, uint32_t seed) {
  return hasInstruction ? checksumBy<ByInstruction>(bytes, seed) : checksumByTable(bytes, seed);
}

}  // namespace tensordump::kernels
