#include "collector/neighbours.h"

#include "collector/arena.h"

namespace tensordump {
namespace {

// From each collector of the process to the next: the run that was last looked at, and when to look again. If each
// looked for itself, a server with a collector for every request would take time by the square of their number.
std::atomic<size_t> lastRunHash{0};
std::atomic<Clock::time_point> nextLookAtLastRun;

size_t runHashOf(const Config& config) { return std::hash<std::string>()(config.runFolder); }

}  // namespace

Neighbours::Neighbours(std::shared_ptr<Os> os, const Config& config) : os_(std::move(os)), config_(config) {
  if (lastRunHash.load() == runHashOf(config)) nextLook_ = nextLookAtLastRun.load();
}

void Neighbours::look() { look(config_.streamName); }

void Neighbours::look(std::string_view except) {
  const RunArenas found = findArenas(*os_, config_.runFolder, except);
  nextLook_ = Clock::now() + Milliseconds(5) * found.streams;
  hasLooked_ = true;
  nextLookAtLastRun.store(nextLook_);
  lastRunHash.store(runHashOf(config_));
  arenaBytes_ = 0;
  std::set<std::string> dead;
  for (const ArenaFile& arena : found.files) {
    arenaBytes_ += Arena::countedBytes(arena.bytes);
    if (arena.isDead) dead.insert(arena.streamFolder);
  }
  if (!config_.foldsOwnRun || std::ranges::includes(tried_, dead) || (fold_ && !fold_->isOver())) return;
  tried_ = std::move(dead);
  fold_.emplace("tensordump-fold", [os = os_, run = config_.runFolder] { foldRun(*os, run); });
}

void Neighbours::foldEarlierRuns() {
  const std::string folder = config_.runFolder.substr(0, config_.runFolder.rfind('/') + 1);
  fold_.emplace("tensordump-fold", [os = os_, folder] { foldRecentRuns(*os, folder); });
}

void Neighbours::finish(Milliseconds patience, bool hasFailed) {
  const auto awaitFold = [&] { foldIsStuck_ = foldIsStuck_ || (fold_ && !fold_->finish(patience)); };
  awaitFold();
  if (foldIsStuck_ || !config_.foldsOwnRun || !(hasFailed || hasLooked_ || isTimeToLook())) return;
  tried_.clear();
  look({});
  awaitFold();
}

}  // namespace tensordump
