#include "os/file.h"

#include <algorithm>
#include <array>
#include <cerrno>

#include "os/pulse.h"

namespace tensordump {
namespace {

bool isUnsupported(int result) {
  return result == -EINVAL || result == -ENOSYS || result == -EOPNOTSUPP ||
         (ENOTSUP != EOPNOTSUPP && result == -ENOTSUP) || result == -ENOLCK;
}

void makeFolders(Os& os, const std::string& path, bool ownerOnly) {
  int result = os.makeFolder(path, ownerOnly);
  const size_t slash = path.rfind('/');
  if (result == -ENOENT && slash != std::string::npos && slash > 0) {
    makeFolders(os, path.substr(0, slash), false);
    result = os.makeFolder(path, ownerOnly);
  }
  checked(result == -EEXIST ? 0 : result, "make the folder", path);
}

}  // namespace

int64_t checked(int64_t result, const char* action, const std::string& path) {
  Pulse::beat();
  if (result >= 0) return result;
  throw std::system_error(static_cast<int>(-result), std::generic_category(),
                          std::string("cannot ") + action + " " + path);
}

void makePrivateFolder(Os& os, const std::string& path) { makeFolders(os, path, true); }

Mapping::Mapping(Os& os, int fd, size_t bytes, const std::string& path) : os_(&os) {
  std::byte* address = nullptr;
  checked(os.map(fd, bytes, address), "map", path);
  bytes_ = {address, bytes};
}

Mapping::~Mapping() {
  if (!bytes_.empty()) os_->unmap(bytes_);
  Pulse::beat();
}

File::File(Os& os, std::string path, OpenMode mode)
    : os_(&os), fd_(static_cast<int>(checked(os.open(path, mode), "open", path))), path_(std::move(path)) {}

File& File::operator=(File&& other) noexcept {
  std::swap(os_, other.os_);
  std::swap(fd_, other.fd_);
  std::swap(direct_, other.direct_);
  std::swap(path_, other.path_);
  return *this;
}

File::~File() {
  if (fd_ >= 0) os_->close(fd_);
  Pulse::beat();
}

std::optional<File> File::find(Os& os, const std::string& path, OpenMode mode) {
  const int result = os.open(path, mode);
  checked(result == -ENOENT ? 0 : result, "open", path);
  if (result < 0) return std::nullopt;
  File file;
  file.os_ = &os;
  file.fd_ = result;
  file.path_ = path;
  return file;
}

void File::preferDirect() {
  direct_ = os_->setDirect(fd_, true) == 0;
  Pulse::beat();
}

void File::read(std::span<std::byte> bytes, uint64_t offset) {
  while (!bytes.empty()) {
    const int64_t result = os_->read(fd_, bytes.first(std::min(bytes.size(), kHugePageBytes)), offset);
    const auto done = static_cast<size_t>(checked(result == 0 ? -EIO : result, "read", path_));
    bytes = bytes.subspan(done);
    offset += done;
  }
}

void File::write(std::span<const std::byte> bytes, uint64_t offset) {
  while (!bytes.empty()) {
    const int64_t result = os_->write(fd_, bytes, offset);
    if (direct_ && (result == -EINVAL || result == -EFAULT)) {
      direct_ = false;
      checked(os_->setDirect(fd_, false), "write", path_);
      continue;
    }
    const auto written = static_cast<size_t>(checked(result == 0 ? -ENOSPC : result, "write", path_));
    bytes = bytes.subspan(written);
    offset += written;
  }
}

void File::extend(uint64_t from, uint64_t to) {
  const int result = os_->allocate(fd_, from, to - from);
  checked(isUnsupported(result) ? 0 : result, "reserve space for", path_);
  // Writing zeros gets the blocks where nothing can reserve them. Short of a huge page, it also makes the pages of a
  // mapping several times faster than their faults would.
  if (result == 0 && to - from >= kHugePageBytes) return;
  // Never written to, so it takes no memory. A constant would take room in the binary.
  static std::array<std::byte, size_t{256} << 10> zeros;
  for (; from < to; from += zeros.size()) {
    write(std::span(zeros).first(std::min<uint64_t>(zeros.size(), to - from)), from);
  }
}

void File::truncate(uint64_t bytes) { checked(os_->truncate(fd_, bytes), "truncate", path_); }

void File::sync() {
  const int result = os_->sync(fd_);
  checked(isUnsupported(result) ? 0 : result, "sync", path_);
}

void File::lock() {
  const int result = os_->lock(fd_, LockMode::Wait);
  checked(isUnsupported(result) ? 0 : result, "lock", path_);
}

bool File::lockedByAnother() { return os_->lock(fd_, LockMode::Probe) == -EWOULDBLOCK; }

bool File::tryLock(LockMode mode) { return os_->lock(fd_, mode) == 0; }

Volume File::volume() {
  Volume volume;
  checked(os_->inspect(fd_, volume), "inspect", path_);
  return volume;
}

void File::close() {
  if (fd_ >= 0) checked(os_->close(std::exchange(fd_, -1)), "close", path_);
}

}  // namespace tensordump
