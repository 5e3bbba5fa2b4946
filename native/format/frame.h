#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

#include "format/dtype.h"
#include "format/stats.h"

// The frames that arenas, segments and indexes are made of. docs/format.md specifies them.
namespace tensordump::format {

static_assert(std::endian::native == std::endian::little);

inline constexpr uint8_t kVersion = 2;
inline constexpr uint16_t kFrameMagic = 0x4454;  // "TD"

constexpr uint64_t roundUp(uint64_t bytes, uint64_t unit) { return (bytes + unit - 1) / unit * unit; }
constexpr uint64_t roundDown(uint64_t bytes, uint64_t unit) { return bytes / unit * unit; }

enum class Kind : uint8_t {
  Pad = 1,
  Tensor,
  Piece,
  TaskBegin,
  TaskEnd,
  Drop,
  Skip,
  Filter,
  Note,
  Disagreement,
  Source,
  Backend
};
enum class Role : uint8_t { Value, Input, Output };
enum class DropReason : uint8_t { None, BufferFull, MaxBytes, FreeSpace, Failure };

enum TensorFlag : uint8_t {
  kHasValues = 1,  // in the payload, continued by Piece frames
  kShared = 2,     // the values are those of the Tensor frame at `source`
  kHasStrides = 4,
  kMarked = 8,
  kPartial = 16,
  kReplayed = 32,  // computed by a replay, and never seen by the program
};

// A frame is a head, which starts with this, and then a payload. Both are padded to 8 bytes.
struct Header {
  uint32_t headChecksum;  // of the rest of the head
  uint16_t magic;
  uint8_t version;
  Kind kind;
  uint64_t position;  // in the stream, so a frame that is stale or misplaced never passes for a good one
  uint32_t headBytes;
  uint32_t payloadBytes;
  uint32_t payloadChecksum;
  uint32_t step;
  uint64_t timeUs;

  uint64_t frameBytes() const { return headBytes + roundUp(payloadBytes, 8); }
  std::span<const std::byte> head() const { return {reinterpret_cast<const std::byte*>(this), headBytes}; }
  std::span<const std::byte> payload() const { return {head().data() + headBytes, payloadBytes}; }
};

// A header that is yet to be sealed.
inline Header headerOf(Kind kind, uint64_t position, uint32_t headBytes, uint64_t payloadBytes) {
  return {0, kFrameMagic, kVersion, kind, position, headBytes, static_cast<uint32_t>(payloadBytes), 0, 0, 0};
}

// The lengths of four UTF-8 strings, which follow it back to back and are padded with zeros.
struct LabelLengths {
  uint16_t name, task, model, text;

  size_t paddedBytes() const { return roundUp(size_t{name} + task + model + text, 8); }
};

struct PieceHead {
  Header header;
  Stats stats;  // of this frame's payload, or of the whole tensor if it has no values of its own
  Dtype dtype;
  uint8_t codec;  // 0: the values are stored as they are
  Role role;
  uint8_t ndim;
  uint8_t flags;
  uint8_t reserved[3];
};

// Followed by the label's strings, the shape and, with kHasStrides, the strides.
struct TensorHead {
  PieceHead piece;
  uint64_t sequence;  // how many tensors were recorded before it
  uint64_t task;
  uint64_t source;
  LabelLengths label;

  size_t labelBytes() const { return label.paddedBytes(); }
  uint64_t elements() const;
};

// The bits of a TaskEnd's `detail`.
enum EndFlag : uint8_t { kFailed = 1, kLacksOutputs = 2 };

// What a task does with a NaN that it is given and does not put out.
enum class NaNUse : uint8_t { Computes, Ignores, Discards };

// The `detail` of a TaskBegin.
struct TaskTraits {
  enum Mask : uint8_t { kNaNUse = 3, kReplayed = 4, kOwnCount = 8 };
  uint64_t bits = 0;

  NaNUse nanUse() const { return static_cast<NaNUse>(bits & kNaNUse); }
  bool isReplayed() const { return (bits & kReplayed) != 0; }
};

// One operand of a task: two bits that say how it is recorded, and above them 0, or 1 plus the `sequence` of its
// source.
struct Edge {
  // By a name in `reads`; as an input; not at all; as an input whose runtime knows that no recorded task made it.
  enum How : uint8_t { kNamed, kCopied, kOmitted, kOutside };
  uint64_t bits;

  bool isCopied() const { return (bits & 3) == kCopied || (bits & 3) == kOutside; }
  bool hasSource() const { return bits >> 2 != 0; }
  uint64_t source() const { return (bits >> 2) - 1; }
};

inline constexpr size_t kMostEdges = 512;

// A task's place in the dataflow graph.
struct Links {
  TaskTraits traits{};
  std::span<const Edge> edges{};
};

// The head of every other kind but Pad. Followed by the label's strings and, in a TaskBegin, its edges.
struct EventHead {
  Header header;
  uint64_t value;   // a task's id; the tensors dropped so far; the tensors skipped here
  uint64_t detail;  // EndFlags; a DropReason; TaskTraits
  LabelLengths label;

  Links links() const;
};

static_assert(sizeof(Header) == 40 && sizeof(PieceHead) == 136 && sizeof(TensorHead) == 168 && sizeof(EventHead) == 64);

// Fills in a frame's statistics and checksums.
void seal(Header& frame);

// Fills in only the checksum of its head.
void sealHead(Header& frame);

// Copies the frames of a `held` file to `out`, which is as large, in their order. They are sealed as if they had been
// recorded at `position`, after `sequence` tensors. Returns their length.
size_t recoverHeld(std::span<const std::byte> file, uint64_t position, uint64_t sequence, std::span<std::byte> out);

// Seals the frames of a copied arena, which starts at `position`, up to the first that is not whole.
void sealFrames(std::span<std::byte> frames, uint64_t position);

// Whether `bytes` start with a whole head whose checksum is right.
bool isSound(std::span<const std::byte> bytes);

// Goes through sound heads, as long as each is that of the frame at `position` and that frame ends by `end`. Moves
// `position` past those frames, and returns the length of their heads.
size_t followHeads(std::span<const std::byte> heads, uint64_t& position, uint64_t end);

}  // namespace tensordump::format
