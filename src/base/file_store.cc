#include "base/file_store.h"

#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <map>
#include <mutex>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/file_confinement.h"
#include "base/file_system.h"

namespace tensormill {
namespace {

constexpr uint64_t kFirstFetchBytes = uint64_t{1} << 20;
constexpr uint64_t kLargestFetchBytes = uint64_t{16} << 20;
constexpr std::chrono::hours kDraftLifetime{24};

// Each fetch has a high price, so they double for as long as the file is read in order.
class FetchingReader final : public FileStore::Reader {
 public:
  FetchingReader(FileStore& store, std::string path)
      : store_(store), path_(std::move(path)), opened_(store_.status(path_)), size_(opened_.size) {
    if (opened_.kind == FileStatus::Kind::kDirectory) throw file_error("read", path_, EISDIR);
    if (size_ == 0 || size_ > kFirstFetchBytes / 2) return;
    // One fetch gives one version, so a small file can be read however often it is replaced.
    block_ = store_.fetch(path_, 0, kFirstFetchBytes);
    if (block_.size() == kFirstFetchBytes) throw changed();
    size_ = block_.size();
  }

  uint64_t size() override { return size_; }

  size_t read_up_to(uint64_t offset, std::span<char> into) override {
    const std::scoped_lock lock(mutex_);
    size_t done = 0;
    while (done < into.size() && offset + done < size_) {
      const uint64_t position = offset + done;
      if (position < block_offset_ || position - block_offset_ >= block_.size()) fetch(position);
      done += block_.copy(into.data() + done, into.size() - done, position - block_offset_);
    }
    return done;
  }

  bool is_in_place() override {
    try {
      return store_.status(path_) == opened_;
    } catch (const Error& error) {
      if (error.code() != Code::kNotFound) throw;
      return false;
    }
  }

 private:
  Error changed() const { return {Code::kAborted, fmt::format("{} was replaced or removed while it was read", path_)}; }

  void fetch(uint64_t position) {
    const uint64_t ahead = position == block_offset_ + block_.size() ? 2 * block_.size() : 0;
    const uint64_t count = std::min(std::clamp(ahead, kFirstFetchBytes, kLargestFetchBytes), size_ - position);
    std::string block;
    try {
      block = store_.fetch(path_, position, count);
    } catch (const Error& error) {
      if (error.code() == Code::kCancelled || is_in_place()) throw;
      throw changed();
    }
    if (!is_in_place()) throw changed();
    if (block.size() != count) {
      throw data_loss("{} gave {} bytes at offset {}, where {} were asked for", path_, block.size(), position, count);
    }
    block_ = std::move(block);
    block_offset_ = position;
  }

  FileStore& store_;
  const std::string path_;
  const FileStatus opened_;
  uint64_t size_;
  std::mutex mutex_;
  std::string block_;
  uint64_t block_offset_ = 0;
};

// It has no name, so nothing is left behind however the process ends.
FileDescriptor temporary_file(int flags) {
  const char* directory = std::getenv("TMPDIR");
  FileDescriptor file(draft_path(join_path(directory != nullptr ? directory : "/tmp", "copy")),
                      O_RDWR | O_CREAT | O_EXCL | flags, S_IRUSR | S_IWUSR);
  local_store().remove(file.path());
  return file;
}

class LocalCopy final : public FileStore::Editor {
 public:
  LocalCopy(std::string path, int flags) : path_(std::move(path)), copy_(temporary_file(flags & O_APPEND)) {
    const bool existed = exists(path_);
    if (existed && (flags & O_EXCL) != 0) throw file_error("create", path_, EEXIST);
    if (existed && is_directory(path_)) throw file_error("write", path_, EISDIR);
    if (!existed && (flags & O_CREAT) == 0) throw file_error("open", path_, ENOENT);
    if (!existed || (flags & O_TRUNC) != 0) {
      flush();  // A path that cannot be written fails now.
    } else {
      for_each_chunk(InputFile(path_), [&](std::string_view chunk) { copy_.write(chunk); });
      if ((flags & O_APPEND) == 0) lseek(copy_.get(), 0, SEEK_SET);
    }
  }

  const FileDescriptor& descriptor() const override { return copy_; }

  void flush() override {
    Draft draft(path_);
    for_each_chunk(copy_, [&](std::string_view chunk) { draft.file().append(chunk); });
    draft.commit(path_);
  }

 private:
  std::string path_;
  FileDescriptor copy_;
};

// Never destroyed, because other threads may use files while the process exits.
struct Stores {
  static Stores& get() {
    static auto* const stores = new Stores;
    return *stores;
  }

  std::mutex mutex;
  std::vector<std::unique_ptr<FileStore>> all;  // Open files may still use one that has been replaced.
  std::map<std::string, FileStore*, std::less<>> by_scheme;
  std::set<std::string> locked_directories;
  std::condition_variable unlocked;
};

constexpr const char* kAnyScheme = "*";

}  // namespace

std::unique_ptr<FileStore::Reader> FileStore::open(const std::string& path) {
  return std::make_unique<FetchingReader>(*this, path);
}

std::unique_ptr<FileStore::Editor> FileStore::edit(const std::string& path, int flags) {
  return std::make_unique<LocalCopy>(path, flags);
}

FileStore::Lock FileStore::lock(const std::string& directory) {
  const std::string key = real_path(directory);
  Stores& stores = Stores::get();
  std::unique_lock lock(stores.mutex);
  stores.unlocked.wait(lock, [&] { return stores.locked_directories.insert(key).second; });
  lock.unlock();
  return {&stores, [key](Stores* held) {
            const std::scoped_lock relock(held->mutex);
            held->locked_directories.erase(key);
            held->unlocked.notify_all();
          }};
}

FileStore::Lock FileStore::claim_abandoned(const std::string& draft) {
  const std::chrono::nanoseconds modified(status(draft).modified_nanoseconds);
  const auto age = std::chrono::system_clock::now().time_since_epoch() - modified;
  return modified.count() != 0 && age > kDraftLifetime ? std::make_shared<bool>() : nullptr;
}

std::string FileStore::real_path(const std::string& path) {
  const size_t root = path.find("://") + 3;
  std::vector<std::string> names = absl::StrSplit(path.substr(root), '/', absl::SkipEmpty());
  std::erase(names, ".");
  return path.substr(0, root) + absl::StrJoin(names, "/");
}

void add_file_store(const std::string& scheme, std::unique_ptr<FileStore> store) {
  if (scheme != kAnyScheme && (is_local(scheme + "://") || scheme_of(scheme + "://") != scheme)) {
    throw invalid_argument("'{}' cannot be the scheme of a file store", scheme);
  }
  Stores& stores = Stores::get();
  const std::scoped_lock lock(stores.mutex);
  stores.by_scheme[scheme] = stores.all.emplace_back(std::move(store)).get();
}

void set_fallback_file_store(std::unique_ptr<FileStore> store) { add_file_store(kAnyScheme, std::move(store)); }

FileStore& store_of(const std::string& path) {
  if (FileStore* confining = FileConfinement::current()) return *confining;
  if (is_local(path)) return local_store();
  Stores& stores = Stores::get();
  const std::scoped_lock lock(stores.mutex);
  auto found = stores.by_scheme.find(scheme_of(path));
  if (found == stores.by_scheme.end()) found = stores.by_scheme.find(kAnyScheme);
  if (found == stores.by_scheme.end()) {
    throw unimplemented("File system scheme '{}' not implemented: {}. A native program reads local and mounted paths",
                        scheme_of(path), path);
  }
  return *found->second;
}

}  // namespace tensormill
