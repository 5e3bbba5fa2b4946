#include "os/os.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>

#ifdef __APPLE__
#include <sys/mount.h>
#else
#include <sys/vfs.h>
#endif

namespace tensordump {
namespace {

template <typename Call>
auto attempt(Call call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result < 0 ? -errno : result;
}

int openFlags(OpenMode mode) {
  switch (mode) {
    case OpenMode::Update:
      return O_RDWR | O_NOFOLLOW;
    case OpenMode::Create:
      return O_RDWR | O_CREAT;
    case OpenMode::CreateNew:
      return O_RDWR | O_CREAT | O_EXCL;
    case OpenMode::Folder:
      return O_RDONLY | O_DIRECTORY;
    default:
      return O_RDONLY;
  }
}

}  // namespace

#ifdef __APPLE__

static bool isMappable(const struct statfs& volume) { return (volume.f_flags & MNT_LOCAL) != 0; }

static bool showsLocks(const struct statfs& volume) { return isMappable(volume); }

static uint64_t blockBytes(const struct statfs& volume) { return volume.f_bsize; }

static timespec modified(const struct stat& status) { return status.st_mtimespec; }

int Os::setDirect(int fd, bool direct) {
  return attempt([&] { return fcntl(fd, F_NOCACHE, direct ? 1 : 0); });
}

int Os::allocate(int fd, uint64_t offset, uint64_t bytes) {
  fstore_t store{F_ALLOCATEALL, F_PEOFPOSMODE, 0, static_cast<off_t>(bytes), 0};
  const int result = attempt([&] { return fcntl(fd, F_PREALLOCATE, &store); });
  return result < 0 ? result : truncate(fd, offset + bytes);
}

int Os::sync(int fd) {
  return fcntl(fd, F_FULLFSYNC) == 0 ? 0 : attempt([&] { return fsync(fd); });
}

int Os::prefault(std::span<std::byte>) { return -EINVAL; }

#else

static bool isMappable(const struct statfs& volume) {
  constexpr std::array<uint32_t, 11> kRemote = {
      0x6969,      // NFS
      0x65735546,  // FUSE and virtiofs
      0x517b,      // SMB
      0xff534d42,  // CIFS
      0xfe534d42,  // SMB2
      0x01021997,  // 9P
      0x00c36400,  // Ceph
      0x0bd00bd0,  // Lustre
      0x47504653,  // GPFS
      0x19830326,  // BeeGFS
      0x5346414f,  // AFS
  };
  return std::ranges::find(kRemote, static_cast<uint32_t>(volume.f_type)) == kRemote.end();
}

// Only those that are known to. A folder that a virtual machine shares with its host can be mapped, but may hide a
// lock.
static bool showsLocks(const struct statfs& volume) {
  constexpr std::array<uint32_t, 8> kLocal = {
      0xef53,      // ext2, ext3 and ext4
      0x58465342,  // XFS
      0x9123683e,  // Btrfs
      0x2fc12fc1,  // ZFS
      0xf2f52010,  // F2FS
      0xca451a4e,  // bcachefs
      0x01021994,  // tmpfs
      0x794c7630,  // overlayfs
  };
  return std::ranges::find(kLocal, static_cast<uint32_t>(volume.f_type)) != kLocal.end();
}

// The unit of the counts of blocks. `f_bsize` is only the best size for a transfer, and may be far larger.
static uint64_t blockBytes(const struct statfs& volume) {
  return static_cast<uint64_t>(volume.f_frsize > 0 ? volume.f_frsize : volume.f_bsize);
}

static timespec modified(const struct stat& status) { return status.st_mtim; }

int Os::setDirect(int fd, bool direct) {
  return attempt([&] { return fcntl(fd, F_SETFL, direct ? O_DIRECT : 0); });
}

int Os::allocate(int fd, uint64_t offset, uint64_t bytes) {
  return attempt([&] { return fallocate(fd, 0, static_cast<off_t>(offset), static_cast<off_t>(bytes)); });
}

int Os::sync(int fd) {
  return attempt([&] { return fdatasync(fd); });
}

int Os::prefault(std::span<std::byte> pages) {
  constexpr int kPopulateWrite = 23;  // MADV_POPULATE_WRITE of Linux 5.14, which older headers lack
  return attempt([&] { return madvise(pages.data(), pages.size(), kPopulateWrite); });
}

#endif

int Os::open(const std::string& path, OpenMode mode) {
  return attempt([&] { return ::open(path.c_str(), openFlags(mode) | O_CLOEXEC, 0600); });
}

int Os::close(int fd) { return ::close(fd) == 0 || errno == EINTR ? 0 : -errno; }

int64_t Os::read(int fd, std::span<std::byte> bytes, uint64_t offset) {
  return attempt([&] { return pread(fd, bytes.data(), bytes.size(), static_cast<off_t>(offset)); });
}

int64_t Os::write(int fd, std::span<const std::byte> bytes, uint64_t offset) {
  return attempt([&] { return pwrite(fd, bytes.data(), bytes.size(), static_cast<off_t>(offset)); });
}

int Os::truncate(int fd, uint64_t bytes) {
  return attempt([&] { return ftruncate(fd, static_cast<off_t>(bytes)); });
}

int Os::lock(int fd, LockMode mode) {
  const int operation = (mode == LockMode::Probe ? LOCK_SH : LOCK_EX) | (mode == LockMode::Wait ? 0 : LOCK_NB);
  return attempt([&] { return flock(fd, operation); });
}

int Os::inspect(int fd, Volume& volume) {
  struct statfs system{};
  struct stat file{};
  if (fstat(fd, &file) < 0 || fstatfs(fd, &system) < 0) return -errno;
  const auto block = blockBytes(system);
  volume = {.totalBytes = system.f_blocks * block,
            .freeBytes = system.f_bavail * block,
            .mappable = isMappable(system),
            .linked = file.st_nlink > 0,
            .fileBytes = static_cast<uint64_t>(file.st_size),
            .isOwn = file.st_uid == geteuid() && (file.st_mode & S_IWUSR) != 0,
            .showsLocks = showsLocks(system)};
  return 0;
}

int Os::makeFolder(const std::string& path, bool ownerOnly) {
  return attempt([&] { return mkdir(path.c_str(), ownerOnly ? 0700 : 0777); });
}

int Os::list(const std::string& path, std::vector<FolderEntry>& entries) {
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir(path.c_str()), closedir);
  if (!folder) return -errno;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread has this stream
  while (const dirent* entry = readdir(folder.get())) {
    struct stat status{};
    if (entry->d_name[0] == '.' || fstatat(dirfd(folder.get()), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0) {
      continue;
    }
    const timespec time = modified(status);
    entries.push_back({entry->d_name, S_ISDIR(status.st_mode), static_cast<uint64_t>(status.st_size),
                       time.tv_sec * 1'000'000'000 + time.tv_nsec});
  }
  return 0;
}

int Os::rename(const std::string& from, const std::string& to) {
  return attempt([&] { return ::rename(from.c_str(), to.c_str()); });
}

int Os::remove(const std::string& path) {
  return attempt([&] { return unlink(path.c_str()); });
}

int Os::removeFolder(const std::string& path) {
  return attempt([&] { return rmdir(path.c_str()); });
}

int Os::map(int fd, size_t bytes, std::byte*& address) {
  void* mapped = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, fd < 0 ? MAP_PRIVATE | MAP_ANON : MAP_SHARED, fd, 0);
  if (mapped == MAP_FAILED) return -errno;
#ifdef __linux__
  // Huge pages, where the file system has them, are faulted in seven times faster. A file's size bounds them.
  // Nothing bounds those of plain memory, so its start has none: most collectors never get further.
  madvise(mapped, bytes, MADV_HUGEPAGE);
  if (fd < 0) madvise(mapped, std::min(bytes, kHugePageBytes), MADV_NOHUGEPAGE);
  madvise(mapped, bytes, MADV_DONTFORK);
#endif
  address = static_cast<std::byte*>(mapped);
  return 0;
}

int Os::unmap(std::span<std::byte> mapping) {
  return attempt([&] { return munmap(mapping.data(), mapping.size()); });
}

void Os::print(std::string_view text) {
  constexpr int kPatienceMs = 100;
  pollfd error{STDERR_FILENO, POLLOUT, 0};
  if (poll(&error, 1, kPatienceMs) > 0) attempt([&] { return ::write(STDERR_FILENO, text.data(), text.size()); });
}

}  // namespace tensordump
