#include "os/file.h"

#include <cerrno>

#include "os/pulse.h"

namespace tensordump {
namespace {

bool isUnsupported(int result) {
  return result == -EINVAL || result == -ENOSYS || result == -EOPNOTSUPP || result == -ENOLCK;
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

std::optional<File> File::find(Os& os, const std::string& path) {
  try {
    return File(os, path, OpenMode::Existing);
  } catch (const std::system_error& error) {
    if (error.code().value() != ENOENT) throw;
    return std::nullopt;
  }
}

void File::preferDirect() {
  direct_ = os_->setDirect(fd_, true) == 0;
  Pulse::beat();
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

void File::allocate(uint64_t bytes) { checked(os_->allocate(fd_, bytes), "reserve space for", path_); }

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

Volume File::volume() {
  Volume volume;
  checked(os_->inspect(fd_, volume), "inspect", path_);
  return volume;
}

void File::close() {
  if (fd_ >= 0) checked(os_->close(std::exchange(fd_, -1)), "close", path_);
}

}  // namespace tensordump
