#include <pthread.h>

#include <random>

#include "collector/hang_watch.h"
#include "rig.h"

using namespace tensordump;
using namespace tensordump::testing;
using format::Status;

namespace {

struct Joined : std::thread {
  using std::thread::thread;
  ~Joined() { join(); }
};

}  // namespace

TEST_CASE_FIXTURE(Rig, "with block, tensors of any size are kept exactly while the arena wraps") {
  for (const uint64_t buffer : {64 * KiB, 192 * KiB}) {
    config.bufferBytes = buffer;
    config.streamName = std::to_string(buffer);
    taken.clear();
    std::mt19937 random(static_cast<uint32_t>(buffer));
    TensorDumpCollector collector(os, config);
    for (uint32_t i = 0; i < 400; i++) REQUIRE(record(collector, i, random() % (i % 40 == 0 ? 3 * buffer : 20'000)));
    const Summary summary = collector.finalize(Status::Complete);
    CHECK(summary.status == Status::Complete);
    CHECK(summary.recorded == 400);
    CHECK(contents("arena").empty());
    checkAllIsKeptAndClosed();
  }
}

TEST_CASE_FIXTURE(Rig, "with drop, a call never waits for the writer, and each tensor is kept whole or counted") {
  config.onFull = OnFull::Drop;
  os->before = [&](std::string_view call) { return call == "setDirect" ? os->hang() : 0; };
  TensorDumpCollector collector(os, config);
  for (uint32_t i = 0; i < 100; i++) record(collector, i, 10'000);
  os->release();
  const Summary summary = collector.finalize(Status::Complete);
  CHECK(summary.recorded == taken.size());
  CHECK(summary.recorded == 12);
  CHECK(summary.dropped == 88);
  CHECK((readBack() == taken));
}

TEST_CASE_FIXTURE(Rig, "finalize gives one summary, however often it is called, and nothing is recorded after it") {
  TensorDumpCollector collector(os, config);
  record(collector, 0, 10);
  CHECK(collector.finalize(Status::Aborted, "why").status == Status::Aborted);
  CHECK_FALSE(record(collector, 1, 10));
  collector.flush();
  const Summary again = collector.finalize(Status::Complete);
  CHECK(again.status == Status::Aborted);
  CHECK(again.recorded + again.dropped == 1);
  checkAllIsKeptAndClosed();
}

TEST_CASE("finalize returns only when mgmt, and the writer, have been joined") {
  // A thread's last act is to destroy its thread-specific values. This one takes its time, so only a join outlasts it.
  static std::atomic<bool> hasEnded;
  pthread_key_t key{};
  pthread_key_create(&key, [](void*) {
    std::this_thread::sleep_for(Milliseconds(300));
    hasEnded = true;
  });
  // One at a time, or the wait for one would cover for the other. Each is known by a call that it is the first to make.
  for (const std::string_view ownCall : {"makeFolder", "sync"}) {
    CAPTURE(ownCall);
    hasEnded = false;
    std::atomic<bool> isMarked{false};
    Rig rig;
    rig.os->before = [&](std::string_view call) {
      if (call == ownCall && !isMarked.exchange(true)) pthread_setspecific(key, &hasEnded);
      return 0;
    };
    TensorDumpCollector collector(rig.os, rig.config);
    rig.record(collector, 0, 10);
    collector.finalize(Status::Complete);
    CHECK(hasEnded);
  }
  pthread_key_delete(key);
}

TEST_CASE_FIXTURE(Rig, "a collector that is destroyed without finalize is aborted, with all its records") {
  {
    TensorDumpCollector collector(os, config);
    for (uint32_t i = 0; i < 50; i++) record(collector, i, 9'000);
  }
  CHECK(stateWord(offsetof(format::State, status)) == static_cast<uint64_t>(Status::Aborted));
  checkAllIsKeptAndClosed();
}

TEST_CASE_FIXTURE(Rig, "flush returns once the segments hold every record and have been synced") {
  std::atomic<int> syncs{0};
  os->before = [&](std::string_view call) {
    if (call == "sync") syncs++;
    return 0;
  };
  TensorDumpCollector collector(os, config);
  for (uint32_t i = 0; i < 20; i++) {
    record(collector, i, size_t{1000} * i + 1);
    const int before = syncs;
    collector.flush();
    CHECK(syncs > before);
    CHECK(stateWord(offsetof(format::State, stored)) == stateWord(offsetof(format::State, head)));
    CHECK((readBack() == taken));
  }
}

TEST_CASE("record, flush and finalize may run at once, and every record that was taken is kept") {
  for (uint32_t seed = 0; seed < 25; seed++) {
    CAPTURE(seed);
    Rig rig;
    TensorDumpCollector collector(rig.os, rig.config);
    std::atomic<uint32_t> progress{0};
    std::array<Summary, 2> summaries;
    {
      const Joined recorder([&] {
        for (uint32_t i = 0; rig.record(collector, i, (i * 7919 + seed) % 60'000); i++) progress = i;
      });
      const Joined flusher([&] {
        for (int i = 0; i < 10; i++) collector.flush();
      });
      const auto finalizer = [&](size_t index, Status status) {
        while (progress < seed) std::this_thread::yield();
        summaries[index] = collector.finalize(status);
      };
      const Joined first(finalizer, 0, Status::Complete);
      const Joined second(finalizer, 1, Status::Aborted);
    }
    CHECK(summaries[0].status == summaries[1].status);
    CHECK(summaries[0].recorded == rig.taken.size());
    CHECK(summaries[0].dropped == 0);
    rig.checkAllIsKeptAndClosed();
  }
}

TEST_CASE_FIXTURE(Rig, "a task's tensor is stored once while its bytes repeat, and anew when one of them changes") {
  config.bufferBytes = 1 * MiB;
  TensorDumpCollector collector(os, config);
  std::string values = valuesOf(1, 300'000);
  const std::array shape = {static_cast<int64_t>(values.size())};
  const auto* origin = reinterpret_cast<const std::byte*>(values.data());
  for (uint32_t i = 0; i < 40; i++) {
    if (i % 10 == 9) values.back()++;
    collector.record(
        {.label = {.name = "w"}, .origin = origin, .dtype = Dtype::Uint8, .shape = shape, .step = i, .task = 1});
    taken[i] = values;
  }
  collector.finalize(Status::Complete);
  CHECK(streamBytes().size() / values.size() == 5);
  checkAllIsKeptAndClosed();
}

TEST_CASE_FIXTURE(Rig, "mgmt names a task that stays open, once, and not one that has ended") {
  config.hangWarning = Milliseconds(200);
  TensorDumpCollector collector(os, config);
  collector.endTask(1, collector.beginTask(1, 0, {.name = "quick"}), 0, {});
  collector.beginTask(2, 7, {.name = "slow\x1b[2J"});
  os->awaitPrinted(1);
  collector.finalize(Status::Complete);
  CHECK(os->printed() ==
        std::vector<std::string>{"tensordump: the task \"slow?[2J\" (step 7) has been open for 200 ms\n"});
}

TEST_CASE_FIXTURE(Rig, "where mapping is unsafe the arena is plain memory, and the user is told") {
  os->adjustVolume = [](Volume& volume) { volume.mappable = false; };
  TensorDumpCollector collector(os, config);
  for (uint32_t i = 0; i < 100; i++) record(collector, i, 5'000);
  CHECK(contents("arena").empty());
  CHECK(collector.finalize(Status::Complete).status == Status::Complete);
  REQUIRE(os->printed().size() == 1);
  CHECK(os->printed()[0].find("plain memory") != std::string::npos);
  checkAllIsKeptAndClosed();
}

TEST_CASE("a time in which the process was stopped does not count towards a hang") {
  const auto state = std::make_unique<format::State>();
  OpenTasks(*state).add(1, 0, "task");
  HangWatch watch(Milliseconds(1100));
  CHECK(watch.look(*state).empty());
  std::this_thread::sleep_for(Milliseconds(1100));
  CHECK(watch.look(*state).empty());
  std::this_thread::sleep_for(Milliseconds(100));
  CHECK(watch.look(*state) == "the task \"task\" (step 0) has been open for 1100 ms");
}
