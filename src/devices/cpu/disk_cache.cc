// An entry is the file DIRECTORY/SHARD/HASH, which holds a checksum, the key's length, the key and the value. Each
// shard has an equal part of the capacity, so an insertion lists only a few files.
#include "devices/cpu/disk_cache.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <llvm/Support/xxhash.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <tuple>
#include <vector>

namespace tensormill::cpu {
namespace {

namespace fs = std::filesystem;

constexpr int kShards = 64;
constexpr mode_t kPrivateDirectory = 0700;

class File {
 public:
  explicit File(int descriptor) : descriptor_(descriptor) {}
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File() {
    if (descriptor_ >= 0) close(descriptor_);
  }
  operator int() const { return descriptor_; }  // NOLINT(google-explicit-constructor)

 private:
  int descriptor_;
};

uint64_t hash_of(std::string_view bytes) {
  return llvm::xxh3_64bits({reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()});
}

std::string encode(std::string_view key, std::string_view value) {
  const std::string entry = fmt::format("{:016x}{}{}", key.size(), key, value);
  return fmt::format("{:016x}{}", hash_of(entry), entry);
}

bool is_private(const struct stat& status) {
  return status.st_uid == geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

bool make_private_directory(const fs::path& path) {
  fs::path prefix;
  for (const fs::path& part : path) mkdir((prefix /= part).c_str(), kPrivateDirectory);
  struct stat status;
  return stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode) && is_private(status);
}

// This also clears away, in time, the temporary files of writers that were killed.
void trim(const fs::path& shard, int64_t capacity) {
  std::vector<std::tuple<time_t, int64_t, int64_t, fs::path>> files;
  std::error_code error;
  for (fs::directory_iterator file(shard, error), end; !error && file != end; file.increment(error)) {
    if (struct stat status; lstat(file->path().c_str(), &status) == 0) {
      files.emplace_back(status.st_mtim.tv_sec, status.st_mtim.tv_nsec, status.st_size, file->path());
    }
  }
  std::ranges::sort(files, std::greater());
  for (const auto& [seconds, nanoseconds, bytes, path] : files) {
    capacity -= bytes;
    if (capacity < 0) unlink(path.c_str());
  }
}

}  // namespace

DiskCache::DiskCache(std::string directory, int64_t capacity_bytes)
    : directory_(std::move(directory)), capacity_(capacity_bytes) {
  if (!make_private_directory(directory_)) directory_.clear();
}

std::string DiskCache::path_of(std::string_view key) const {
  const uint64_t hash = hash_of(key);
  return fmt::format("{}/{:02x}/{:016x}", directory_, hash % kShards, hash);
}

std::optional<std::string> DiskCache::find(std::string_view key) const {
  if (directory_.empty()) return std::nullopt;
  const File file(open(path_of(key).c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
  struct stat status;
  if (fstat(file, &status) != 0 || !is_private(status) || status.st_size > capacity_) return std::nullopt;

  std::string contents(status.st_size, '\0');
  const size_t value_begin = encode(key, "").size();
  if (contents.size() < value_begin || read(file, contents.data(), contents.size()) != status.st_size) {
    return std::nullopt;
  }
  std::string value = contents.substr(value_begin);
  if (contents != encode(key, value)) return std::nullopt;
  futimens(file, nullptr);  // Marks it as used.
  return value;
}

void DiskCache::insert(std::string_view key, std::string_view value) const {
  const std::string contents = encode(key, value);
  if (directory_.empty() || std::ssize(contents) > capacity_ / kShards) return;
  const fs::path path = path_of(key);
  mkdir(path.parent_path().c_str(), kPrivateDirectory);

  // There is no fsync: the checksum catches what a crash leaves behind.
  std::string temporary = path.string() + ".XXXXXX";
  const File file(mkostemp(temporary.data(), O_CLOEXEC));
  if (file < 0) return;
  if (write(file, contents.data(), contents.size()) != std::ssize(contents) ||
      rename(temporary.c_str(), path.c_str()) != 0) {
    unlink(temporary.c_str());
  }
  trim(path.parent_path(), capacity_ / kShards);
}

std::string kernel_cache_directory() {
  const auto under = [](const char* root, const char* rest) { return (fs::path(root) / rest).string(); };
  if (const char* chosen = std::getenv("TENSORMILL_CACHE_DIR")) return *chosen == '\0' ? "" : under(chosen, "kernels");
  // The XDG specification ignores relative paths.
  if (const char* xdg = std::getenv("XDG_CACHE_HOME"); xdg != nullptr && *xdg == '/') {
    return under(xdg, "tensormill/kernels");
  }
  const char* home = std::getenv("HOME");
  if (home == nullptr || *home != '/') return "";
  // Under sudo, a private ~/.cache made by root would lock its user out.
  if (struct stat status; stat(home, &status) != 0 || status.st_uid != geteuid()) return "";
  return under(home, ".cache/tensormill/kernels");
}

}  // namespace tensormill::cpu
