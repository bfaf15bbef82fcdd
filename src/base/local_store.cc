// Local and mounted files. Changes to names are synced, and locks hold between processes and end with their holder.
#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <utility>

#include "base/file_store.h"
#include "base/paths.h"

namespace tensormill {
namespace {

FileDescriptor open_file(const std::string& path, int flags) {
  FileDescriptor file(path, flags);
  if (S_ISDIR(file.status().st_mode)) throw file_error("read", path, EISDIR);
  return file;
}

class LocalReader final : public FileStore::Reader {
 public:
  explicit LocalReader(const std::string& path) : file_(open_file(path, O_RDONLY)) {}

  uint64_t size() override { return file_.status().st_size; }
  size_t read_up_to(uint64_t offset, std::span<char> into) override { return file_.read_up_to(offset, into); }
  bool is_in_place() override { return file_.is_in_place(); }

 private:
  FileDescriptor file_;
};

class LocalEditor final : public FileStore::Editor {
 public:
  explicit LocalEditor(FileDescriptor file) : file_(std::move(file)) {}

  const FileDescriptor& descriptor() const override { return file_; }
  void sync() override { file_.sync(); }

 private:
  FileDescriptor file_;
};

class LocalStore final : public FileStore {
 public:
  FileStatus status(const std::string& path) override {
    struct stat found{};
    if (stat(c_path(path), &found) != 0) throw file_error("inspect", path);
    FileStatus status{.kind = FileStatus::Kind::kOther,
                      .size = static_cast<uint64_t>(found.st_size),
                      .modified_nanoseconds = found.st_mtim.tv_sec * 1'000'000'000 + found.st_mtim.tv_nsec};
    if (S_ISREG(found.st_mode)) status.kind = FileStatus::Kind::kFile;
    if (S_ISDIR(found.st_mode)) status.kind = FileStatus::Kind::kDirectory;
    status.version = fmt::format("{}:{}", found.st_dev, found.st_ino);
    return status;
  }

  std::vector<std::string> list(const std::string& directory) override {
    const std::unique_ptr<DIR, int (*)(DIR*)> stream(opendir(c_path(directory)), closedir);
    if (!stream) throw file_error("list", directory);
    std::vector<std::string> names;
    const auto next = [&] {
      errno = 0;  // Only this tells an error from the end.
      return readdir(stream.get());
    };
    while (const dirent* entry = next()) {
      const std::string_view name = entry->d_name;
      if (name != "." && name != "..") names.emplace_back(name);
    }
    if (errno != 0) throw file_error("list", directory);
    return names;
  }

  std::string fetch(const std::string& path, uint64_t offset, uint64_t count) override {
    std::string bytes(count, '\0');
    bytes.resize(LocalReader(path).read_up_to(offset, bytes));
    return bytes;
  }

  // A draft is locked for as long as its writer lives.
  std::unique_ptr<Writer> create_draft(const std::string& path) override {
    while (true) {
      FileDescriptor file(path, O_WRONLY | O_CREAT | O_EXCL);
      file.lock(LOCK_EX);
      if (file.is_in_place()) return std::make_unique<LocalEditor>(std::move(file));
      // It was swept just before it was locked.
    }
  }

  void make_directories(const std::string& directory) override {
    struct stat found{};
    if (stat(c_path(directory), &found) == 0) {
      if (!S_ISDIR(found.st_mode)) throw file_error("use", directory, ENOTDIR);
      return;
    }
    if (const std::string parent = directory_of(c_path(directory)); parent != directory) make_directories(parent);
    if (mkdir(c_path(directory), 0777) != 0 && errno != EEXIST) throw file_error("create", directory);
    sync_name(directory);
  }

  void remove(const std::string& path) override {
    if (unlink(c_path(path)) != 0) throw file_error("remove", path);
  }

  void remove_tree(const std::string& path) override {
    std::error_code error;
    const uintmax_t count = std::filesystem::remove_all(c_path(path), error);
    if (error || count == 0) throw file_error("remove", path, error ? error.value() : ENOENT);
  }

  void rename(const std::string& from, const std::string& to) override {
    if (std::rename(c_path(from), c_path(to)) == 0) return;
    const int cause = errno;
    throw file_error(fmt::format("rename {} to", from), to, cause);
  }

  std::unique_ptr<Reader> open(const std::string& path) override { return std::make_unique<LocalReader>(path); }

  std::unique_ptr<Editor> edit(const std::string& path, int flags) override {
    return std::make_unique<LocalEditor>(open_file(path, flags));
  }

  bool link(const std::string& from, const std::string& to) override { return ::link(c_path(from), c_path(to)) == 0; }

  void remove_if_empty(const std::string& directory) override { rmdir(c_path(directory)); }

  void sync_name(const std::string& path) override {
    FileDescriptor(directory_of(c_path(path)), O_RDONLY | O_DIRECTORY).sync();
  }

  Lock lock(const std::string& directory) override {
    const auto held = std::make_shared<FileDescriptor>(directory, O_RDONLY | O_DIRECTORY);
    held->lock(LOCK_EX);
    // Closing is not enough: a child forked meanwhile shares the descriptor.
    return {held.get(), [held](FileDescriptor* /*same*/) { held->lock(LOCK_UN); }};
  }

  Lock claim_abandoned(const std::string& draft) override {
    const auto file = std::make_shared<FileDescriptor>(draft, O_WRONLY);
    return file->lock(LOCK_EX | LOCK_NB) && file->is_in_place() ? file : nullptr;
  }

  std::string real_path(const std::string& path) override {
    std::error_code error;
    const std::filesystem::path absolute = std::filesystem::absolute(*c_path(path) == '\0' ? "." : c_path(path), error);
    const std::filesystem::path resolved = std::filesystem::weakly_canonical(absolute, error);
    const std::filesystem::path real = error ? absolute.lexically_normal() : resolved;
    return real.has_filename() ? real : real.parent_path();
  }
};

}  // namespace

FileStore& local_store() {
  static auto* const store = new LocalStore;
  return *store;
}

}  // namespace tensormill
