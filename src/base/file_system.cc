#include "base/file_system.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <random>
#include <system_error>
#include <utility>

#include "base/error.h"

namespace tensormill {
namespace {

constexpr size_t kBufferBytes = size_t{256} << 10;

// The draft of "name" is ".name.0123abcd.tensormill-draft".
constexpr std::string_view kDraftSuffix = ".tensormill-draft";
constexpr size_t kDraftTailBytes = std::string_view(".0123abcd").size() + kDraftSuffix.size();

Code code_of(int error_number) {
  switch (error_number) {
    case ENOENT: return Code::kNotFound;
    case EEXIST: return Code::kAlreadyExists;
    case EACCES:
    case EPERM:
    case EROFS: return Code::kPermissionDenied;
    case EDQUOT:
    case EFBIG:
    case EMFILE:
    case ENFILE:
    case ENOMEM:
    case ENOSPC: return Code::kResourceExhausted;
    case EISDIR:
    case ENOTDIR:
    case ENOTEMPTY: return Code::kFailedPrecondition;
    case EINVAL:
    case ENAMETOOLONG: return Code::kInvalidArgument;
    default: return Code::kUnknown;
  }
}

Error file_error(std::string_view verb, const std::string& path, int error_number = errno) {
  return {code_of(error_number),
          fmt::format("Cannot {} {}: {}", verb, path, std::generic_category().message(error_number))};
}

// The kernel would stop at a zero byte, and so act on another file.
const char* c_path(const std::string& path) {
  if (path.find('\0') != std::string::npos) throw invalid_argument("The path {}... holds a zero byte", path.c_str());
  return path.c_str();
}

template <typename Call>
auto uninterrupted(Call call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

struct stat status_of(const FileDescriptor& file) {
  struct stat status{};
  if (fstat(file.get(), &status) != 0) throw file_error("inspect", file.path());
  return status;
}

void sync_descriptor(const FileDescriptor& file) {
  // EINVAL is the answer of a file system that has nothing to sync.
  if (uninterrupted([&] { return fsync(file.get()); }) != 0 && errno != EINVAL) throw file_error("sync", file.path());
}

// Makes a change to the name `path` durable.
void sync_name(const std::string& path) { sync_descriptor({directory_of(path), O_RDONLY | O_DIRECTORY}); }

bool lock(const FileDescriptor& file, int operation) {
  return uninterrupted([&] { return flock(file.get(), operation); }) == 0;
}

// A draft is locked for as long as its writer lives.
OutputFile create_draft(const std::string& path) {
  std::random_device random;
  while (true) {
    OutputFile file(fmt::format("{}/.{}.{:08x}{}", directory_of(path), name_of(path), random(), kDraftSuffix),
                    OutputFile::IfExists::kFail);
    lock(file.descriptor(), LOCK_EX);
    if (file.descriptor().is_in_place()) return file;  // Otherwise it was swept just before it was locked.
  }
}

}  // namespace

FileDescriptor::FileDescriptor(const std::string& path, int flags)
    : path_(path), number_(uninterrupted([&] { return open(c_path(path), flags | O_CLOEXEC, 0666); })) {
  if (number_ < 0) throw file_error((flags & O_CREAT) != 0 ? "create" : "open", path);
}

FileDescriptor::FileDescriptor(FileDescriptor&& other) noexcept
    : path_(std::move(other.path_)), number_(std::exchange(other.number_, -1)) {}

FileDescriptor& FileDescriptor::operator=(FileDescriptor&& other) noexcept {
  std::swap(path_, other.path_);
  std::swap(number_, other.number_);
  return *this;
}

FileDescriptor::~FileDescriptor() {
  if (number_ >= 0) close(number_);
}

bool FileDescriptor::is_in_place() const {
  const struct stat held = status_of(*this);
  struct stat named{};
  return stat(path_.c_str(), &named) == 0 && named.st_dev == held.st_dev && named.st_ino == held.st_ino;
}

InputFile::InputFile(const std::string& path) : file_(path, O_RDONLY) {
  if (S_ISDIR(status_of(file_).st_mode)) throw file_error("read", path, EISDIR);
}

uint64_t InputFile::size() const { return status_of(file_).st_size; }

size_t InputFile::read_up_to(uint64_t offset, std::span<char> into) const {
  size_t done = 0;
  while (done < into.size()) {
    const ssize_t count = uninterrupted(
        [&] { return pread(file_.get(), into.data() + done, into.size() - done, static_cast<off_t>(offset + done)); });
    if (count < 0) throw file_error("read", path());
    if (count == 0) break;
    done += count;
  }
  return done;
}

void InputFile::read(uint64_t offset, std::span<char> into) const {
  if (read_up_to(offset, into) < into.size()) {
    throw data_loss("{} is cut short: it has {} bytes, but needs at least {}", path(), size(), offset + into.size());
  }
}

std::string InputFile::read_all() const {
  std::string contents(size(), '\0');
  read(0, contents);
  return contents;
}

OutputFile::OutputFile(const std::string& path, IfExists if_exists)
    : file_(path, O_WRONLY | O_CREAT | (if_exists == IfExists::kFail ? O_EXCL : O_TRUNC)) {}

OutputFile::~OutputFile() {
  try {
    if (file_.get() >= 0) flush();
  } catch (const Error&) {  // A caller who cares has flushed already.
  }
}

void OutputFile::append(std::string_view bytes) {
  if (failure_ != 0 || buffer_.size() + bytes.size() > kBufferBytes) flush();
  if (bytes.size() >= kBufferBytes) {
    write(bytes);
  } else {
    buffer_ += bytes;
  }
  size_ += bytes.size();
}

void OutputFile::flush() {
  write(buffer_);
  buffer_.clear();
}

void OutputFile::sync() {
  flush();
  sync_descriptor(file_);
}

void OutputFile::write(std::string_view bytes) {
  while (failure_ == 0 && !bytes.empty()) {
    const ssize_t count = uninterrupted([&] { return ::write(file_.get(), bytes.data(), bytes.size()); });
    if (count < 0) {
      failure_ = errno;
    } else {
      bytes.remove_prefix(count);
    }
  }
  if (failure_ != 0) throw file_error("write", path(), failure_);
}

Draft::Draft(const std::string& path) : file_(create_draft(path)) {}

Draft::~Draft() {
  if (!committed_) unlink(file_.path().c_str());
}

void Draft::commit(const std::string& path) {
  file_.sync();
  if (rename(file_.path().c_str(), c_path(path)) != 0) throw file_error("replace", path);
  committed_ = true;
  sync_name(path);
}

void sweep_drafts(const std::string& directory, absl::FunctionRef<void(const std::string& path)> recover) {
  for (const std::string& name : list_directory(directory)) {
    if (!name.starts_with('.') || !name.ends_with(kDraftSuffix) || name.size() <= kDraftTailBytes) continue;
    try {
      const FileDescriptor draft(fmt::format("{}/{}", directory, name), O_WRONLY);
      if (!lock(draft, LOCK_EX | LOCK_NB) || !draft.is_in_place()) continue;
      recover(fmt::format("{}/{}", directory, name.substr(1, name.size() - kDraftTailBytes - 1)));
      remove_file(draft.path());
    } catch (const Error&) {  // It has just been committed, or it is another user's.
    }
  }
}

DirectoryLock::DirectoryLock(const std::string& directory) : directory_(directory, O_RDONLY | O_DIRECTORY) {
  lock(directory_, LOCK_EX);
}

// Closing is not enough: a child forked meanwhile shares the descriptor.
DirectoryLock::~DirectoryLock() { lock(directory_, LOCK_UN); }

std::string directory_of(const std::string& path) {
  const size_t slash = path.rfind('/');
  return slash == std::string::npos ? "." : path.substr(0, std::max<size_t>(slash, 1));
}

std::string name_of(const std::string& path) { return path.substr(path.rfind('/') + 1); }

bool is_file(const std::string& path) {
  struct stat status{};
  return stat(c_path(path), &status) == 0 && S_ISREG(status.st_mode);
}

std::vector<std::string> list_directory(const std::string& directory) {
  const std::unique_ptr<DIR, int (*)(DIR*)> stream(opendir(c_path(directory)), closedir);
  if (!stream) throw file_error("list", directory);
  std::vector<std::string> names;
  while (const dirent* entry = readdir(stream.get())) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  std::ranges::sort(names);
  return names;
}

void make_directories(const std::string& directory) {
  struct stat status{};
  if (stat(c_path(directory), &status) == 0) {
    if (!S_ISDIR(status.st_mode)) throw file_error("use", directory, ENOTDIR);
    return;
  }
  if (const std::string parent = directory_of(directory); parent != directory) make_directories(parent);
  if (mkdir(directory.c_str(), 0777) != 0 && errno != EEXIST) throw file_error("create", directory);
  sync_name(directory);
}

void remove_file(const std::string& path) {
  if (unlink(c_path(path)) != 0 && errno != ENOENT) throw file_error("remove", path);
}

void replace_file(const std::string& path, std::string_view contents) {
  Draft draft(path);
  draft.file().append(contents);
  draft.commit(path);
}

void duplicate_file(const std::string& from, const std::string& to) {
  remove_file(to);
  if (link(c_path(from), to.c_str()) == 0) {
    sync_name(to);
    return;
  }
  const InputFile source(from);
  Draft copy(to);
  std::string chunk(kBufferBytes, '\0');
  while (const size_t count = source.read_up_to(copy.file().size(), chunk)) copy.file().append({chunk.data(), count});
  copy.commit(to);
}

}  // namespace tensormill
