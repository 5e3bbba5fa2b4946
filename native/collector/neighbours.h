#pragma once

#include <optional>
#include <set>

#include "collector/fold.h"
#include "os/job.h"

namespace tensordump {

// Mgmt's view of the other streams of its run: what their arenas take, and which have died and are to be folded.
class Neighbours {
 public:
  Neighbours(std::shared_ptr<Os> os, const Config& config);

  // What they counted for at the last look.
  uint64_t arenaBytes() const { return arenaBytes_; }

  // Looks are further apart in a run of very many streams.
  bool isTimeToLook() const { return Clock::now() >= nextLook_; }
  // Begins to fold the arenas of the dead, if that is this collector's part.
  void look();
  void foldEarlierRuns();
  // Folds all that are dead now, and waits for that as long as it makes progress.
  // A collector that came and went between two of its process's looks leaves that to the next, unless it has failed.
  void finish(Milliseconds patience, bool hasFailed);

 private:
  void look(std::string_view except);

  const std::shared_ptr<Os> os_;
  const Config& config_;
  uint64_t arenaBytes_ = 0;
  Clock::time_point nextLook_;
  std::set<std::string> tried_;  // the dead streams of the last fold, lest one that fails be tried at every look
  std::optional<Job> fold_;
  bool hasLooked_ = false;
  bool foldIsStuck_ = false;
};

}  // namespace tensordump
