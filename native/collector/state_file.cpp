#include "collector/state_file.h"

#include <stdexcept>

#include "format/words.h"
#include "kernels/kernels.h"

namespace tensordump {

using format::State;

namespace {

std::span<const std::byte> bytesOf(const std::string& text) { return std::as_bytes(std::span(text)); }

}  // namespace

StateFile::StateFile(Os& os, const Config& config) : file_(os, config.streamFolder() + "/state", OpenMode::CreateNew) {
  file_.lock();
  // Written in full now, so that there is room to say later that the disk is full.
  file_.write(bytesOf(std::string(sizeof(State), '\0')), 0);
  mapped_ = volume().mappable;
  mapping_ = mapped_ ? file_.map(sizeof(State)) : Mapping(os, -1, sizeof(State), "memory for the state");
}

Volume StateFile::volume() {
  const Volume volume = file_.volume();
  if (!volume.linked) throw std::runtime_error("the dump's folder was deleted");
  return volume;
}

std::string StateFile::snapshot() const {
  return format::loadBytes({&(*this)->magic, sizeof(State) / sizeof(format::Word)});
}

void StateFile::publish(const Config& config, uint64_t arenaFileBytes) {
  State& state = **this;
  state.version = format::kVersion;
  state.segmentBytes = config.segmentBytes();
  state.arenaBytes = arenaFileBytes;
  state.evicts = config.keepLastBytes > 0 ? 1 : 0;
  format::storeText(state.identity, config.identity);

  const std::string bytes = snapshot();
  const auto fixed = bytesOf(bytes).first(offsetof(State, fixedChecksum)).subspan(offsetof(State, version));
  const auto identity = bytesOf(bytes).subspan(offsetof(State, identity), sizeof state.identity);
  state.fixedChecksum = kernels::checksum(identity, kernels::checksum(fixed));
  state.magic = format::kStateMagic;
  save();
}

void StateFile::setStatus(format::Status status, std::string_view reason) const {
  State& state = **this;
  state.finalChecksum = 0;
  format::storeText(state.reason, reason);
  state.status = static_cast<uint64_t>(status);
}

void StateFile::save() {
  if (!mapped_) file_.write(bytesOf(snapshot()), 0);
}

void StateFile::sync() { file_.sync(); }

void StateFile::finish() {
  State& state = **this;
  const std::string bytes = snapshot();
  state.finalChecksum = (uint64_t{1} << 32) | kernels::checksum(bytesOf(bytes).subspan(offsetof(State, head)));
  save();
  file_.truncate(std::max(bytes.find_last_not_of('\0') + 1, offsetof(State, tasks)));
}

}  // namespace tensordump
