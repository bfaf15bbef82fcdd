#include "base/file_system.h"

#include <fcntl.h>
#include <fnmatch.h>

#include <algorithm>
#include <random>
#include <utility>

#include "base/error.h"

namespace tensormill {
namespace {

constexpr size_t kBufferBytes = size_t{256} << 10;

// The draft of "name" is ".name.0123abcd.tensormill-draft".
constexpr std::string_view kDraftSuffix = ".tensormill-draft";
constexpr size_t kDraftTailBytes = std::string_view(".0123abcd").size() + kDraftSuffix.size();

bool has_kind(const std::string& path, FileStatus::Kind kind) {
  const std::optional<FileStatus> status = find_file(path);
  return status && status->kind == kind;
}

// Adds the paths that start with `found` and go on as `rest` says.
void add_matches(const std::string& found, std::string_view rest, std::vector<std::string>& paths) {
  const size_t wildcard = rest.find_first_of("*?[\\");
  if (wildcard == std::string_view::npos) {
    if (std::string path = found + std::string(rest); rest.empty() || exists(path)) paths.push_back(std::move(path));
    return;
  }
  const size_t start = rest.rfind('/', wildcard) + 1;
  const size_t end = std::min(rest.find('/', wildcard), rest.size());
  const std::string directory = found + std::string(rest.substr(0, start));
  const std::string pattern(rest.substr(start, end - start));
  std::vector<std::string> names;
  try {
    names = list_directory_if_any(directory.empty() ? "." : directory);
  } catch (const Error& error) {
    // A wildcard may have matched a file, or a folder such as lost+found.
    if (error.code() != Code::kFailedPrecondition && (error.code() != Code::kPermissionDenied || found.empty())) throw;
  }
  for (const std::string& name : names) {
    if (fnmatch(c_path(pattern), name.c_str(), FNM_PERIOD) == 0) add_matches(directory + name, rest.substr(end), paths);
  }
}

// `use` gets each draft, and the path that it was made for.
void for_each_abandoned_draft(const std::string& directory,
                              absl::FunctionRef<void(const std::string& draft, const std::string& path)> use) {
  for (const std::string& name : list_directory_if_any(directory)) {
    if (!name.starts_with('.') || !name.ends_with(kDraftSuffix) || name.size() <= kDraftTailBytes) continue;
    const std::string draft = join_path(directory, name);
    try {
      if (const FileStore::Lock claim = store_of(draft).claim_abandoned(draft)) {
        use(draft, join_path(directory, name.substr(1, name.size() - kDraftTailBytes - 1)));
      }
    } catch (const Error& error) {  // It has just been committed, or it is another user's.
      if (error.code() == Code::kCancelled) throw;
    }
  }
}

// An empty draft of another file may mark unfinished work, which only the writer of such files can recover.
void sweep_beside(const std::string& path) {
  try {
    for_each_abandoned_draft(directory_of(path), [&](const std::string& draft, const std::string& made_for) {
      if (name_of(made_for) == name_of(path) || store_of(draft).status(draft).size > 0) remove_file(draft);
    });
  } catch (const Error& error) {  // A store may allow writing but not listing.
    if (error.code() != Code::kPermissionDenied) throw;
  }
}

}  // namespace

void InputFile::read(uint64_t offset, std::span<char> into) const {
  if (read_up_to(offset, into) < into.size()) {
    throw data_loss("{} is cut short: it has {} bytes, but needs at least {}", path_, size(), offset + into.size());
  }
}

void InputFile::check_size(uint64_t least) const {
  if (size() < least) throw data_loss("{} is cut short: it has {} bytes, but needs at least {}", path_, size(), least);
}

std::string InputFile::read_all() const {
  std::string contents(size(), '\0');
  read(0, contents);
  return contents;
}

OutputFile::OutputFile(std::string path, std::unique_ptr<FileStore::Writer> writer)
    : path_(std::move(path)), writer_(std::move(writer)) {}

OutputFile::OutputFile(const std::string& path, IfExists if_exists)
    : OutputFile(path,
                 store_of(path).edit(path, O_WRONLY | O_CREAT | (if_exists == IfExists::kFail ? O_EXCL : O_TRUNC))) {}

OutputFile::~OutputFile() {
  try {
    if (writer_) flush();
  } catch (const Error&) {  // A caller who cares has flushed already.
  }
}

void OutputFile::append(std::string_view bytes) {
  if (failure_ || buffer_.size() + bytes.size() >= kBufferBytes) drain();
  if (bytes.size() >= kBufferBytes) {
    write(bytes);
  } else {
    buffer_ += bytes;
  }
  size_ += bytes.size();
}

void OutputFile::flush() {
  drain();
  if (flushed_size_ != size_) writer_->flush();
  flushed_size_ = size_;
}

void OutputFile::sync() {
  flush();
  writer_->sync();
}

void OutputFile::drain() {
  write(buffer_);
  buffer_.clear();
}

void OutputFile::write(std::string_view bytes) {
  if (failure_) std::rethrow_exception(failure_);
  try {
    if (!bytes.empty()) writer_->write(bytes);
  } catch (const Error& error) {
    failure_ = std::make_exception_ptr(error);
    throw;
  }
}

OutputFile Draft::create(const std::string& draft) { return {draft, store_of(draft).create_draft(draft)}; }

Draft::Draft(const std::string& path) : file_(create(draft_path(path))) {}

Draft::~Draft() {
  file_.writer_.reset();  // Some stores make the file only now.
  try {
    if (!is_committed_) remove_file(file_.path());
  } catch (const Error&) {  // It will be swept.
  }
}

void Draft::close() {
  file_.drain();
  if (is_closed_) return;
  try {
    file_.writer_->close();
  } catch (const Error& error) {
    file_.failure_ = std::make_exception_ptr(error);
    throw;
  }
  is_closed_ = true;
}

void Draft::commit(const std::string& path) {
  close();
  file_.sync();
  rename_file(file_.path(), path);
  is_committed_ = true;
  store_of(path).sync_name(path);
}

std::string draft_path(const std::string& path) {
  return join_path(directory_of(path),
                   fmt::format(".{}.{:08x}{}", name_of(path), std::random_device()(), kDraftSuffix));
}

void sweep_drafts(const std::string& directory, absl::FunctionRef<void(const std::string& path)> recover) {
  for_each_abandoned_draft(directory, [&](const std::string& draft, const std::string& path) {
    recover(path);
    remove_file(draft);
  });
}

std::optional<FileStatus> find_file(const std::string& path) {
  c_path(path);  // A zero byte is the caller's mistake.
  try {
    return store_of(path).status(path);
  } catch (const Error& error) {
    if (error.code() != Code::kNotFound && &store_of(path) != &local_store()) throw;
    return std::nullopt;
  }
}

bool exists(const std::string& path) { return find_file(path).has_value(); }
bool is_file(const std::string& path) { return has_kind(path, FileStatus::Kind::kFile); }
bool is_directory(const std::string& path) { return has_kind(path, FileStatus::Kind::kDirectory); }

std::string real_path(const std::string& path) { return store_of(path).real_path(path); }

std::vector<std::string> list_directory(const std::string& directory) {
  std::vector<std::string> names = store_of(directory).list(directory);
  std::ranges::sort(names);
  return names;
}

std::vector<std::string> list_directory_if_any(const std::string& directory) {
  try {
    return list_directory(directory);
  } catch (const Error& error) {
    if (error.code() != Code::kNotFound) throw;
    return {};
  }
}

std::vector<std::string> matching_paths(const std::string& pattern) {
  std::vector<std::string> paths;
  if (!pattern.empty()) add_matches("", pattern, paths);
  std::ranges::sort(paths);
  return paths;
}

void make_directories(const std::string& directory) { store_of(directory).make_directories(directory); }

void remove_file(const std::string& path) {
  try {
    store_of(path).remove(path);
  } catch (const Error& error) {
    if (error.code() != Code::kNotFound) throw;
  }
}

void remove_tree(const std::string& path) { store_of(path).remove_tree(path); }

void rename_file(const std::string& from, const std::string& to) {
  if (&store_of(from) != &store_of(to)) throw unimplemented("Cannot rename {} to {}, in another store", from, to);
  store_of(from).rename(from, to);
}

void replace_file(const std::string& path, std::string_view contents) {
  sweep_beside(path);
  Draft draft(path);
  draft.file().append(contents);
  draft.commit(path);
}

void copy_file(const std::string& from, const std::string& to) {
  const InputFile source(from);
  const auto copy_to = [&](OutputFile& copy) {
    for_each_chunk(source, [&](std::string_view chunk) { copy.append(chunk); });
    copy.flush();
  };
  if (!is_local(to)) {
    Draft copy(to);
    copy_to(copy.file());
    copy.commit(to);
    return;
  }
  // Truncating the copy would empty the original.
  if (is_local(from) && find_file(from) == find_file(to)) {
    throw Error(Code::kUnknown, fmt::format("Cannot copy {} to {}, which is the same file", from, to));
  }
  OutputFile copy(to, OutputFile::IfExists::kTruncate);
  copy_to(copy);
}

void duplicate_file(const std::string& from, const std::string& to) {
  remove_file(to);
  if (FileStore& store = store_of(to); &store == &store_of(from) && store.link(from, to)) {
    store.sync_name(to);
    return;
  }
  Draft copy(to);
  for_each_chunk(InputFile(from), [&](std::string_view chunk) { copy.file().append(chunk); });
  copy.commit(to);
}

}  // namespace tensormill
