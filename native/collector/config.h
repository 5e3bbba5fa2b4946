#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <string>

#include "format/frame.h"

namespace tensordump {

inline constexpr uint64_t KiB = 1024;
inline constexpr uint64_t MiB = 1024 * KiB;

// What direct I/O aligns to.
inline constexpr uint64_t kBlockBytes = 4 * KiB;
// An arena's size is a multiple of this, which is a whole number of pages on every platform.
inline constexpr uint64_t kGranule = 64 * KiB;

// The `.gitignore` of a run's folder.
inline constexpr std::string_view kIgnoreEverything = "*\n";

// The file in a stream's folder that stands in for a lock that others may not see.
inline constexpr const char* kHeartbeatFile = "/heartbeat";

using Clock = std::chrono::steady_clock;
using Milliseconds = std::chrono::milliseconds;

enum class OnFull : uint8_t { Block, Drop };

// The defaults that users get are in lib/record/options.ts.
struct Config {
  std::string runFolder;
  std::string streamName;  // this collector's folder in the run's
  std::string identity;    // JSON for the reader, of 1 KiB at most
  std::string budgetName;  // the file in the run's folder through which processes share `maxBytes`
  uint64_t bufferBytes = 0;
  OnFull onFull = OnFull::Block;
  uint64_t maxBytes = 0;       // 0 is no limit
  uint64_t keepLastBytes = 0;  // 0 is no limit
  Milliseconds stallTimeout{};
  Milliseconds hangWarning{};     // 0 is never
  bool quiet = false;             // print nothing
  bool watchForNaN = false;       // scan every tensor on the calling thread
  bool holdsSteps = false;        // make the `held` file, for level `watch`
  bool foldsOwnRun = false;       // fold the arenas of the run's streams that die, unless a wrapper does
  bool foldsEarlierRuns = false;  // and at the start those of the runs beside it

  std::string streamFolder() const { return runFolder + "/" + streamName; }
  std::string statePath() const { return streamFolder() + "/state"; }
  std::string arenaPath() const { return streamFolder() + "/arena"; }
  std::string heldPath() const { return streamFolder() + "/held"; }

  // The size limit of either kind, or 0.
  uint64_t limitBytes() const { return std::max(maxBytes, keepLastBytes); }

  // The part of that limit which the run's arenas may take together. One alone takes half of it. It is larger under
  // `drop`, which loses every tensor that is larger than the arena.
  uint64_t arenaShare() const {
    return limitBytes() == 0 ? UINT64_MAX : limitBytes() / (onFull == OnFull::Drop ? 2 : 8);
  }

  // Eviction removes whole segments, so they are small beside `keepLastBytes`.
  uint64_t segmentBytes() const {
    if (keepLastBytes == 0) return 256 * MiB;
    return std::clamp(format::roundDown(keepLastBytes / 64, kBlockBytes), 32 * KiB, 256 * MiB);
  }

  // What eviction leaves free for the segment being written and the next, each with an index that may be as large.
  uint64_t evictionRoom() const { return std::min(4 * segmentBytes(), keepLastBytes / 8); }

  // The end of a larger tensor could evict its own start.
  uint64_t largestTensorKept() const {
    if (keepLastBytes == 0) return UINT64_MAX;
    const uint64_t arena = format::roundDown(std::min(bufferBytes, arenaShare() / 2), kGranule);
    const uint64_t usable = keepLastBytes - std::min(keepLastBytes, evictionRoom() + 2 * segmentBytes() + arena);
    return std::max(usable / 10 * 9, 4 * KiB);
  }
};

}  // namespace tensordump
