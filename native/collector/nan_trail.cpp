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
  for (const format::Edge edge : holders_.empty() ? std::span<const format::Edge>() : links.edges) {
    if (!edge.hasSource() || !holders_.contains(edge.source())) continue;
    Task& task = tasks_[id];
    if (links.traits.nanUse() == NaNUse::Ignores) {
      task.lookedAt.push_back(edge.source());
    } else {
      unread_.erase(edge.source());
    }
  }
}

void NaNTrail::addTensor(uint64_t sequence, uint64_t task, Role role, bool replayed) {
  if (role == Role::Input) tasks_[task].copies.push_back(sequence);
  if (role == Role::Output) tasks_[task].madeNaN = true;
  // What a replayed task gives the program is a result, whoever else reads it.
  matters_ |= role == Role::Output && !replayed && task == newest_ && newestTraits_.isReplayed();
  holders_.insert(sequence);
  if (!matters_) unread_.insert(sequence);
  matters_ |= std::max(unread_.size(), tasks_.size()) > kMostFollowed;
  if (holders_.size() > kMostFollowed) holders_.erase(holders_.begin());
  if (tasks_.size() > kMostFollowed) tasks_.erase(tasks_.begin());
}

void NaNTrail::endTask(uint64_t id) {
  const auto ended = tasks_.extract(id);
  if (!ended) return;
  size_t unreadCopies = 0;
  for (const uint64_t copy : ended.mapped().copies) unreadCopies += unread_.erase(copy);
  if (ended.mapped().madeNaN) {
    for (const uint64_t source : ended.mapped().lookedAt) unread_.erase(source);
  }
  // The tasks inside another one answer for the inputs that they have read.
  const bool computed = id == newest_ ? newestTraits_.nanUse() == NaNUse::Computes : unreadCopies > 0;
  matters_ |= computed && !ended.mapped().madeNaN;
}

}  // namespace tensordump
