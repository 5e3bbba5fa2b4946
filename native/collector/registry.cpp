#include "collector/registry.h"

#include <unistd.h>

#include <cstdlib>
#include <future>

#include "os/thread.h"

namespace tensordump::registry {
namespace {

struct Member {
  const void* owner;
  std::weak_ptr<TensorDumpCollector> collector;
  format::Status status = format::Status::Aborted;
  std::string reason = "its thread was ended from outside";
  std::optional<FinalState> abandoned{};
};

constexpr size_t kMostAbandoned = 1024;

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

// On a thread of its own, like every other system call, so that a disk that hangs cannot hold the exit.
void amend(std::vector<Member> members) {
  if (members.empty()) return;
  const Milliseconds patience = members.front().abandoned->stallTimeout;
  const auto work = std::make_shared<std::packaged_task<void()>>([members = std::move(members)] {
    for (const Member& member : members) member.abandoned->amend(member.status, member.reason);
  });
  const std::future<void> done = work->get_future();
  try {
    std::thread thread = startBackgroundThread("tensordump-exit", [work] { (*work)(); });
    done.wait_for(patience) == std::future_status::ready ? thread.join() : thread.detach();
  } catch (const std::system_error&) {
    return;  // no thread was to be had, and they stay aborted
  }
}

}  // namespace

void add(const void* owner, const std::shared_ptr<TensorDumpCollector>& collector) {
  const std::lock_guard lock(instance().mutex);
  auto& members = instance().members;
  // The oldest of very many abandoned ones stay aborted.
  const auto isAbandoned = [](const Member& member) { return member.abandoned.has_value(); };
  if (static_cast<size_t>(std::ranges::count_if(members, isAbandoned)) > kMostAbandoned) {
    members.erase(std::ranges::find_if(members, isAbandoned));
  }
  std::erase_if(members, [](const Member& member) { return member.collector.expired() && !member.abandoned; });
  members.push_back({owner, collector});
}

void abandon(const std::shared_ptr<TensorDumpCollector>& collector) {
  constexpr std::string_view kReason = "the program let go of the collector without finalizing it";
  const bool wasOpen = collector->requestFinalize(format::Status::Aborted, kReason);
  if (collector->finalize(format::Status::Aborted).status == format::Status::Failed || !wasOpen) return;
  const std::lock_guard lock(instance().mutex);
  for (Member& member : instance().members) {
    if (member.collector.lock() == collector) member.abandoned = collector->finalState();
  }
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
  std::vector<Member> abandoned;
  {
    const std::lock_guard lock(instance().mutex);
    for (Member& member : instance().members) {
      if (owner != nullptr && member.owner != owner) continue;
      if (member.abandoned) abandoned.push_back(member);
      member.abandoned.reset();
      auto collector = member.collector.lock();
      if (!collector) continue;
      // All are asked before any is waited for, so their stall timeouts run side by side.
      collector->requestFinalize(member.status, member.reason);
      open.push_back(std::move(collector));
    }
  }
  for (const auto& collector : open) collector->finalize(format::Status::Aborted);
  amend(std::move(abandoned));
}

}  // namespace tensordump::registry
