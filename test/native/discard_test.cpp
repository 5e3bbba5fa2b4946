#include "rig.h"

using namespace tensordump;
using namespace tensordump::testing;
using format::Status;

TEST_CASE_FIXTURE(Rig, "a discarded run is removed by its own threads, whatever it has written") {
  for (const uint32_t tensors : {0, 1, 200}) {
    CAPTURE(tensors);
    config.maxBytes = 64 * MiB;
    TensorDumpCollector collector(os, config);
    for (uint32_t i = 0; i < tensors; i++) REQUIRE(record(collector, i, 10'000));
    collector.requestDiscard();
    CHECK_FALSE(record(collector, tensors, 1));
    CHECK(collector.finalize(Status::Aborted).status == Status::Complete);
    CHECK(std::filesystem::is_empty(folder + "/dumps"));
    CHECK(os->descriptors == 0);
    CHECK(os->mappings == 0);
    CHECK(os->printed().empty());
  }
}

TEST_CASE_FIXTURE(Rig, "a discarded run says that it is complete until it has gone, and the caller does not wait") {
  std::atomic<bool> isFirst{true};
  os->before = [&](std::string_view call) { return call == "remove" && isFirst.exchange(false) ? os->hang() : 0; };
  TensorDumpCollector collector(os, config);
  REQUIRE(record(collector, 0, 100));
  collector.requestDiscard();
  os->awaitHang();
  CHECK(stateWord(offsetof(format::State, status)) == static_cast<uint64_t>(Status::Complete));
  os->release();
}

TEST_CASE_FIXTURE(Rig, "a run that is being finalized is not discarded") {
  TensorDumpCollector collector(os, config);
  REQUIRE(record(collector, 0, 10'000));
  collector.requestFinalize(Status::Complete, {});
  collector.requestDiscard();
  collector.finalize(Status::Complete);
  checkAllIsKeptAndClosed();
}
