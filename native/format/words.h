#pragma once

#include <algorithm>
#include <cstring>
#include <span>
#include <string>
#include <string_view>

#include "format/state.h"

// Counters and text in atomic words, which one thread may read while another writes.
namespace tensordump::format {

// For a word that only one thread writes, and so needs no locked instruction.
inline void increment(Word& word, uint64_t by = 1) {
  word.store(word.load(std::memory_order_relaxed) + by, std::memory_order_release);
}

// Stores as much of `text` as fits, and a zero after it if there is room. Later words keep what they held.
inline void storeText(std::span<Word> words, std::string_view text) {
  for (Word& word : words) {
    uint64_t value = 0;
    const size_t bytes = std::min(text.size(), sizeof value);
    if (bytes > 0) std::memcpy(&value, text.data(), bytes);
    word.store(value, std::memory_order_release);
    if (bytes < sizeof value) return;
    text.remove_prefix(bytes);
  }
}

inline std::string loadBytes(std::span<const Word> words) {
  std::string bytes(words.size() * sizeof(uint64_t), '\0');
  for (size_t i = 0; i < words.size(); i++) {
    const uint64_t value = words[i].load(std::memory_order_acquire);
    std::memcpy(&bytes[i * sizeof value], &value, sizeof value);
  }
  return bytes;
}

inline std::string loadText(std::span<const Word> words) {
  const std::string bytes = loadBytes(words);
  return bytes.substr(0, bytes.find('\0'));
}

}  // namespace tensordump::format
