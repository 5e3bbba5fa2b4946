#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tensordump {

inline constexpr size_t kHugePageBytes = size_t{2} << 20;

// Existing is for reading. Update is for writing too, and never follows a link.
enum class OpenMode { Existing, Update, Create, CreateNew, Folder };
enum class LockMode { Wait, Try, Probe };

struct Volume {
  uint64_t totalBytes = 0;
  uint64_t freeBytes = 0;
  bool mappable = true;    // false where touching a mapped file may raise SIGBUS or wait on a network
  bool linked = true;      // false once the file that was asked about has been deleted
  uint64_t fileBytes = 0;  // the size of that file
  bool isOwn = true;       // that file is this user's, and not marked read-only
  bool showsLocks = true;  // false where the file system may be shared with a machine that has its own locks
};

struct FolderEntry {
  std::string name;
  bool isFolder = false;
  uint64_t bytes = 0;
  int64_t modifiedNs = 0;
};

// Every call that the collector makes on the operating system, and the one seam that tests replace.
// A negative result is -errno. Any call may block, for any time.
class Os {
 public:
  virtual ~Os() = default;

  // Descriptors are close-on-exec, and new files are their owner's alone.
  virtual int open(const std::string& path, OpenMode mode);
  virtual int close(int fd);
  virtual int64_t read(int fd, std::span<std::byte> bytes, uint64_t offset);
  virtual int64_t write(int fd, std::span<const std::byte> bytes, uint64_t offset);
  virtual int setDirect(int fd, bool direct);
  virtual int allocate(int fd, uint64_t offset, uint64_t bytes);
  virtual int truncate(int fd, uint64_t bytes);
  virtual int sync(int fd);
  // Wait and Try take the file's lock until it is closed. Try and Probe give -EWOULDBLOCK if another holds it.
  virtual int lock(int fd, LockMode mode);
  virtual int inspect(int fd, Volume& volume);

  virtual int makeFolder(const std::string& path, bool ownerOnly);
  virtual int list(const std::string& path, std::vector<FolderEntry>& entries);
  virtual int rename(const std::string& from, const std::string& to);
  virtual int remove(const std::string& path);
  virtual int removeFolder(const std::string& path);

  // Maps a file for sharing or, with fd -1, plain memory.
  virtual int map(int fd, size_t bytes, std::byte*& address);
  virtual int unmap(std::span<std::byte> mapping);
  // Makes pages writable, so that a store to them takes no fault. Changes no byte.
  virtual int prefault(std::span<std::byte> pages);

  // Writes to standard error, unless that is full and stays so.
  virtual void print(std::string_view text);
};

}  // namespace tensordump
