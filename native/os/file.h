#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <system_error>
#include <utility>

#include "os/os.h"

namespace tensordump {

// Passes on the result of a call on Os, or throws std::system_error: "cannot <action> <path>: <reason>".
int64_t checked(int64_t result, const char* action, const std::string& path);

// Makes a folder that is its owner's alone, and ordinary ones above it as needed.
void makePrivateFolder(Os& os, const std::string& path);

class Mapping {
 public:
  Mapping() = default;
  // With fd -1, zeroed plain memory.
  Mapping(Os& os, int fd, size_t bytes, const std::string& path);
  Mapping(Mapping&& other) noexcept : os_(other.os_), bytes_(std::exchange(other.bytes_, {})) {}
  Mapping& operator=(Mapping&& other) noexcept {
    std::swap(os_, other.os_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Mapping();

  std::span<std::byte> bytes() const { return bytes_; }

 private:
  Os* os_ = nullptr;
  std::span<std::byte> bytes_;
};

// An open file, whose methods throw as `checked` does.
class File {
 public:
  File() = default;
  File(Os& os, std::string path, OpenMode mode);
  File(File&& other) noexcept { *this = std::move(other); }
  File& operator=(File&& other) noexcept;
  ~File();

  // Nothing if there is no such file.
  static std::optional<File> find(Os& os, const std::string& path, OpenMode mode = OpenMode::Existing);

  explicit operator bool() const { return fd_ >= 0; }
  const std::string& path() const { return path_; }

  // Asks for writes that bypass the page cache. They fall back to plain ones if the file system refuses.
  void preferDirect();
  // Throws if the file ends first.
  void read(std::span<std::byte> bytes, uint64_t offset);
  void write(std::span<const std::byte> bytes, uint64_t offset);
  // Gives the file zeros between two offsets, with real blocks behind them.
  void extend(uint64_t from, uint64_t to);
  void truncate(uint64_t bytes);
  void sync();
  // Holds the file's lock until it is closed. Does nothing on a file system without locks.
  void lock();
  bool lockedByAnother();
  // False if another holds the lock, and also if there is no telling.
  bool tryLock(LockMode mode);
  Volume volume();
  Mapping map(size_t bytes) { return {*os_, fd_, bytes, path_}; }
  // Unlike the destructor, reports the error that a network file system may keep until now.
  void close();

 private:
  Os* os_ = nullptr;
  int fd_ = -1;
  bool direct_ = false;
  std::string path_;
};

}  // namespace tensordump
