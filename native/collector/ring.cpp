#include "collector/ring.h"

namespace tensordump {

using format::Header;
using format::Kind;

Ring::Ring(Shared& shared)
    : shared_(shared),
      segmentBytes_(shared.config.segmentBytes()),
      nextAsk_(shared.arena.isGrowing() ? shared.arena.size() / 2 : UINT64_MAX) {
  // If the arena could not be made, the dump has failed and no frame is ever begun.
  setCapacity(std::max(shared.arena.capacity(), kGranule));
}

void Ring::setCapacity(uint64_t capacity) {
  capacity_ = capacity;
  pieceBytes_ = std::min({capacity / 8, segmentBytes_ / 4, 1 * MiB});
  gatheredPieceBytes_ = std::min({capacity / 2, segmentBytes_ / 4, 32 * MiB});
  at_.boundary = 0;
  advance(at_, 0);
}

void Ring::advance(Cursor& cursor, uint64_t bytes) const {
  cursor.position += bytes;
  if (cursor.position < cursor.boundary) return;
  cursor.lapStart = format::roundDown(cursor.position, capacity_);
  cursor.boundary = std::min(cursor.lapStart + capacity_, format::roundUp(cursor.position + 1, segmentBytes_));
}

uint64_t Ring::payloadThatFits(const Cursor& cursor, uint32_t headBytes, Payload payload) const {
  constexpr uint64_t kLeastPiece = 4 * KiB;
  constexpr uint64_t kWidestElement = 16;
  // Every frame leaves room for the Pad frame that ends its stretch.
  const uint64_t overhead = headBytes + sizeof(Header);
  const uint64_t room = cursor.boundary - cursor.position;
  const uint64_t wanted = std::min(payload.bytes, payload.isGathered ? gatheredPieceBytes_ : pieceBytes_);
  if (overhead + format::roundUp(wanted, 8) <= room) return wanted;
  return overhead + kLeastPiece <= room ? format::roundDown(room - overhead, kWidestElement) : kNoFit;
}

Ring::Plan Ring::plan(uint32_t headBytes, Payload payload) const {
  Cursor cursor = at_;
  uint64_t heads = 0;
  for (;;) {
    const uint64_t piece = payloadThatFits(cursor, headBytes, payload);
    if (piece == kNoFit) {
      heads += sizeof(Header);
      advance(cursor, cursor.boundary - cursor.position);
      continue;
    }
    heads += headBytes;
    advance(cursor, headBytes + format::roundUp(piece, 8));
    payload.bytes -= piece;
    if (payload.bytes == 0) return {cursor.position, heads};
    headBytes = sizeof(format::PieceHead);
  }
}

uint64_t Ring::findRoomEnd() const {
  // The ring may yet end where its pages do, and a Pad frame must then fit.
  if (const uint64_t size = shared_.arena.size(); size < capacity_)
    return std::max<uint64_t>(size, sizeof(Header)) - sizeof(Header);
  return format::roundDown(shared_.state->stored.load(std::memory_order_acquire), kBlockBytes) + capacity_;
}

// The arena stays two or three times as large as the stream, so mgmt is woken only a few times in all.
void Ring::askForPages(uint64_t end) {
  nextAsk_ = 3 * end < capacity_ ? end + end / 2 : UINT64_MAX;
  shared_.arenaWanted.store(3 * end);
  shared_.mgmtBell.ring();
}

// False if there is no use in trying again.
bool Ring::awaitRoom(uint64_t end) {
  const auto hasStoppedGrowing = [&] { return shared_.arena.capacity() != capacity_; };
  if (!shared_.arena.isGrowing()) shared_.pollBell.ring();
  shared_.await([&] { return hasRoom(end) || hasStoppedGrowing() || shared_.failed.load(); });
  if (hasRoom(end)) return true;
  if (shared_.failed.load()) return false;
  setCapacity(shared_.arena.capacity());
  return true;
}

Header* Ring::begin(Kind kind, uint32_t headBytes, Payload payload, Patience patience) {
  for (;;) {
    const uint64_t piece = payloadThatFits(at_, headBytes, payload);
    const uint64_t end = piece == kNoFit ? at_.boundary : at_.position + headBytes + format::roundUp(piece, 8);
    if (end > nextAsk_) askForPages(end);
    if (!hasRoom(end)) {
      if (patience == Patience::Never || !awaitRoom(end)) return nullptr;
    } else if (piece == kNoFit) {
      commit(*claim(Kind::Pad, sizeof(Header), end - at_.position - sizeof(Header)));
    } else {
      return claim(kind, headBytes, piece);
    }
  }
}

Header* Ring::claim(Kind kind, uint32_t headBytes, uint64_t payloadBytes) const {
  auto* frame = reinterpret_cast<Header*>(shared_.arena.data() + (at_.position - at_.lapStart));
  *frame = format::headerOf(kind, at_.position, headBytes, payloadBytes);
  return frame;
}

void Ring::commit(const Header& frame) {
  advance(at_, frame.frameBytes());
  shared_.state->head.store(at_.position, std::memory_order_release);
  // The ring is far larger than the cache. The next small frame's lines are fetched while the program does its own
  // work.
  constexpr uint64_t kLine = 64;
  constexpr uint64_t kFetchedBytes = 512;
  if (at_.position + kFetchedBytes <= at_.boundary) {
    const std::byte* next = shared_.arena.data() + (at_.position - at_.lapStart);
    for (uint64_t offset = kLine; offset < kFetchedBytes; offset += kLine) __builtin_prefetch(next + offset, 1);
  }
  if (at_.position < nextNudge_) return;

  // Poll finds frames by itself. It is only woken, which is a system call, when the arena would fill before it looks.
  nextNudge_ = at_.position + shared_.batchBytes();
  const uint64_t backlog = at_.position - shared_.state->sealed.load(std::memory_order_relaxed);
  const bool dozes = shared_.pollDozes.load(std::memory_order_relaxed);
  if (backlog >= (dozes ? shared_.batchBytes() / 2 : capacity_ / 4)) shared_.pollBell.ring();
}

}  // namespace tensordump
