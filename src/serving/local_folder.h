// A version's folder on this machine: itself, or for a URL a private copy under $TMPDIR, which lasts as long as this.
// So a served graph is never given the server's access to a remote store. Any thread may call it.
#pragma once

#include <string>

namespace tensormill::serving {

class LocalFolder {
 public:
  explicit LocalFolder(const std::string& source);
  LocalFolder(const LocalFolder&) = delete;
  LocalFolder& operator=(const LocalFolder&) = delete;
  ~LocalFolder();

  const std::string& path() const { return path_; }

  // Once they are restored. They are most of a copy, and $TMPDIR may be in memory.
  void drop_copied_variables() const;

  // For a process that is about to end without running destructors.
  static void remove_all_copies();

 private:
  std::string path_;
  bool is_copy_;
};

}  // namespace tensormill::serving
