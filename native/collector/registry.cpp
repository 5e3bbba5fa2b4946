#include "collector/registry.h"

#include <unistd.h>

#include <cstdlib>

namespace tensordump::registry {
namespace {

struct Member {
  const void* owner;
  std::weak_ptr<TensorDumpCollector> collector;
  format::Status status = format::Status::Aborted;
  std::string reason = "its thread was ended from outside";
};

struct Registry {
  const pid_t pid = getpid();
  std::mutex mutex;
  std::vector<Member> members;  // guarded by mutex
};

// Never destroyed, as workers may still be running while the process exits.
Registry& instance() {
  static auto* const registry = [] {
    // A forked child has the registry but none of the threads.
    std::atexit([] { instance().pid == getpid() ? finalize(nullptr) : void(); });
    return new Registry;
  }();
  return *registry;
}

}  // namespace

void add(const void* owner, const std::shared_ptr<TensorDumpCollector>& collector) {
  const std::lock_guard lock(instance().mutex);
  std::erase_if(instance().members, [](const Member& member) { return member.collector.expired(); });
  instance().members.push_back({owner, collector});
}

void expect(const void* owner, format::Status status, std::string_view reason) {
  const std::lock_guard lock(instance().mutex);
  for (Member& member : instance().members) {
    if (owner != nullptr && member.owner != owner) continue;
    member.status = status;
    member.reason = reason;
  }
}

void finalize(const void* owner) {
  std::vector<std::shared_ptr<TensorDumpCollector>> open;
  {
    const std::lock_guard lock(instance().mutex);
    for (const Member& member : instance().members) {
      auto collector = owner == nullptr || member.owner == owner ? member.collector.lock() : nullptr;
      if (!collector) continue;
      // All are asked before any is waited for, so their stall timeouts run side by side.
      collector->requestFinalize(member.status, member.reason);
      open.push_back(std::move(collector));
    }
  }
  for (const auto& collector : open) collector->finalize(format::Status::Aborted);
}

}  // namespace tensordump::registry
