// A private, bounded map from bytes to bytes, which processes share through a directory.
//
// It holds code that will be run, so it believes only whole, undamaged files that nobody but this user could have
// written. Every failure is a miss. Any number of threads and processes may use one directory at once.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tensormill::cpu {

class DiskCache {
 public:
  static constexpr int64_t kDefaultCapacity = 64 << 20;

  // Creates the directory if need be. If that is empty, impossible or not private, the cache holds nothing.
  explicit DiskCache(std::string directory, int64_t capacity_bytes = kDefaultCapacity);

  std::optional<std::string> find(std::string_view key) const;

  // Evicts the entries that were least recently used.
  void insert(std::string_view key, std::string_view value) const;

 private:
  std::string path_of(std::string_view key) const;

  std::string directory_;
  int64_t capacity_;
};

// "kernels" under TENSORMILL_CACHE_DIR, which defaults to "tensormill" in the user's XDG cache. Empty if that variable
// is set but empty, or if the user has no home of their own.
std::string kernel_cache_directory();

}  // namespace tensormill::cpu
