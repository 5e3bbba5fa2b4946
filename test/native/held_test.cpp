#include <cerrno>
#include <random>

#include "rig.h"

using namespace tensordump;
using namespace tensordump::testing;
using format::Status;

namespace {

// Holds tensors of random sizes and releases them in a random order. Returns those that are left, by their numbers.
std::map<uint32_t, std::string> churn(TensorDumpCollector& collector, uint32_t count) {
  std::mt19937 random(count);
  std::map<uint32_t, std::string> values;
  std::map<uint32_t, uint64_t> offsets;
  for (uint32_t number = 0; number < count; number++) {
    const std::string bytes = valuesOf(number, random() % 4 == 0 ? random() % 200'000 : random() % 100);
    const std::array shape = {static_cast<int64_t>(bytes.size())};
    const auto* origin = reinterpret_cast<const std::byte*>(bytes.data());
    const Tensor tensor{
        .label = {.name = "t"}, .origin = origin, .dtype = Dtype::Uint8, .shape = shape, .step = number};
    if (const auto offset = collector.hold(tensor)) {
      offsets[number] = *offset;
      values[number] = bytes;
    }
    if (offsets.size() <= 8) continue;
    const auto leaving = std::next(offsets.begin(), static_cast<ptrdiff_t>(random() % offsets.size()));
    std::string copy(values[leaving->first].size(), '\0');
    collector.copyHeld(leaving->second, std::as_writable_bytes(std::span(copy)));
    CHECK((copy == values[leaving->first]));
    collector.release(leaving->second);
    values.erase(leaving->first);
    offsets.erase(leaving);
  }
  return values;
}

std::map<uint32_t, std::string> recovered(const Rig& rig) {
  const std::string file = rig.contents("held");
  std::vector<uint64_t> aligned(file.size() / 8 + 1), frames(aligned.size());
  std::memcpy(aligned.data(), file.data(), file.size());
  const auto out = std::as_writable_bytes(std::span(frames));
  const size_t length = format::recoverHeld(std::as_bytes(std::span(aligned)), 64, 0, out);
  std::map<uint32_t, std::string> values;
  for (size_t at = 0; at < length;) {
    const auto& frame = *reinterpret_cast<const format::Header*>(out.data() + at);
    CHECK(format::isSound(out.subspan(at)));
    CHECK(frame.position == 64 + at);
    CHECK((values.empty() || values.rbegin()->first < frame.step));
    values[frame.step].assign(reinterpret_cast<const char*>(frame.payload().data()), frame.payloadBytes);
    at += frame.frameBytes();
  }
  return values;
}

}  // namespace

TEST_CASE("the held file has just the frames that were not released, in order, and reuses the room of the others") {
  Rig rig;
  rig.config.holdsSteps = true;
  TensorDumpCollector collector(rig.os, rig.config);
  const auto left = churn(collector, 2000);
  CHECK(left.size() == 8);
  CHECK((recovered(rig) == left));
  collector.finalize(Status::Aborted);
  CHECK((recovered(rig) == left));
  CHECK(rig.contents("held").size() < 4 * MiB);
}

TEST_CASE("whichever system call fails, holding ends and what was held is there") {
  for (int target = 0;; target++) {
    CAPTURE(target);
    Rig rig;
    rig.config.holdsSteps = true;
    std::atomic<int> calls{0};
    rig.os->before = [&](std::string_view) { return calls++ >= target ? (target % 2 == 0 ? -EIO : -ENOSPC) : 0; };
    {
      TensorDumpCollector collector(rig.os, rig.config);
      const auto left = churn(collector, 40);
      collector.finalize(Status::Complete);
      CHECK((recovered(rig) == left));
    }
    CHECK(rig.os->descriptors == 0);
    CHECK(rig.os->mappings == 0);
    if (calls <= target) break;
  }
}
