#include "collector/registry.h"

#include <unistd.h>

#include <cstdlib>
#include <list>

#include "collector/fold.h"
#include "os/job.h"

namespace tensordump::registry {
namespace {

struct Member {
  const void* owner;
  std::weak_ptr<TensorDumpCollector> collector;
  format::Status status = format::Status::Aborted;
  std::string reason = "its thread was ended from outside";
  std::optional<FinalState> abandoned{};
};

struct Fold {
  std::string runFolder;
  // From callers to the job, which goes round until it can set this back to 0.
  std::shared_ptr<std::atomic<uint64_t>> requests;
  std::unique_ptr<Job> job;
  Milliseconds patience;
};

constexpr size_t kMostAbandoned = 1024;

struct Registry {
  const pid_t pid = getpid();
  std::mutex mutex;
  // Guarded by mutex.
  std::vector<Member> members;
  std::list<Fold> folds;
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

void amend(std::vector<Member> members) {
  if (members.empty()) return;
  const Milliseconds patience = members.front().abandoned->stallTimeout;
  Job("tensordump-exit", [members = std::move(members)] {
    for (const Member& member : members) member.abandoned->amend(member.status, member.reason);
  }).finish(patience);
}

void finishFolds() {
  std::list<Fold> folds;
  {
    const std::lock_guard lock(instance().mutex);
    folds.swap(instance().folds);
  }
  // The disk that holds one holds the rest.
  for (Fold& fold : folds) {
    if (!fold.job->finish(fold.patience)) return;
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
  if (owner == nullptr) finishFolds();
}

void beginFold(const std::shared_ptr<Os>& os, const std::string& runFolder, Milliseconds stallTimeout) {
  const std::lock_guard lock(instance().mutex);
  auto& folds = instance().folds;
  folds.remove_if([](const Fold& fold) { return fold.job->isOver(); });
  // One thread for a run, so that neither threads nor copies of arenas pile up when many children die at once.
  const auto earlier = std::ranges::find(folds, runFolder, &Fold::runFolder);
  const auto requests = earlier == folds.end() ? std::make_shared<std::atomic<uint64_t>>(0) : earlier->requests;
  if (requests->fetch_add(1) > 0) return;
  const auto work = [os, runFolder, requests] {
    for (uint64_t seen = requests->load();;) {
      foldRun(*os, runFolder);
      if (requests->compare_exchange_strong(seen, 0)) return;
    }
  };
  folds.push_back({runFolder, requests, std::make_unique<Job>("tensordump-fold", work), stallTimeout});
}

}  // namespace tensordump::registry
