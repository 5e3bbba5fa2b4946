#include "collector/state_file.h"

#include <stdexcept>

#include "format/words.h"
#include "kernels/kernels.h"

namespace tensordump {

using format::State;

namespace {

std::span<const std::byte> bytesOf(const std::string& text) { return std::as_bytes(std::span(text)); }

std::string snapshot(const State& state) {
  return format::loadBytes({&state.magic, sizeof state / sizeof(format::Word)});
}

void storeStatus(State& state, format::Status status, std::string_view reason) {
  state.finalChecksum = 0;
  format::storeText(state.reason, reason);
  state.status = static_cast<uint64_t>(status);
}

uint32_t fixedChecksumOf(const State& state) {
  const std::string bytes = snapshot(state);
  const auto fixed = bytesOf(bytes).first(offsetof(State, fixedChecksum)).subspan(offsetof(State, version));
  const auto identity = bytesOf(bytes).subspan(offsetof(State, identity), sizeof state.identity);
  return kernels::checksum(identity, kernels::checksum(fixed));
}

// The bytes up to the last task slot that was ever used.
std::string usedBytes(const State& state) {
  std::string bytes = snapshot(state);
  bytes.resize(std::max(bytes.find_last_not_of('\0') + 1, offsetof(State, tasks)));
  return bytes;
}

// Returns the bytes that are in use.
std::string addFinalChecksum(State& state) {
  state.finalChecksum =
      (uint64_t{1} << 32) | kernels::checksum(bytesOf(snapshot(state)).subspan(offsetof(State, head)));
  return usedBytes(state);
}

}  // namespace

void FinalState::amend(format::Status status, std::string_view reason) const {
  const auto state = std::make_unique<State>();
  std::memcpy(static_cast<void*>(state.get()), bytes.data(), bytes.size());
  storeStatus(*state, status, reason);
  try {
    if (File::find(*os, path)) File(*os, path, OpenMode::Create).write(bytesOf(addFinalChecksum(*state)), 0);
  } catch (const std::system_error&) {
    return;
  }
}

StateFile::StateFile(Os& os, const Config& config) : os_(&os), file_(os, config.statePath(), OpenMode::CreateNew) {
  file_.lock();
  // Written in full now, so that there is room to say later that the disk is full.
  file_.write(bytesOf(std::string(sizeof(State), '\0')), 0);
  const Volume disk = volume();
  mapped_ = disk.mappable;
  if (mapped_ && !disk.showsLocks) heartbeat_.emplace(os, config.streamFolder() + kHeartbeatFile, OpenMode::CreateNew);
  mapping_ = mapped_ ? file_.map(sizeof(State)) : Mapping(os, -1, sizeof(State), "memory for the state");
}

Volume StateFile::volume() {
  const Volume volume = file_.volume();
  if (!volume.linked) throw std::runtime_error("the dump's folder was deleted");
  return volume;
}

void StateFile::publish(const Config& config, uint64_t arenaFileBytes) {
  State& state = **this;
  state.version = format::kVersion;
  state.segmentBytes = config.segmentBytes();
  state.arenaBytes = arenaFileBytes;
  state.evicts = config.keepLastBytes > 0 ? 1 : 0;
  format::storeText(state.identity, config.identity);
  state.fixedChecksum = fixedChecksumOf(state);
  state.magic = format::kStateMagic;
  save();
}

void StateFile::setStatus(format::Status status, std::string_view reason) const { storeStatus(**this, status, reason); }

void StateFile::save() {
  if (!mapped_) file_.write(bytesOf(snapshot(**this)), 0);
  if (heartbeat_) heartbeat_->write(bytesOf("\n"), 0);
}

void StateFile::sync() { file_.sync(); }

std::string StateFile::finish() {
  std::string bytes = addFinalChecksum(**this);
  save();
  file_.truncate(bytes.size());
  if (heartbeat_) checked(os_->remove(heartbeat_->path()), "remove", heartbeat_->path());
  return bytes;
}

DeadState::DeadState(Os& os, const std::string& path)
    : file_(os, path, OpenMode::Update), fileBytes_(file_.volume().fileBytes) {
  file_.read({reinterpret_cast<std::byte*>(state_.get()), std::min<size_t>(fileBytes_, sizeof(State))}, 0);
}

bool DeadState::isSound() const {
  const State& state = *state_;
  if (state.magic == 0) return fileBytes_ == sizeof(State) && state.head == 0;
  return state.magic == format::kStateMagic && state.version == format::kVersion &&
         state.fixedChecksum == fixedChecksumOf(state) && fileBytes_ >= offsetof(State, tasks);
}

void DeadState::markAllStored() {
  if (state_->magic == 0) return;
  const uint64_t head = state_->head;
  file_.write(std::as_bytes(std::span(&head, 1)), offsetof(State, stored));
  file_.truncate(usedBytes(*state_).size());
}

}  // namespace tensordump
