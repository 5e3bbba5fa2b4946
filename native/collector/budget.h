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
      mapping_ = Mapping(os, -1, sizeof(uint64_t), "memory for the budget");
      return;
    }
    File file(os, config.runFolder + "/" + config.budgetName, OpenMode::Create);
    file.allocate(sizeof(uint64_t));
    mapping_ = file.map(sizeof(uint64_t));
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

 private:
  std::atomic<uint64_t>& spent() const { return *reinterpret_cast<std::atomic<uint64_t>*>(mapping_.bytes().data()); }

  uint64_t limit_ = 0;
  Mapping mapping_;
};

}  // namespace tensordump
