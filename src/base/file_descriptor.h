// The operating system's own files. Whatever should also work on a URL uses base/file_system.h instead.
#pragma once

#include <sys/stat.h>

#include <cerrno>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "base/error.h"

namespace tensormill {

// "Cannot <verb> <path>: <cause>", with the code that TensorFlow gives the error number.
Error file_error(std::string_view verb, const std::string& path, int error_number = errno);

// A local path or "file://" URL, for a system call.
const char* c_path(const std::string& path);

// Owns its descriptor. Any thread may call the const methods.
class FileDescriptor {
 public:
  FileDescriptor(const std::string& path, int flags, mode_t mode = 0666);  // As for open(2).
  FileDescriptor(FileDescriptor&& other) noexcept;
  FileDescriptor& operator=(FileDescriptor&& other) noexcept;
  ~FileDescriptor();

  int get() const { return number_; }
  const std::string& path() const { return path_; }
  struct stat status() const;

  // False once the path has been removed, or names another file.
  bool is_in_place() const;

  // Returns the number of bytes read, which is less than asked for only at the end of the file.
  size_t read_up_to(uint64_t offset, std::span<char> into) const;
  void write(std::string_view bytes) const;
  void sync() const;
  bool lock(int operation) const;  // The operations of flock(2). Returns whether it worked.

 private:
  std::string path_;
  int number_ = -1;
};

}  // namespace tensormill
