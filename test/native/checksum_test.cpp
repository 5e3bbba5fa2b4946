#include <string_view>

#include "kernels_reference.h"

using namespace tensordump;

namespace {

uint32_t bitByBit(std::span<const std::byte> bytes) {
  uint32_t crc = ~0u;
  for (const std::byte byte : bytes) {
    crc ^= static_cast<uint8_t>(byte);
    for (int bit = 0; bit < 8; bit++) crc = crc & 1 ? crc >> 1 ^ 0x82f63b78 : crc >> 1;
  }
  return ~crc;
}

}  // namespace

TEST_CASE("the checksum is CRC-32C") {
  CHECK(kernels::checksum(std::as_bytes(std::span(std::string_view("123456789")))) == 0xe3069283);
}

TEST_CASE("both checksums match the definition at any length and alignment, and continue from a seed") {
  const auto bytes = reference::randomBytes(60'000, 1);
  for (size_t length = 0; length < 59'000; length += 1 + length / 400 * 97) {
    CAPTURE(length);
    const auto piece = std::span(bytes).subspan(length % 7, length);
    const uint32_t want = bitByBit(piece);
    for (const auto checksum : {kernels::checksum, kernels::checksumByTable}) {
      CHECK(checksum(piece, 0) == want);
      CHECK(checksum(piece.subspan(length / 3), checksum(piece.first(length / 3), 0)) == want);
    }
  }
}
