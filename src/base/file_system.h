// Files, by a local path or by a URL whose scheme has a store (base/file_store.h). Paths are literal, never patterns,
// and every error names its file.
//
// Any thread may call the functions and read an InputFile; the other classes are for one thread at a time.
#pragma once

#include <absl/functional/function_ref.h>

#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/file_store.h"
#include "base/paths.h"

namespace tensormill {

// It goes on seeing the file that it opened. Where the store cannot keep a replaced file, reading throws kAborted.
class InputFile {
 public:
  explicit InputFile(const std::string& path) : path_(path), reader_(store_of(path).open(path)) {}

  const std::string& path() const { return path_; }
  uint64_t size() const { return reader_->size(); }

  // False once the path has been removed, or names another file.
  bool is_in_place() const { return reader_->is_in_place(); }

  // Returns the number of bytes read, which is less than asked for only at the end of the file.
  size_t read_up_to(uint64_t offset, std::span<char> into) const { return reader_->read_up_to(offset, into); }

  // Throws kDataLoss if the file ends too early.
  void read(uint64_t offset, std::span<char> into) const;
  void check_size(uint64_t least) const;
  std::string read_all() const;

 private:
  std::string path_;
  std::unique_ptr<FileStore::Reader> reader_;
};

// Buffered. After a failed write every later one fails too, so that the file never has a gap.
class OutputFile {
 public:
  enum class IfExists : uint8_t { kTruncate, kFail };

  OutputFile(const std::string& path, IfExists if_exists);
  OutputFile(OutputFile&&) = default;
  ~OutputFile();  // Flushes, but cannot report a failure.

  const std::string& path() const { return path_; }
  uint64_t size() const { return size_; }

  void append(std::string_view bytes);
  void flush();  // Readers now see the bytes, and they outlive the process. A remote file is sent again, whole.
  void sync();   // They now outlive the machine.

 private:
  friend class Draft;
  OutputFile(std::string path, std::unique_ptr<FileStore::Writer> writer);

  void drain();
  void write(std::string_view bytes);

  std::string path_;
  std::unique_ptr<FileStore::Writer> writer_;
  std::string buffer_;
  uint64_t size_ = 0;
  uint64_t flushed_size_ = 0;
  std::exception_ptr failure_;
};

// A file that appears whole or not at all. Until it is committed it is a hidden draft beside `path`, which the
// destructor removes, or sweep_drafts if the process is killed.
class Draft {
 public:
  explicit Draft(const std::string& path);
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft();

  OutputFile& file() { return file_; }

  // Ends the writing, after which others can see the draft under its hidden name. Committing does so too.
  void close();

  // Replaces whatever is at `path`, which is in the same directory, atomically and durably.
  void commit(const std::string& path);

 private:
  static OutputFile create(const std::string& draft);

  OutputFile file_;
  bool is_closed_ = false;
  bool is_committed_ = false;
};

// A new name for a draft of `path`.
std::string draft_path(const std::string& path);

// Removes the drafts of dead processes from a directory, first passing the path that each was made for to `recover`.
void sweep_drafts(const std::string& directory, absl::FunctionRef<void(const std::string& path)> recover);

// Excludes other holders: in any process where the store has locks, and else in this one. A killed holder releases it.
class DirectoryLock {
 public:
  explicit DirectoryLock(const std::string& directory) : lock_(store_of(directory).lock(directory)) {}

 private:
  FileStore::Lock lock_;
};

// These follow links. A local path that cannot be inspected counts as missing, but a remote store's failure is thrown.
std::optional<FileStatus> find_file(const std::string& path);
bool exists(const std::string& path);
bool is_file(const std::string& path);
bool is_directory(const std::string& path);

// One spelling for all that name the same file, which need not exist.
std::string real_path(const std::string& path);

// Names, sorted. An object store has no empty directories, so for the second a missing directory is an empty one.
std::vector<std::string> list_directory(const std::string& directory);
std::vector<std::string> list_directory_if_any(const std::string& directory);

// The one function that takes a pattern, with the shell's *, ? and [...]. The paths are sorted.
std::vector<std::string> matching_paths(const std::string& pattern);

void make_directories(const std::string& directory);
void remove_file(const std::string& path);  // Which need not exist.
void remove_tree(const std::string& path);  // A link is removed, and not followed.

// Atomic for a file. Both paths must be in one store.
void rename_file(const std::string& from, const std::string& to);

// Atomic and durable.
void replace_file(const std::string& path, std::string_view contents);

// Between any two stores. It writes through a link at `to`, as cp does.
void copy_file(const std::string& from, const std::string& to);

// Makes `to` a durable hard link to `from`, or a copy where there are no links. Not atomic.
void duplicate_file(const std::string& from, const std::string& to);

// Passes all of an InputFile or a FileDescriptor to `use`, piece by piece.
void for_each_chunk(const auto& file, absl::FunctionRef<void(std::string_view)> use) {
  std::string chunk(size_t{256} << 10, '\0');
  for (uint64_t offset = 0; const size_t count = file.read_up_to(offset, chunk); offset += count) {
    use({chunk.data(), count});
  }
}

}  // namespace tensormill
