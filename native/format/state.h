#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

// The `state` file of a stream, which is mapped while the stream is written. docs/format.md specifies it.
namespace tensordump::format {

using Word = std::atomic<uint64_t>;

inline constexpr uint64_t kStateMagic = 0x3154'5350'4d44'54ff;  // "\xffTDMPST1"
inline constexpr size_t kTaskSlots = 112;

enum class Status : uint8_t { Open, Complete, Aborted, Killed, Failed };

// A task that has begun and not ended. `id` is 0 while the slot is free or being filled, and publishes the rest.
struct TaskSlot {
  Word id;
  Word step;
  std::array<Word, 14> name;  // UTF-8, cut short or ended by a zero
};

// The counts of level `watch` in State.
enum class StepCount : uint8_t { Watched, WentWrong, Kept };

struct State {
  // Set before anything is recorded, with `magic` last.
  Word magic;
  Word version;
  Word segmentBytes;
  Word arenaBytes;  // 0 if the arena is plain memory
  Word evicts;
  Word fixedChecksum;  // of the four words above, then `identity`
  Word finalChecksum;  // 2^32 plus that of everything from `head` on; 0 until the stream is finalized

  alignas(64) Word sealed;  // from poll to the writer: the frames before it have statistics and checksums
  alignas(64) Word stored;  // from the writer to the producer: the bytes before it are in the segments

  alignas(64) Word head;  // from the producer to poll: the frames before it are whole
  Word offered;           // tensors that passed the filters
  Word recorded;
  Word lastDropReason;
  Word lostTaskEnds;
  Word watched;    // steps that level `watch` has looked at
  Word wentWrong;  // those of them that went wrong
  Word keptSteps;  // and those of them that it recorded

  alignas(64) Word status;
  std::array<Word, 95> reason;     // UTF-8 ended by a zero, as is `identity`
  std::array<Word, 128> identity;  // JSON
  std::array<TaskSlot, kTaskSlots> tasks;
};

static_assert(sizeof(State) == 16384 && offsetof(State, head) == 192 && offsetof(State, identity) == 1024);

}  // namespace tensordump::format
