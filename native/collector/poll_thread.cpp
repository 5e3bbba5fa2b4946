#include "collector/threads.h"

namespace tensordump {
namespace {

constexpr auto kShortestSleep = std::chrono::microseconds(500);
// Up to here a sleep is too short for the arena to fill, so the producer does not wake the thread.
constexpr auto kLightSleep = Milliseconds(2);

uint64_t sealUpTo(Shared& shared, uint64_t position, uint64_t head) {
  // Publishing after every small frame would pull the cursor's cache line back and forth.
  constexpr uint64_t kStrideBytes = 64 * KiB;
  format::State& state = *shared.state;
  while (position < head) {
    for (const uint64_t stop = std::min(head, position + kStrideBytes); position < stop;) {
      format::Header& frame = shared.arena.frameAt(position);
      format::seal(frame);
      position += frame.frameBytes();
    }
    state.sealed.store(position, std::memory_order_release);
    Pulse::beat();
    const bool isBatch = position - state.stored.load(std::memory_order_relaxed) >= shared.batchBytes();
    if (isBatch || shared.isUrgent()) shared.writerBell.ring();
  }
  return position;
}

// A burst into a new arena waits for mgmt, not for the disk. Sealing and writing would take the processor from both.
bool isProducerShortOfPages(const Shared& shared, uint64_t head) {
  return shared.isArenaWanted() && head + 4 * kHugePageBytes > shared.arena.size() && !shared.isUrgent();
}

}  // namespace

void runPoll(Shared& shared) {
  uint64_t sealed = 0;
  Clock::duration sleep = kShortestSleep;
  for (;;) {
    const bool isLast = shared.isQuiet();
    const uint64_t head = shared.state->head.load(std::memory_order_acquire);
    if (!isLast && isProducerShortOfPages(shared, head)) {
      shared.pollBell.wait(kShortestSleep);
      continue;
    }
    const uint64_t found = head - sealed;
    sealed = sealUpTo(shared, sealed, head);
    if (isLast) return;
    if (found >= shared.batchBytes()) continue;

    const bool isBusy = found > 0 || shared.closing.load();
    sleep = isBusy ? kShortestSleep : std::min<Clock::duration>(2 * sleep, kIdleSleep);
    shared.pollDozes.store(sleep > kLightSleep, std::memory_order_relaxed);
    shared.pollBell.wait(sleep);
    shared.pollDozes.store(false, std::memory_order_relaxed);
  }
}

}  // namespace tensordump
