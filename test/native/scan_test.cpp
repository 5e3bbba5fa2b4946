#include "parallel/scan.h"

#include <random>

#include "rig.h"

using namespace tensordump;
using namespace tensordump::testing;

namespace {

const std::string kStem = "0000000000000000";

// A descriptor on a file with these bytes.
struct Opened {
  Opened(const std::string& path, const std::string& bytes) {
    std::ofstream(path, std::ios::binary) << bytes;
    fd = Os().open(path, OpenMode::Existing);
  }
  Opened(const Opened&) = delete;
  ~Opened() { close(fd); }
  int fd;
};

}  // namespace

TEST_CASE_FIXTURE(Rig, "frames of any size are intact until a byte of one changes, or the file is cut") {
  config.bufferBytes = 8 * MiB;
  TensorDumpCollector collector(os, config);
  for (uint32_t i = 0; i < 60; i++) record(collector, i, i % 20 == 0 ? 1200 * KiB : 1000 * size_t{i});
  record(collector, 60, 13);
  collector.finalize(format::Status::Complete);
  const std::string index = contents(kStem + ".index");
  const std::string segment = contents(kStem + ".segment");
  const auto isIntact = [&](const std::string& bytes) {
    return parallel::framesAreIntact(std::as_bytes(std::span(index)), Opened(folder + "/copy", "12345678" + bytes).fd,
                                     8);
  };

  CHECK(isIntact(segment));
  CHECK(!isIntact(segment.substr(0, segment.size() - 8)));
  std::mt19937 random(1);
  for (int round = 0; round < 20; round++) {
    // The last tensor's head and values, and then anywhere. Only its last 3 bytes are padding.
    const size_t at =
        segment.size() - 4 - (round < 2 ? 100 * static_cast<size_t>(round) : random() % (segment.size() - 4));
    std::string changed = segment;
    changed[at] ^= 1;
    CHECK_MESSAGE(!isIntact(changed), at);
  }
}

TEST_CASE_FIXTURE(Rig, "the statistics of a file add up across pieces and threads, and need all of it") {
  std::vector<float> values(700'001, 2);
  values[300'000] = -6;
  values[500'000] = values[690'000] = NAN;
  const std::string bytes(reinterpret_cast<const char*>(values.data()), sizeof(float) * values.size());
  const Opened file(folder + "/values", "odd" + bytes);

  const Stats stats = parallel::statisticsOfFile(Dtype::Float32, file.fd, 3, bytes.size()).value_or(Stats{});
  CHECK(stats.count == 700'001);
  CHECK(stats.nan == 2);
  CHECK(stats.firstNaN == 500'000);
  CHECK(stats.min == -6);
  CHECK(stats.mean == doctest::Approx(2 - 8.0 / 699'999).epsilon(1e-9));
  CHECK(!parallel::statisticsOfFile(Dtype::Float32, file.fd, 3, bytes.size() + 4));
}
