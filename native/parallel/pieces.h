#pragma once

#include <algorithm>
#include <vector>

#include "parallel/pairs.h"
#include "parallel/share.h"

// Pairs are read in pieces that fit a core's cache.
namespace tensordump::parallel {

inline constexpr size_t kPieceBytes = kBufferBytes / 2;

struct Piece {
  const Pair* pair;
  uint64_t first;
  size_t count;
  kernels::Comparison result{};
};

// One thread's hold on a piece at a time.
class PieceReader {
 public:
  PieceReader(std::byte* buffers, size_t thread) : buffers_(buffers), thread_(thread) {}

  // Below `kMostThreads`, and not that of another reader.
  size_t thread() const { return thread_; }

  kernels::Chunk load(const Piece& piece, bool verify = false) {
    return {read(piece, piece.pair->a, buffers_, verify, aheadA_),
            read(piece, piece.pair->b, buffers_ + kPieceBytes, verify, aheadB_), piece.first, piece.count};
  }

 private:
  static kernels::Operand read(const Piece& piece, const Side& side, std::byte* buffer, bool verify, ReadAhead& ahead) {
    const size_t bytes = elementBytes(side.dtype);
    return {side.dtype, side.values->read(piece.first * bytes, {buffer, piece.count * bytes}, verify, ahead)};
  }

  std::byte* buffers_;
  size_t thread_;
  ReadAhead aheadA_, aheadB_;
};

// Calls `work` with each piece and a reader, on as many threads as pay.
template <class Work>
void forEachPiece(std::span<Piece> pieces, const Work& work) {
  uint64_t bytes = 0;
  bool concurrent = true;
  for (const Piece& piece : pieces) {
    const Pair& pair = *piece.pair;
    concurrent = concurrent && pair.a.values->concurrent() && pair.b.values->concurrent();
    bytes += piece.count * (elementBytes(pair.a.dtype) + elementBytes(pair.b.dtype));
  }
  std::atomic<size_t> threads{0};  // numbers the readers, and publishes nothing
  share(pieces.size(), concurrent ? threadsFor(bytes) : 1, [&](std::span<std::byte> buffer) {
    return [&, reader = PieceReader(buffer.data(), threads++)](size_t job) mutable { work(pieces[job], reader); };
  });
}

}  // namespace tensordump::parallel
