#pragma once

#include <napi.h>

#include <array>
#include <unordered_map>

#include "collector/collector.h"

namespace tensordump::binding {

// What JavaScript holds of a collector.
struct Handle {
  std::shared_ptr<TensorDumpCollector> collector;  // null once JavaScript has finalized it

  // Numbers cross in one array that JavaScript fills, which is far cheaper than an argument each.
  // For a task, kFlags holds its traits, kNdim the number of its edges, and the edges start at kExtents.
  // With the flag kHeld, a frame is held and not recorded. kHeldAt then gets its offset, or -1.
  enum Slot : uint8_t { kDtype, kRole, kFlags, kStep, kTask, kOffset, kNdim, kIdentity, kResult, kHeldAt, kExtents };
  enum Flag : uint8_t { kKeepValues = 1, kMarked = 2, kPartial = 4, kStrided = 8, kReplayed = 16, kHeld = 32 };
  enum Result : uint8_t { kTaken = 1, kSawNaN = 2, kBufferGone = 4 };
  static constexpr size_t kMaxNameBytes = 4096;
  static constexpr size_t kMaxTextBytes = 16384;
  double* numbers = nullptr;
  Napi::ObjectReference numbersOwner;

  // Unlike a WeakRef, these do not keep their target until the event loop next turns.
  std::unordered_map<int64_t, Napi::ObjectReference> weakly;
  int64_t lastWeakKey = 0;

  // For the call under way.
  Tensor tensor;
  std::array<char, kMaxNameBytes + 1> name, task, model;
  std::array<char, kMaxTextBytes + 1> text;
};

}  // namespace tensordump::binding
