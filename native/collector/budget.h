#pragma once

#include <atomic>

#include "collector/config.h"
#include "os/file.h"

namespace tensordump {

// `maxBytes`, counted in a mapped file so that the processes of a run draw on it together.
class Budget {
 public:
  Budget() = default;

  Budget(Os& os, const Config& config, const Volume& volume) : limit_(config.maxBytes) {
    if (limit_ == 0) return;
    // For the state files, which take 2 KiB a stream.
    limit_ -= std::min(std::clamp(limit_ / 100, 8 * KiB, 16 * MiB), limit_ / 2);
    if (!volume.mappable) {
      mapping_ = Mapping(os, -1, sizeof(Counts), "memory for the budget");
      return;
    }
    File file(os, config.runFolder + "/" + config.budgetName, OpenMode::Create);
    // Only past the counts, which another process may have begun. That gives their block its room too.
    file.extend(sizeof(Counts), sizeof(Counts) + 1);
    mapping_ = file.map(sizeof(Counts));
  }

  enum class Verdict { Granted, FirstRefusal, Refused };

  // A refused request is charged too. So nothing small slips in after it, and what is kept is the start of the run.
  Verdict take(uint64_t bytes) const {
    if (limit_ == 0) return Verdict::Granted;
    if (spent().load(std::memory_order_relaxed) > limit_) return Verdict::Refused;
    const uint64_t before = spent().fetch_add(bytes, std::memory_order_relaxed);
    if (before + bytes <= limit_) return Verdict::Granted;
    return before <= limit_ ? Verdict::FirstRefusal : Verdict::Refused;
  }

  // Whether the run's arenas may take this much together. They are charged at the most that they have ever taken, so
  // the room of one that has gone serves the next, and a process that dies has nothing to give back.
  bool coverArenas(uint64_t bytes) const {
    if (limit_ == 0) return true;
    for (uint64_t covered = counts().arenas.load(); covered < bytes;) {
      uint64_t before = spent().load();
      if (before + (bytes - covered) > limit_) return false;
      if (!spent().compare_exchange_weak(before, before + (bytes - covered))) continue;
      counts().arenas.fetch_add(bytes - covered);
      break;
    }
    return true;
  }

 private:
  // Each from every process of the run to every other.
  struct Counts {
    std::atomic<uint64_t> spent;
    std::atomic<uint64_t> arenas;  // the part of `spent` that is for them
  };

  Counts& counts() const { return *reinterpret_cast<Counts*>(mapping_.bytes().data()); }
  std::atomic<uint64_t>& spent() const { return counts().spent; }

  uint64_t limit_ = 0;
  Mapping mapping_;
};

}  // namespace tensordump
