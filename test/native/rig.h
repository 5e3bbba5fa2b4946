#pragma once

#include <doctest/doctest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>

#include "collector/collector.h"
#include "faulty_os.h"

namespace tensordump::testing {

// The values of the tensor with a given number.
inline std::string valuesOf(uint32_t number, size_t bytes) {
  std::string values(bytes, '\0');
  for (size_t i = 0; i < bytes; i++) values[i] = static_cast<char>(size_t{number} * 131 + i * 7 + (i >> 11));
  return values;
}

// A folder, a system that can be made to fail, and a reader of what ends up in the folder.
struct Rig {
  Rig() {
    std::string pattern = (std::filesystem::temp_directory_path() / "tensordump-native-XXXXXX").string();
    folder = mkdtemp(pattern.data());
    config = {.runFolder = folder + "/dumps/run", .streamName = "stream", .identity = "{}", .budgetName = "budget"};
    config.bufferBytes = 128 * KiB;
    config.stallTimeout = std::chrono::seconds(10);
    config.foldsOwnRun = true;
  }
  Rig(const Rig&) = delete;
  Rig& operator=(const Rig&) = delete;
  ~Rig() {
    // A thread that was left stuck owns the system until it has come back and ended.
    os->release();
    while (os.use_count() > 1) std::this_thread::yield();
    std::filesystem::remove_all(folder);
  }

  // Records a tensor whose step is its number, and notes it if it is taken.
  bool record(TensorDumpCollector& collector, uint32_t number, size_t bytes, uint64_t task = 0) {
    const std::string values = valuesOf(number, bytes);
    const std::array shape = {static_cast<int64_t>(bytes)};
    const auto* origin = reinterpret_cast<const std::byte*>(values.data());
    const Tensor tensor{
        .label = {.name = "t"}, .origin = origin, .dtype = Dtype::Uint8, .shape = shape, .step = number, .task = task};
    const bool isTaken = collector.record(tensor).taken;
    if (isTaken) taken[number] = values;
    return isTaken;
  }

  std::string contents(const std::string& name) const {
    std::stringstream bytes;
    bytes << std::ifstream(config.streamFolder() + "/" + name, std::ios::binary).rdbuf();
    return bytes.str();
  }

  uint64_t stateWord(size_t offset) const {
    uint64_t word = 0;
    const std::string state = contents("state");
    if (state.size() >= offset + sizeof word) std::memcpy(&word, &state[offset], sizeof word);
    return word;
  }

  // The stream from its first surviving segment on, continued by the arena if that is still there.
  std::string streamBytes() const {
    std::map<uint64_t, std::string> segments;
    std::error_code missing;
    for (const auto& entry : std::filesystem::directory_iterator(config.streamFolder(), missing)) {
      const std::string name = entry.path().filename();
      if (name.ends_with(".segment")) segments[std::stoull(name, nullptr, 16)] = contents(name);
    }
    const uint64_t start = segments.empty() ? 0 : segments.begin()->first;
    std::string bytes;
    for (const auto& [position, segment] : segments) bytes += segment;
    const std::string arena = contents("arena");
    const uint64_t head = stateWord(offsetof(format::State, head));
    const uint64_t stored = arena.empty() ? head : stateWord(offsetof(format::State, stored));
    bytes.resize(std::min<uint64_t>(bytes.size(), stored - start));
    for (uint64_t position = stored; position < head; position++) bytes += arena[position % arena.size()];
    return bytes;
  }

  // The whole tensors that a reader would find, by their numbers.
  std::map<uint32_t, std::string> readBack() const {
    const std::string bytes = streamBytes();
    std::map<uint32_t, std::string> tensors;
    std::map<uint64_t, uint32_t> numberAt;
    const format::TensorHead* tensor = nullptr;
    std::string values;
    for (size_t at = 0; at < bytes.size();) {
      const auto& frame = *reinterpret_cast<const format::Header*>(&bytes[at]);
      REQUIRE(frame.magic == format::kFrameMagic);
      at += frame.frameBytes();
      if (frame.kind == format::Kind::Tensor) {
        tensor = reinterpret_cast<const format::TensorHead*>(&frame);
        numberAt[frame.position] = frame.step;
        values = (tensor->piece.flags & format::kShared) != 0 ? tensors.at(numberAt.at(tensor->source)) : "";
      } else if (frame.kind != format::Kind::Piece || tensor == nullptr) {
        continue;
      }
      values.append(reinterpret_cast<const char*>(frame.payload().data()), frame.payloadBytes);
      if (values.size() == tensor->elements()) tensors[tensor->piece.header.step] = values;
    }
    return tensors;
  }

  void checkAllIsKeptAndClosed() const {
    CHECK((readBack() == taken));
    CHECK(os->descriptors == 0);
    CHECK(os->mappings == 0);
  }

  std::string folder;
  Config config;
  std::shared_ptr<FaultyOs> os = std::make_shared<FaultyOs>();
  std::map<uint32_t, std::string> taken;
};

}  // namespace tensordump::testing
