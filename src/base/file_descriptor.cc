#include "base/file_descriptor.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <chrono>
#include <system_error>
#include <utility>

#include "base/counters.h"

namespace tensormill {
namespace {

Code code_of(int error_number) {
  switch (error_number) {
    case ENOENT: return Code::kNotFound;
    case EEXIST: return Code::kAlreadyExists;
    case EACCES:
    case EPERM:
    case EROFS: return Code::kPermissionDenied;
    case EDQUOT:
    case EFBIG:
    case EMFILE:
    case ENFILE:
    case ENOMEM:
    case ENOSPC: return Code::kResourceExhausted;
    case EISDIR:
    case ENOTDIR:
    case ENOTEMPTY: return Code::kFailedPrecondition;
    case EINVAL:
    case ENAMETOOLONG: return Code::kInvalidArgument;
    default: return Code::kUnknown;
  }
}

template <typename Call>
auto uninterrupted(Call call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

}  // namespace

Error file_error(std::string_view verb, const std::string& path, int error_number) {
  return {code_of(error_number),
          fmt::format("Cannot {} {}: {}", verb, path, std::generic_category().message(error_number))};
}

const char* c_path(const std::string& path) {
  // The kernel would stop at a zero byte, and so act on another file.
  if (path.find('\0') != std::string::npos) throw invalid_argument("The path {}... holds a zero byte", path.c_str());
  constexpr std::string_view kScheme = "file://";
  return path.c_str() + (path.starts_with(kScheme) ? kScheme.size() : 0);
}

FileDescriptor::FileDescriptor(const std::string& path, int flags, mode_t mode)
    : path_(path), number_(uninterrupted([&] { return open(c_path(path), flags | O_CLOEXEC, mode); })) {
  if (number_ < 0) throw file_error((flags & O_CREAT) != 0 ? "create" : "open", path);
}

FileDescriptor::FileDescriptor(FileDescriptor&& other) noexcept
    : path_(std::move(other.path_)), number_(std::exchange(other.number_, -1)) {}

FileDescriptor& FileDescriptor::operator=(FileDescriptor&& other) noexcept {
  std::swap(path_, other.path_);
  std::swap(number_, other.number_);
  return *this;
}

FileDescriptor::~FileDescriptor() {
  if (number_ >= 0) close(number_);
}

bool FileDescriptor::is_in_place() const {
  const struct stat held = status();
  struct stat named{};
  return stat(c_path(path_), &named) == 0 && named.st_dev == held.st_dev && named.st_ino == held.st_ino;
}

struct stat FileDescriptor::status() const {
  struct stat status{};
  if (fstat(number_, &status) != 0) throw file_error("inspect", path_);
  return status;
}

size_t FileDescriptor::read_up_to(uint64_t offset, std::span<char> into) const {
  size_t done = 0;
  while (done < into.size()) {
    const ssize_t count = uninterrupted(
        [&] { return pread(number_, into.data() + done, into.size() - done, static_cast<off_t>(offset + done)); });
    if (count < 0) throw file_error("read", path_);
    if (count == 0) break;
    done += count;
  }
  return done;
}

void FileDescriptor::write(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = uninterrupted([&] { return ::write(number_, bytes.data(), bytes.size()); });
    if (count < 0) throw file_error("write", path_);
    bytes.remove_prefix(count);
  }
}

void FileDescriptor::sync() const {
  const auto start = std::chrono::steady_clock::now();
  // EINVAL is the answer of a file system that has nothing to sync.
  if (uninterrupted([&] { return fsync(number_); }) != 0 && errno != EINVAL) throw file_error("sync", path_);
  counters().sync_nanoseconds += std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count();
}

bool FileDescriptor::lock(int operation) const {
  return uninterrupted([&] { return flock(number_, operation); }) == 0;
}

}  // namespace tensormill
