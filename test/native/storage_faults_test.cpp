#include <cerrno>
#include <set>

#include "rig.h"

using namespace tensordump;
using namespace tensordump::testing;
using format::Status;

namespace {

constexpr uint32_t kTensors = 24;

// Makes every kind of call: under keepLastBytes it has several segments, eviction passes and a `kept` file.
Summary runJob(Rig& rig, bool evicts) {
  (evicts ? rig.config.keepLastBytes : rig.config.maxBytes) = 1 * MiB;
  TensorDumpCollector collector(rig.os, rig.config);
  const TaskToken token = collector.beginTask(1, 0, {.name = "task"});
  for (uint32_t i = 0; i < kTensors; i++) {
    rig.record(collector, i, i == 5 ? 150'000 : 3'000);
    if (i == 12) collector.flush();
  }
  collector.endTask(1, token, 0, {});
  return collector.finalize(Status::Complete);
}

void checkNothingIsLostInSilence(Rig& rig, const Summary& summary) {
  CHECK(summary.recorded == rig.taken.size());
  CHECK(summary.recorded + summary.dropped == kTensors);
  CHECK((rig.readBack() == rig.taken));
  const bool failed = summary.status == Status::Failed;
  CHECK(rig.os->printed().size() == (failed ? 1 : 0));
  CHECK(summary.error.empty() != failed);
  if (!failed) CHECK(summary.dropped == 0);
}

}  // namespace

TEST_CASE("whichever system call fails, once or from then on, the job ends, keeps what it took and says so once") {
  for (const bool evicts : {false, true}) {
    for (const bool persists : {false, true}) {
      int failures = 0;
      for (int target = 0;; target++) {
        CAPTURE(evicts);
        CAPTURE(persists);
        CAPTURE(target);
        Rig rig;
        std::atomic<int> calls{0};
        rig.os->before = [&](std::string_view) {
          const int call = calls++;
          return call == target || (persists && call > target) ? (target % 2 == 0 ? -EIO : -EDQUOT) : 0;
        };
        const Summary summary = runJob(rig, evicts);
        checkNothingIsLostInSilence(rig, summary);
        CHECK(rig.os->descriptors == 0);
        CHECK(rig.os->mappings == 0);
        failures += summary.status == Status::Failed ? 1 : 0;
        if (calls <= target) break;
      }
      CHECK(failures > 30);
    }
  }
}

TEST_CASE("whichever kind of system call hangs, early or late, the job ends as failed and keeps what it took") {
  std::map<std::string, int> counts;
  {
    Rig rig;
    std::mutex mutex;
    rig.os->before = [&](std::string_view call) {
      const std::lock_guard lock(mutex);
      counts[std::string(call)]++;
      return 0;
    };
    runJob(rig, true);
  }
  REQUIRE(counts.size() == 16);

  for (const auto& entry : counts) {
    const std::string& kind = entry.first;
    for (const int target : std::set{0, entry.second / 2, entry.second - 1}) {
      CAPTURE(kind);
      CAPTURE(target);
      std::atomic<int> calls{0};
      Rig rig;
      rig.config.stallTimeout = Milliseconds(250);
      rig.os->before = [&, os = rig.os.get()](std::string_view call) {
        return call == kind && calls++ >= target ? os->hang() : 0;
      };
      const Summary summary = runJob(rig, true);
      checkNothingIsLostInSilence(rig, summary);
      if (calls > target) CHECK(summary.error.find("no progress") != std::string::npos);
    }
  }
}

TEST_CASE_FIXTURE(Rig, "a slow disk loses nothing, though its work takes several stall timeouts") {
  config.stallTimeout = Milliseconds(1500);
  config.bufferBytes = 8 * MiB;
  // 1 MB/s: a write of the usual size would take longer than the timeout.
  os->beforeWriting = [](size_t bytes) {
    std::this_thread::sleep_for(std::chrono::microseconds(bytes));
    return bytes;
  };
  TensorDumpCollector collector(os, config);
  for (uint32_t i = 0; i < 45; i++) REQUIRE(record(collector, i, 100'000));
  CHECK(collector.finalize(Status::Complete).status == Status::Complete);
  checkAllIsKeptAndClosed();
}

TEST_CASE_FIXTURE(Rig, "short writes are continued, without direct I/O if it refuses the rest") {
  os->beforeWriting = [](size_t bytes) { return bytes / 2 + 1; };
  TensorDumpCollector collector(os, config);
  for (uint32_t i = 0; i < 50; i++) REQUIRE(record(collector, i, 7'001));
  CHECK(collector.finalize(Status::Complete).status == Status::Complete);
  checkAllIsKeptAndClosed();
}

TEST_CASE_FIXTURE(Rig, "a system without direct I/O, locks or prefaulting loses nothing") {
  os->before = [](std::string_view call) {
    return call == "setDirect" || call == "lock" || call == "prefault" ? -EINVAL : 0;
  };
  TensorDumpCollector collector(os, config);
  for (uint32_t i = 0; i < 50; i++) REQUIRE(record(collector, i, 7'001));
  CHECK(collector.finalize(Status::Complete).status == Status::Complete);
  checkAllIsKeptAndClosed();
}

TEST_CASE_FIXTURE(Rig, "as the disk fills, values give way to statistics, and then recording stops short of the end") {
  constexpr uint64_t kTotal = 64 * MiB;
  const auto used = [&] {
    uint64_t bytes = 59 * MiB;
    std::error_code missing;
    for (const auto& file : std::filesystem::directory_iterator(config.streamFolder(), missing))
      bytes += file.file_size(missing);
    return bytes;
  };
  os->adjustVolume = [&](Volume& volume) { volume = {kTotal, kTotal - used(), true, true}; };
  TensorDumpCollector collector(os, config);
  uint32_t count = 0;
  while (record(collector, count, 10'000)) REQUIRE(++count < 10'000);
  const Summary summary = collector.finalize(Status::Complete);

  CHECK(summary.status == Status::Failed);
  CHECK(readBack().size() > 140);
  CHECK(count > readBack().size() + 2000);
  CHECK(used() <= kTotal - kTotal / 40);
  REQUIRE(os->printed().size() == 2);
  CHECK(os->printed()[0].find("only statistics") != std::string::npos);
  CHECK(os->printed()[1].find("almost full") != std::string::npos);
}

TEST_CASE("nothing is written to a page of the arena that could not be faulted in, or whose fault hangs") {
  for (const bool hangs : {false, true}) {
    CAPTURE(hangs);
    Rig rig;
    rig.config.bufferBytes = 16 * MiB;
    rig.config.stallTimeout = Milliseconds(hangs ? 300 : 10'000);
    std::atomic<int> faults{0};
    rig.os->before = [&](std::string_view call) {
      return call != "prefault" || faults++ == 0 ? 0 : hangs ? rig.os->hang() : -EFAULT;
    };
    TensorDumpCollector collector(rig.os, rig.config);
    for (uint32_t i = 0; i < kTensors; i++) rig.record(collector, i, 300'000);
    const Summary summary = collector.finalize(Status::Complete);
    CHECK(summary.status == Status::Failed);
    CHECK(summary.stalled == hangs);
    CHECK(rig.stateWord(offsetof(format::State, head)) <= 4 * MiB);
    checkNothingIsLostInSilence(rig, summary);
    rig.os->release();
  }
}
