#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>

#include "os/os.h"

namespace tensordump::testing {

// The real system, except where `before` says otherwise.
class FaultyOs : public Os {
 public:
  // Gets the name of each call. It may block, and a result other than 0 is the call's.
  std::function<int(std::string_view call)> before = [](std::string_view) { return 0; };
  std::function<void(Volume&)> adjustVolume = [](Volume&) {};
  std::function<size_t(size_t bytes)> beforeWriting = [](size_t bytes) { return bytes; };

  std::atomic<int> descriptors{0};
  std::atomic<int> mappings{0};

  std::vector<std::string> printed() {
    const std::lock_guard lock(mutex_);
    return printed_;
  }

  void awaitPrinted(size_t count) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return printed_.size() >= count; });
  }

  // For `before`: does not return until `release`.
  int hang() {
    std::unique_lock lock(mutex_);
    hung_ = true;
    changed_.notify_all();
    changed_.wait(lock, [&] { return released_; });
    return 0;
  }

  void awaitHang() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return hung_; });
  }

  void release() {
    const std::lock_guard lock(mutex_);
    released_ = true;
    changed_.notify_all();
  }

  int open(const std::string& path, OpenMode mode) override {
    return unless("open", [&] { return counted(descriptors, Os::open(path, mode)); });
  }
  // A close or an unmap that reports an error has still let go.
  int close(int fd) override {
    const int fault = before("close");
    descriptors--;
    return std::min(fault, Os::close(fd));
  }
  int unmap(std::span<std::byte> mapping) override {
    const int fault = before("unmap");
    mappings--;
    return std::min(fault, Os::unmap(mapping));
  }
  int64_t read(int fd, std::span<std::byte> bytes, uint64_t offset) override {
    return unless("read", [&] { return Os::read(fd, bytes, offset); });
  }
  int64_t write(int fd, std::span<const std::byte> bytes, uint64_t offset) override {
    return unless("write", [&] { return Os::write(fd, bytes.first(beforeWriting(bytes.size())), offset); });
  }
  int setDirect(int fd, bool direct) override {
    return unless("setDirect", [&] { return Os::setDirect(fd, direct); });
  }
  int allocate(int fd, uint64_t offset, uint64_t bytes) override {
    return unless("allocate", [&] { return Os::allocate(fd, offset, bytes); });
  }
  int truncate(int fd, uint64_t bytes) override {
    return unless("truncate", [&] { return Os::truncate(fd, bytes); });
  }
  // Nothing here loses power, and a real sync would make the sweeps slow.
  int sync(int) override { return before("sync"); }
  int lock(int fd, LockMode mode) override {
    return unless("lock", [&] { return Os::lock(fd, mode); });
  }
  int inspect(int fd, Volume& volume) override {
    const int result = unless("inspect", [&] { return Os::inspect(fd, volume); });
    adjustVolume(volume);
    return result;
  }
  int makeFolder(const std::string& path, bool ownerOnly) override {
    return unless("makeFolder", [&] { return Os::makeFolder(path, ownerOnly); });
  }
  int list(const std::string& path, std::vector<FolderEntry>& entries) override {
    return unless("list", [&] { return Os::list(path, entries); });
  }
  int rename(const std::string& from, const std::string& to) override {
    return unless("rename", [&] { return Os::rename(from, to); });
  }
  int remove(const std::string& path) override {
    return unless("remove", [&] { return Os::remove(path); });
  }
  int removeFolder(const std::string& path) override {
    return unless("removeFolder", [&] { return Os::removeFolder(path); });
  }
  int map(int fd, size_t bytes, std::byte*& address) override {
    return unless("map", [&] { return counted(mappings, Os::map(fd, bytes, address)); });
  }
  int prefault(std::span<std::byte> pages) override {
    return unless("prefault", [&] { return Os::prefault(pages); });
  }
  void print(std::string_view text) override {
    const std::lock_guard lock(mutex_);
    printed_.emplace_back(text);
    changed_.notify_all();
  }

 private:
  template <typename Call>
  std::invoke_result_t<Call> unless(std::string_view name, Call call) {
    const int fault = before(name);
    return fault != 0 ? fault : call();
  }

  static int counted(std::atomic<int>& count, int result) {
    if (result >= 0) count++;
    return result;
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  // Guarded by mutex_.
  std::vector<std::string> printed_;
  bool hung_ = false;
  bool released_ = false;
};

}  // namespace tensordump::testing
