#pragma once

#include <map>
#include <optional>

#include "collector/heads.h"
#include "collector/shared.h"

namespace tensordump {

// The producer's side of the `held` file. At level `watch` it holds the frames of the steps that are under way, so that
// a crash leaves them, while a step that ends well gives its room back and never reaches the disk's segments.
// A frame is known by its offset. Only frames with a right checksum count, so the file needs no table of them.
class HeldFrames {
 public:
  explicit HeldFrames(Shared& shared) : shared_(shared) {}

  // Nothing if there is no room.
  std::optional<uint64_t> hold(const Tensor& tensor);
  std::optional<uint64_t> hold(const Event& event);
  void release(uint64_t offset);
  std::span<const std::byte> valuesAt(uint64_t offset) const { return frameAt(offset).payload(); }

 private:
  format::Header& frameAt(uint64_t offset) const { return shared_.held.frameAt(offset); }
  format::Header* claim(format::Kind kind, uint32_t headBytes, uint64_t payloadBytes);
  uint64_t findGap(uint64_t bytes) const;
  bool awaitPages(uint64_t end);
  uint64_t publish(format::Header& frame);

  Shared& shared_;
  std::map<uint64_t, uint64_t> ends_;  // of the frames, by their offsets
  uint64_t next_ = 0;                  // the end of the newest frame
  uint64_t serial_ = 0;                // stands for a frame's position, and gives their order
};

}  // namespace tensordump
