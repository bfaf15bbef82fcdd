// Keeps a thread from writing any file, and from reading outside one folder. A model server runs graphs so.
#pragma once

#include <memory>
#include <string>

#include "base/file_store.h"

namespace tensormill {

// The local files within `folder`, once links are followed, to read. All else is kPermissionDenied.
std::unique_ptr<FileStore> read_only_folder(const std::string& folder);

// While it lives, `store` is what store_of() gives this thread for every path. Null lifts the confinement. Code that
// starts a thread on a graph's behalf confines that one to current().
class FileConfinement {
 public:
  explicit FileConfinement(FileStore* store);
  ~FileConfinement();
  FileConfinement(const FileConfinement&) = delete;
  FileConfinement& operator=(const FileConfinement&) = delete;

  static FileStore* current();  // Or null.

  // For code that writes a file without a store. Throws if the thread is confined.
  static void check_may_write(const std::string& path);

 private:
  FileStore* outer_;
};

// Whether a path is a folder or within it. Both are real paths.
bool is_within(const std::string& path, const std::string& folder);

}  // namespace tensormill
