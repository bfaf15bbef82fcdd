// Local files. Paths are literal, never patterns, and every error names its file.
//
// A file object owns its descriptor. Any thread may call the functions and read an InputFile; the other classes are for
// one thread at a time.
#pragma once

#include <absl/functional/function_ref.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tensormill {

class FileDescriptor {
 public:
  FileDescriptor(const std::string& path, int flags);  // The flags of open(2).
  FileDescriptor(FileDescriptor&& other) noexcept;
  FileDescriptor& operator=(FileDescriptor&& other) noexcept;
  ~FileDescriptor();

  int get() const { return number_; }
  const std::string& path() const { return path_; }

  // False once the path has been removed, or names another file.
  bool is_in_place() const;

 private:
  std::string path_;
  int number_ = -1;
};

class InputFile {
 public:
  explicit InputFile(const std::string& path);

  const std::string& path() const { return file_.path(); }
  bool is_in_place() const { return file_.is_in_place(); }
  uint64_t size() const;

  // Returns the number of bytes read, which is less than asked for only at the end of the file.
  size_t read_up_to(uint64_t offset, std::span<char> into) const;

  // Throws kDataLoss if the file ends too early.
  void read(uint64_t offset, std::span<char> into) const;
  std::string read_all() const;

 private:
  FileDescriptor file_;
};

// Buffered. After a failed write every later one fails too, so that the file never has a gap.
class OutputFile {
 public:
  enum class IfExists { kTruncate, kFail };

  OutputFile(const std::string& path, IfExists if_exists);
  OutputFile(OutputFile&&) = default;
  ~OutputFile();  // Flushes, but cannot report a failure.

  const std::string& path() const { return file_.path(); }
  const FileDescriptor& descriptor() const { return file_; }
  uint64_t size() const { return size_; }

  void append(std::string_view bytes);
  void flush();  // To the kernel: the bytes now outlive the process.
  void sync();   // To the disk: they now outlive the machine.

 private:
  void write(std::string_view bytes);

  FileDescriptor file_;
  std::string buffer_;
  uint64_t size_ = 0;
  int failure_ = 0;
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

  // Replaces whatever is at `path`, which is in the same directory, atomically and durably.
  void commit(const std::string& path);

 private:
  OutputFile file_;
  bool committed_ = false;
};

// Removes the drafts of dead processes from a directory, first passing the path that each was made for to `recover`.
void sweep_drafts(const std::string& directory, absl::FunctionRef<void(const std::string& path)> recover);

// Excludes other holders, in any process, where the file system has locks. A killed holder releases it.
class DirectoryLock {
 public:
  explicit DirectoryLock(const std::string& directory);
  DirectoryLock(const DirectoryLock&) = delete;
  DirectoryLock& operator=(const DirectoryLock&) = delete;
  ~DirectoryLock();

 private:
  FileDescriptor directory_;
};

// "a/b/c" has the directory "a/b" and the name "c". The directory of a bare name is ".".
std::string directory_of(const std::string& path);
std::string name_of(const std::string& path);

bool is_file(const std::string& path);
std::vector<std::string> list_directory(const std::string& directory);  // Names, sorted.
void make_directories(const std::string& directory);
void remove_file(const std::string& path);  // Which need not exist.

// Atomic and durable.
void replace_file(const std::string& path, std::string_view contents);

// Makes `to` a durable hard link to `from`, or a copy where there are no links. Not atomic.
void duplicate_file(const std::string& from, const std::string& to);

}  // namespace tensormill
