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
  // lib/native/collector.ts has the same layout. For a task, the flags are its traits, the rank counts its edges, and
  // they lie where the extents do.
  enum Slot : uint8_t { kDtype, kRole, kFlags, kStep, kTask, kOffset, kRank, kIdentity, kResult, kExtents };
  enum Flag : uint8_t { kKeepValues = 1, kMarked = 2, kPartial = 4, kStrided = 8, kReplayed = 16 };
  double* numbers = nullptr;
  Napi::ObjectReference numbersOwner;

  // Unlike a WeakRef, these do not keep their target until the event loop next turns.
  std::unordered_map<int64_t, Napi::ObjectReference> weakly;
  int64_t lastWeakKey = 0;

  // For the call under way.
  Tensor tensor;
  std::array<char, 4096 + 1> name, task, model;
  std::array<char, 16384 + 1> text;
};

}  // namespace tensordump::binding
