// A bounded map that forgets what was used least recently. Any thread may call it.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <mutex>

namespace tensormill {

template <typename Key, typename Value>
class LruCache {
 public:
  explicit LruCache(size_t capacity) : capacity_(capacity) {}

  // `make` runs under no lock, so two threads that miss together may both call it.
  template <typename Make>
  std::shared_ptr<const Value> get(const Key& key, Make make) {
    std::unique_lock lock(mutex_);
    if (const auto found = entries_.find(key); found != entries_.end()) {
      found->second.last_use = ++clock_;
      return found->second.value;
    }
    lock.unlock();
    std::shared_ptr<const Value> value = make();
    lock.lock();
    if (entries_.size() >= capacity_) {  // A scan is cheap beside making a value.
      entries_.erase(std::ranges::min_element(entries_, {}, [](const auto& entry) { return entry.second.last_use; }));
    }
    entries_[key] = {value, ++clock_};
    return value;
  }

  void clear() {
    const std::lock_guard lock(mutex_);
    entries_.clear();
  }

 private:
  struct Entry {
    std::shared_ptr<const Value> value;
    uint64_t last_use = 0;
  };

  std::mutex mutex_;
  absl::flat_hash_map<Key, Entry> entries_;
  size_t capacity_;
  uint64_t clock_ = 0;
};

}  // namespace tensormill
