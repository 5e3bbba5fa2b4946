#include "collector/shared.h"

namespace tensordump {

void Shared::fail(const std::string& what) {
  {
    const std::lock_guard lock(mutex);
    if (failed.load()) return;
    failure = what;
    failed.store(true);
    if (stateIsOpen) state.setStatus(format::Status::Failed, what);
  }
  say("recording has stopped: " + what + ". The program goes on, and later tensors are counted as dropped.");
  wakeThreads();
  wakeCallers();
}

void Shared::say(std::string_view message) const {
  if (config.quiet) return;
  std::string line = "tensordump: ";
  for (const char character : message) {
    const auto byte = static_cast<unsigned char>(character);
    if (line.back() == '\xc2' && byte < 0xa0) {
      line.back() = '?';
    } else {
      line += byte < 0x20 || byte == 0x7f ? '?' : character;
    }
  }
  os->print(line + "\n");
}

bool Shared::watch() {
  if (!watchdog.look()) return false;
  fail("the disk under " + config.runFolder + " made no progress for " + std::to_string(config.stallTimeout.count()) +
       " ms (stallTimeoutMs)");
  return true;
}

void Shared::wakeThreads() {
  for (Doorbell* bell : {&pollBell, &writerBell, &mgmtBell}) bell->ring();
}

void Shared::wakeCallers() {
  // Taking the lock puts this after a caller's test of its condition, or before it.
  {
    const std::lock_guard lock(progressMutex_);
  }
  progress_.notify_all();
}

}  // namespace tensordump
