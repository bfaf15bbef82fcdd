#include "base/file_confinement.h"

#include <utility>

#include "base/error.h"
#include "base/paths.h"

namespace tensormill {
namespace {

thread_local FileStore* confining_store = nullptr;

Error may_not_write(const std::string& path) {
  return {Code::kPermissionDenied, fmt::format("A served model may not write files, such as {}", path)};
}

class ReadOnlyFolder : public FileStore {
 public:
  explicit ReadOnlyFolder(const std::string& folder) : folder_(local_store().real_path(folder)) {}

  FileStatus status(const std::string& path) override { return local_store().status(real_path(path)); }
  std::vector<std::string> list(const std::string& path) override { return local_store().list(real_path(path)); }
  std::unique_ptr<Reader> open(const std::string& path) override { return local_store().open(real_path(path)); }
  std::string fetch(const std::string& path, uint64_t offset, uint64_t count) override {
    return local_store().fetch(real_path(path), offset, count);
  }

  std::string real_path(const std::string& path) override {
    if (is_local(path)) {
      // A path that cannot be resolved is only tidied, which may bring a link to light. So the result must resolve
      // to itself, and is the one to open.
      std::string real = local_store().real_path(path);
      if (is_within(real, folder_) && local_store().real_path(real) == real) return real;
    }
    throw Error(Code::kPermissionDenied,
                fmt::format("A served model may read only its own folder, but {} is or links outside it", path));
  }

  std::unique_ptr<Writer> create_draft(const std::string& path) override { throw may_not_write(path); }
  std::unique_ptr<Editor> edit(const std::string& path, int /*flags*/) override { throw may_not_write(path); }
  void make_directories(const std::string& path) override { throw may_not_write(path); }
  void remove(const std::string& path) override { throw may_not_write(path); }
  void remove_tree(const std::string& path) override { throw may_not_write(path); }
  void rename(const std::string& /*from*/, const std::string& to) override { throw may_not_write(to); }
  Lock lock(const std::string& path) override { throw may_not_write(path); }

 private:
  std::string folder_;
};

}  // namespace

std::unique_ptr<FileStore> read_only_folder(const std::string& folder) {
  return std::make_unique<ReadOnlyFolder>(folder);
}

FileConfinement::FileConfinement(FileStore* store) : outer_(std::exchange(confining_store, store)) {}
FileConfinement::~FileConfinement() { confining_store = outer_; }

FileStore* FileConfinement::current() { return confining_store; }

void FileConfinement::check_may_write(const std::string& path) {
  if (confining_store != nullptr) throw may_not_write(path);
}

bool is_within(const std::string& path, const std::string& folder) {
  return path == folder || path.starts_with(join_path(folder, ""));
}

}  // namespace tensormill
