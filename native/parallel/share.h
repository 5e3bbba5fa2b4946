#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <system_error>
#include <thread>

namespace tensordump::parallel {

// What a thread reads into, which fits a core's cache.
inline constexpr size_t kBufferBytes = 256 * 1024;
inline constexpr size_t kMostThreads = 8;

// How many threads pay for reading so many bytes. Less than a buffer is done before a new thread has started.
inline size_t threadsFor(uint64_t bytes) {
  static const size_t kCores = std::clamp<size_t>(std::thread::hardware_concurrency(), 1, kMostThreads);
  return std::clamp<uint64_t>(bytes / kBufferBytes, 1, kCores);
}

inline std::span<std::byte> bufferOf(size_t thread) {
  // Kept between calls, since fresh pages would cost more than a small job does.
  thread_local const std::unique_ptr<std::byte[]> buffers(new std::byte[kMostThreads * kBufferBytes]);
  return {buffers.get() + thread * kBufferBytes, kBufferBytes};
}

// Does the jobs from 0 to `count` on this thread and others, and joins them. `makeWorker` is given a thread's buffer
// and returns the function that does a job on that thread. Only a lone thread may throw.
template <class MakeWorker>
void share(size_t count, size_t threads, const MakeWorker& makeWorker) {
  std::atomic<size_t> next{0};  // hands each job to one thread; joining publishes the results
  const auto work = [&](std::span<std::byte> buffer) {
    auto doJob = makeWorker(buffer);
    for (size_t job = next++; job < count; job = next++) doJob(job);
  };
  std::thread others[kMostThreads];
  try {
    for (size_t i = 1; i < threads; i++) others[i] = std::thread(work, bufferOf(i));
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch)
    // The threads that did start take the work of those that could not.
  }
  work(bufferOf(0));
  for (std::thread& thread : others) {
    if (thread.joinable()) thread.join();
  }
}

}  // namespace tensordump::parallel
