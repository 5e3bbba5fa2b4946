#include <cerrno>
#include <random>

#include "collector/fold.h"
#include "collector/growth_watch.h"
#include "collector/registry.h"
#include "rig.h"

using namespace tensordump;
using namespace tensordump::testing;
using format::Status;
namespace fs = std::filesystem;

namespace {

uint64_t arenaBytesOf(const Rig& rig) { return fs::file_size(rig.config.arenaPath()); }

void setStateWord(const Rig& rig, size_t offset, uint64_t word) {
  std::fstream state(rig.config.statePath(), std::ios::in | std::ios::out | std::ios::binary);
  state.seekp(static_cast<std::streamoff>(offset)).write(reinterpret_cast<const char*>(&word), sizeof word);
}

// Leaves in the rig's folder what a kill would: a copy of a stream whose writer was held back from `heldFrom` on.
void leaveDeadStream(Rig& rig, uint32_t heldFrom, uint32_t tensors) {
  Rig live;
  const std::string runFolder = live.config.runFolder;
  live.config = rig.config;
  live.config.runFolder = runFolder;
  std::atomic<bool> isHeld{false};
  const auto hold = [&](size_t bytes) { return isHeld ? bytes + static_cast<size_t>(live.os->hang()) : bytes; };
  live.os->beforeWriting = hold;
  TensorDumpCollector collector(live.os, live.config);
  for (uint32_t i = 0; i < tensors; i++) {
    if (i == heldFrom) collector.flush();
    isHeld = i >= heldFrom;
    REQUIRE(live.record(collector, i, 7'001));
  }
  fs::create_directories(rig.config.runFolder);
  fs::copy(live.config.streamFolder(), rig.config.streamFolder());
  // Poll may have moved on between the copies of two files.
  setStateWord(rig, offsetof(format::State, sealed), rig.stateWord(offsetof(format::State, stored)));
  rig.taken = live.taken;
  live.os->release();
}

}  // namespace

TEST_CASE_FIXTURE(Rig, "the arena starts small, keeps in proportion to the stream, and ends as large as was asked") {
  config.bufferBytes = 8 * MiB;
  TensorDumpCollector collector(os, config);
  record(collector, 0, 64);
  collector.flush();
  CHECK(arenaBytesOf(*this) == 256 * KiB);
  for (uint32_t i = 1; i < 200; i++) {
    REQUIRE(record(collector, i, 50'000));
    CHECK(arenaBytesOf(*this) <= std::max(6 * stateWord(offsetof(format::State, head)), 256 * KiB));
  }
  CHECK(arenaBytesOf(*this) == 8 * MiB);
  CHECK(collector.finalize(Status::Complete).status == Status::Complete);
  checkAllIsKeptAndClosed();
}

TEST_CASE("an arena that finds no room to grow wraps where it stands, and loses nothing") {
  for (uint32_t seed = 0; seed < 18; seed++) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    Rig rig;
    rig.config.bufferBytes = 16 * MiB;
    const uint32_t steps = seed % 3;
    std::atomic<uint32_t> calls{0};
    rig.os->before = [&](std::string_view call) {
      return call == "allocate" && calls++ > steps ? -std::array{ENOSPC, EDQUOT, EFBIG}[seed / 3 % 3] : 0;
    };
    TensorDumpCollector collector(rig.os, rig.config);
    for (uint32_t i = 0; rig.stateWord(offsetof(format::State, head)) < 3 * MiB; i++) {
      REQUIRE(rig.record(collector, i, random() % (seed % 2 == 0 ? 30'000 : 1'500'000)));
    }
    collector.flush();
    CHECK(arenaBytesOf(rig) == 256 * KiB << steps);
    CHECK(collector.finalize(Status::Complete).status == Status::Complete);
    rig.checkAllIsKeptAndClosed();
  }
}

TEST_CASE_FIXTURE(Rig, "a frame that ends where a growing arena does leaves room to wrap") {
  config.bufferBytes = 16 * MiB;
  std::atomic<uint32_t> calls{0};
  os->before = [&](std::string_view call) { return call == "allocate" && calls++ > 0 ? -ENOSPC : 0; };
  for (uint64_t bytes = 256 * KiB - 400; bytes <= 256 * KiB; bytes += 8) {
    config.streamName = std::to_string(bytes);
    calls = 0;
    taken.clear();
    TensorDumpCollector collector(os, config);
    for (uint32_t i = 0; i < 2; i++) REQUIRE(record(collector, i, i == 0 ? bytes : 100));
    collector.finalize(Status::Complete);
    checkAllIsKeptAndClosed();
  }
}

TEST_CASE_FIXTURE(Rig, "a file system without fallocate loses nothing, and two streams still share maxBytes") {
  os->before = [](std::string_view call) { return call == "allocate" ? -EOPNOTSUPP : 0; };
  config.bufferBytes = 1 * MiB;
  config.maxBytes = 4 * MiB;
  for (const bool isFirst : {true, false}) {
    config.streamName = isFirst ? "first" : "second";
    taken.clear();
    TensorDumpCollector collector(os, config);
    for (uint32_t i = 0; i < 30; i++) record(collector, i, 100'000);
    const Summary summary = collector.finalize(Status::Complete);
    CHECK(summary.status == Status::Complete);
    CHECK((summary.dropped == 0) == isFirst);
    checkAllIsKeptAndClosed();
  }
}

TEST_CASE("whichever system call of a fold fails, a reader finds the same, and the next fold finishes it") {
  for (int target = 0;; target++) {
    CAPTURE(target);
    Rig rig;
    // What the arena holds then runs past the end of the ring, and of several segments.
    rig.config.keepLastBytes = 2 * MiB;
    rig.config.bufferBytes = 128 * KiB;
    leaveDeadStream(rig, 30, 44);
    int calls = 0;
    rig.os->before = [&](std::string_view) { return calls++ == target ? -EIO : 0; };
    foldRun(*rig.os, rig.config.runFolder);
    const bool wasFaulty = calls > target;
    CHECK((rig.readBack() == rig.taken));
    if (wasFaulty) foldRun(*rig.os, rig.config.runFolder);
    CHECK_FALSE(fs::exists(rig.config.arenaPath()));
    rig.checkAllIsKeptAndClosed();
    if (wasFaulty) continue;
    CHECK(target > 20);
    break;
  }
}

TEST_CASE_FIXTURE(Rig, "a fold seals the frames, and gives them a segment of their own if theirs was evicted") {
  config.keepLastBytes = 8 * MiB;
  leaveDeadStream(*this, 2, 4);
  const uint64_t stored = stateWord(offsetof(format::State, stored));
  std::fstream(config.arenaPath(), std::ios::in | std::ios::out | std::ios::binary)
      .seekp(static_cast<std::streamoff>(stored))
      .write("\0\0\0\0", 4);
  fs::remove(segmentPath(config.streamFolder(), 0));
  foldRun(*os, config.runFolder);

  CHECK(fs::exists(segmentPath(config.streamFolder(), stored)));
  const std::string bytes = streamBytes();
  CHECK(format::isSound(std::as_bytes(std::span(bytes))));
  taken.erase(taken.begin(), taken.find(2));
  checkAllIsKeptAndClosed();
}

TEST_CASE_FIXTURE(Rig, "an arena is left alone unless it is certain that its stream is dead and whole") {
  leaveDeadStream(*this, 3, 10);
  SUBCASE("there are no locks") {
    os->before = [](std::string_view call) { return call == "lock" ? -ENOLCK : 0; };
  }
  SUBCASE("it is seen across a network") {
    os->adjustVolume = [](Volume& volume) { volume.showsLocks = false; };
  }
  SUBCASE("its collector's lock may not show") { std::ofstream(config.streamFolder() + kHeartbeatFile).put('\n'); }
  SUBCASE("it is another user's") {
    os->adjustVolume = [](Volume& volume) { volume.isOwn = false; };
  }
  SUBCASE("it is marked read-only") { fs::permissions(config.arenaPath(), fs::perms::owner_read); }
  SUBCASE("the disk has no room for a second copy") {
    os->adjustVolume = [](Volume& volume) { volume.freeBytes = 10'000; };
  }
  SUBCASE("its state is damaged") { setStateWord(*this, offsetof(format::State, segmentBytes), 4096); }
  SUBCASE("its cursors are absurd") { setStateWord(*this, offsetof(format::State, head), uint64_t{1} << 60); }
  SUBCASE("the arena is cut short") { fs::resize_file(config.arenaPath(), 30'000); }
  SUBCASE("its segment is cut short") { fs::resize_file(segmentPath(config.streamFolder(), 0), 100); }
  SUBCASE("its segment is a link") {
    fs::rename(segmentPath(config.streamFolder(), 0), folder + "/elsewhere");
    fs::create_symlink(folder + "/elsewhere", segmentPath(config.streamFolder(), 0));
  }
  const auto files = [&] { return contents("state") + contents("arena") + contents("0000000000000000.segment"); };
  const std::string before = files();
  foldRun(*os, config.runFolder);
  CHECK((files() == before));
}

TEST_CASE_FIXTURE(Rig, "an arena stays until its copy has been synced") {
  leaveDeadStream(*this, 3, 10);
  os->before = [](std::string_view call) { return call == "sync" ? -EIO : 0; };
  foldRun(*os, config.runFolder);
  CHECK(fs::exists(config.arenaPath()));
}

TEST_CASE_FIXTURE(Rig, "an arena whose process was killed in the middle of its growth is folded") {
  config.bufferBytes = 8 * MiB;
  leaveDeadStream(*this, 3, 10);
  fs::resize_file(config.arenaPath(), arenaBytesOf(*this) + 4 * KiB);
  foldRun(*os, config.runFolder);
  CHECK_FALSE(fs::exists(config.arenaPath()));
  checkAllIsKeptAndClosed();
}

TEST_CASE_FIXTURE(Rig, "collectors that follow one another in a crowded run do not each look through it") {
  // The next look at so many is half a minute off.
  constexpr int kStreams = 6000;
  for (int i = 0; i < kStreams; i++) fs::create_directories(config.runFolder + "/" + std::to_string(i));
  std::atomic<int> opens{0};
  os->before = [&](std::string_view call) {
    opens += call == "open" ? 1 : 0;
    return 0;
  };
  for (const bool isFirst : {true, false}) {
    config.streamName = isFirst ? "first" : "second";
    opens = 0;
    TensorDumpCollector(os, config).finalize(Status::Complete);
    CHECK((opens > kStreams) == isFirst);
  }
}

TEST_CASE_FIXTURE(Rig, "the arena of a collector that is alive is not folded") {
  TensorDumpCollector collector(os, config);
  record(collector, 0, 100);
  foldRun(*os, config.runFolder);
  CHECK(fs::exists(config.arenaPath()));
}

TEST_CASE_FIXTURE(Rig, "a fold that hangs neither fails the collector that began it nor holds it for ever") {
  leaveDeadStream(*this, 3, 10);
  os->before = [&](std::string_view call) { return call == "read" ? os->hang() : 0; };
  Config other = config;
  other.streamName = "other";
  other.stallTimeout = Milliseconds(3000);
  TensorDumpCollector collector(os, other);
  os->awaitHang();
  CHECK(collector.finalize(Status::Complete).status == Status::Complete);
  CHECK((readBack() == taken));
}

TEST_CASE_FIXTURE(Rig, "folds that are asked for while one is under way become one more") {
  fs::create_directories(config.runFolder + "/earlier");
  std::atomic<int> rounds{0};
  os->before = [&](std::string_view call) {
    rounds += call == "list" ? 1 : 0;
    return call == "open" ? os->hang() : 0;
  };
  const auto ask = [&] { registry::beginFold(os, config.runFolder, Milliseconds(60'000)); };
  ask();
  os->awaitHang();
  leaveDeadStream(*this, 3, 10);
  for (int i = 0; i < 30; i++) ask();
  os->release();
  registry::finalize(nullptr);
  CHECK(rounds == 2);
  CHECK_FALSE(fs::exists(config.arenaPath()));
  checkAllIsKeptAndClosed();
}

TEST_CASE_FIXTURE(Rig, "a collector that has failed folds its own arena if the disk lets it") {
  std::atomic<bool> fails{false};
  os->before = [&](std::string_view call) { return call == "write" && fails.exchange(false) ? -EIO : 0; };
  TensorDumpCollector collector(os, config);
  fails = true;
  for (uint32_t i = 0; i < 100; i++) record(collector, i, 5'000);
  CHECK(collector.finalize(Status::Complete).status == Status::Failed);
  CHECK_FALSE(fs::exists(config.arenaPath()));
  CHECK_FALSE(taken.empty());
  checkAllIsKeptAndClosed();
}

TEST_CASE("growth is told once, when it is fast, and not for dumps that have been removed") {
  constexpr uint64_t kMB = 1'000'000;
  GrowthWatch watch;
  Clock::time_point now;
  const auto adviceOver = [&](int seconds, uint64_t bytesASecond, bool isRemoved = false) {
    std::vector<std::string> advice;
    for (int i = 0; i < seconds; i++) {
      const std::string text = watch.add(bytesASecond, now += Milliseconds(1000));
      if (!text.empty()) advice.push_back(text);
      if (isRemoved) watch.forget(bytesASecond);
    }
    return advice;
  };
  CHECK(adviceOver(5000, kMB / 2).empty());
  CHECK(adviceOver(100, 100 * kMB, true).empty());
  const std::vector<std::string> advice = adviceOver(100, 5 * kMB);
  REQUIRE(advice.size() == 1);
  CHECK(advice[0].starts_with("the dump is growing by 5 MB a second"));
}
