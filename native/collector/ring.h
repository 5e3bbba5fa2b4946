#pragma once

#include "collector/shared.h"

namespace tensordump {

// The producer's end of the arena. It places frames so that none crosses the end of the ring or of a segment, and
// spreads a large payload over several.
class Ring {
 public:
  // How long to wait for room.
  enum class Patience { Never, WhileProgress };

  struct Payload {
    uint64_t bytes = 0;
    // Each piece of a transposed tensor may take a pass over all of its memory, so they are as large as can be.
    bool isGathered = false;
  };

  explicit Ring(Shared& shared);

  uint64_t position() const { return at_.position; }

  struct Plan {
    uint64_t end;        // the position after the last frame
    uint64_t headBytes;  // of all the frames, which is what they add to the index
  };
  // What writing a head and its payload would take.
  Plan plan(uint32_t headBytes, Payload payload) const;

  // Whether the arena can hold the stream up to `end` now.
  bool hasRoom(uint64_t end) {
    if (end > roomEnd_) roomEnd_ = findRoomEnd();
    return end <= roomEnd_;
  }

  // Starts a frame with as much of the payload as one frame takes. Null if there is no room and no use in waiting.
  format::Header* begin(format::Kind kind, uint32_t headBytes, Payload payload, Patience patience);
  // Publishes the frame. From here on it survives the process.
  void commit(const format::Header& frame);

  // Whether the frame at `position` is still in the ring, and in the segment of any frame that starts before `end`.
  bool isNear(uint64_t position, uint64_t end) const {
    // Where a frame lies that the arena has yet to grow for is not settled.
    if (shared_.arena.size() < std::min(capacity_, end + sizeof(format::Header))) return false;
    return end - position <= capacity_ && position / segmentBytes_ == end / segmentBytes_;
  }

 private:
  struct Cursor {
    uint64_t position = 0;
    uint64_t boundary = 0;  // the next end of the ring or of a segment
    uint64_t lapStart = 0;
  };
  static constexpr uint64_t kNoFit = UINT64_MAX;

  void advance(Cursor& cursor, uint64_t bytes) const;
  uint64_t payloadThatFits(const Cursor& cursor, uint32_t headBytes, Payload payload) const;
  uint64_t findRoomEnd() const;
  void askForPages(uint64_t end);
  bool awaitRoom(uint64_t end);
  void setCapacity(uint64_t capacity);
  format::Header* claim(format::Kind kind, uint32_t headBytes, uint64_t payloadBytes) const;

  Shared& shared_;
  const uint64_t segmentBytes_;
  uint64_t capacity_ = 0;  // the arena's, as last seen
  uint64_t pieceBytes_ = 0;
  uint64_t gatheredPieceBytes_ = 0;
  Cursor at_;
  uint64_t roomEnd_ = 0;
  uint64_t nextNudge_ = 0;
  uint64_t nextAsk_ = 0;  // a frame that ends past here has the arena grow
};

}  // namespace tensordump
