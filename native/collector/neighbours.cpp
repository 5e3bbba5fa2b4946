#include "collector/neighbours.h"

#include "collector/arena.h"

namespace tensordump {

void Neighbours::look() { look(config_.streamName); }

void Neighbours::look(std::string_view except) {
  const RunArenas found = findArenas(*os_, config_.runFolder, except);
  nextLook_ = Clock::now() + Milliseconds(5) * found.streams;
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

void Neighbours::finish(Milliseconds patience) {
  const auto awaitFold = [&] { foldIsStuck_ = foldIsStuck_ || (fold_ && !fold_->finish(patience)); };
  awaitFold();
  if (foldIsStuck_ || !config_.foldsOwnRun) return;
  tried_.clear();
  look({});
  awaitFold();
}

}  // namespace tensordump
