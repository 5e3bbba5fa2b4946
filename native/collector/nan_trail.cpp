#include "collector/nan_trail.h"

#include <algorithm>

namespace tensordump {

using format::NaNUse;
using format::Role;

namespace {

// A guard comes soon after the NaN that it is there for. This many with none discarded are past its help.
constexpr size_t kMostFollowed = 4096;

}  // namespace

void NaNTrail::beginTask(uint64_t id, const format::Links& links) {
  newest_ = id;
  newestTraits_ = links.traits;
  for (const format::Edge edge : readers_.empty() ? std::span<const format::Edge>() : links.edges) {
    if (!edge.hasSource() || !readers_.contains(edge.source())) continue;
    tasks_[id].use = links.traits.nanUse();
    tasks_[id].sources.push_back(edge.source());
  }
}

void NaNTrail::addTensor(uint64_t sequence, uint64_t task, Role role, bool replayed) {
  if (role == Role::Input) {
    tasks_[task].use = newestTraits_.nanUse();
    tasks_[task].copies.push_back(sequence);
  } else if (role == Role::Output) {
    tasks_[task].madeNaN = true;
    // What a replayed task gives the program is a result, whoever else reads it.
    matters_ |= !replayed && task == newest_ && newestTraits_.isReplayed();
  }
  readers_[sequence] = 0;
  if (!matters_) unread_.insert(sequence);
  matters_ |= std::max(unread_.size(), tasks_.size()) > kMostFollowed;
  if (readers_.size() > kMostFollowed) readers_.erase(readers_.begin());
  if (tasks_.size() > kMostFollowed) tasks_.erase(tasks_.begin());
}

void NaNTrail::endTask(uint64_t id, bool lacksOutputs) {
  const auto ended = tasks_.extract(id);
  if (!ended) return;
  const Task& task = ended.mapped();
  // A task inside this one answers for what it has used.
  bool isHandedOver = false;
  const auto use = [&](uint64_t sequence) {
    unread_.erase(sequence);
    const auto reader = readers_.find(sequence);
    if (reader == readers_.end()) return;
    isHandedOver = isHandedOver || reader->second > id;
    reader->second = std::max(reader->second, id);
  };
  std::ranges::for_each(task.copies, use);
  if (task.use != NaNUse::Ignores || task.madeNaN) std::ranges::for_each(task.sources, use);
  matters_ |= task.use == NaNUse::Computes && !task.madeNaN && !isHandedOver && !lacksOutputs;
}

}  // namespace tensordump
