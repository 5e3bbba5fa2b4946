#pragma once

#include <string_view>

#include "collector/config.h"
#include "format/state.h"
#include "os/file.h"

namespace tensordump {

// The state file of a stream that has been finalized.
struct FinalState {
  std::shared_ptr<Os> os;
  std::string path;
  std::string bytes;
  Milliseconds stallTimeout;

  // Writes it again with another ending. A dump that has gone, or cannot be written, is left as it is.
  void amend(format::Status status, std::string_view reason) const;
};

// A stream's `state` file. Its lock tells a reader that the stream is still being written.
class StateFile {
 public:
  StateFile() = default;
  StateFile(Os& os, const Config& config);

  explicit operator bool() const { return !mapping_.bytes().empty(); }
  format::State& operator*() const { return *reinterpret_cast<format::State*>(mapping_.bytes().data()); }
  format::State* operator->() const { return &**this; }

  // Throws if the stream's folder has been deleted.
  Volume volume();

  // Fills in the fixed part, which makes the folder a stream.
  void publish(const Config& config, uint64_t arenaFileBytes);
  // Only stores to memory, so any thread may call it.
  void setStatus(format::Status status, std::string_view reason) const;
  // Writes the state out, if the file is not mapped, or else the heartbeat, if there is one.
  void save();
  void sync();
  // Adds the final checksum, saves, and cuts off the task slots that were never used. Returns the file's bytes.
  std::string finish();

 private:
  Os* os_ = nullptr;
  File file_;
  std::optional<File> heartbeat_;
  Mapping mapping_;
  bool mapped_ = false;
};

// The state file of a stream whose collector has gone.
class DeadState {
 public:
  DeadState(Os& os, const std::string& path);

  const format::State& operator*() const { return *state_; }
  const format::State* operator->() const { return state_.get(); }

  // Whether it is undamaged and of this format, or its collector never got as far as to fill it in.
  bool isSound() const;
  // Says that the segments hold everything, and cuts off the task slots that were never used.
  void markAllStored();

 private:
  File file_;
  const std::unique_ptr<format::State> state_ = std::make_unique<format::State>();
  uint64_t fileBytes_;
};

}  // namespace tensordump
