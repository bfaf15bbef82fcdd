#include "serving/source.h"

#include <absl/strings/numbers.h>

#include "base/error.h"
#include "base/file_system.h"

namespace tensormill::serving {
namespace {

void describe(const std::string& folder, int levels, std::string& text) {
  for (const std::string& name : list_directory(folder)) {
    const std::string path = join_path(folder, name);
    const std::optional<FileStatus> file = find_file(path);
    if (!file) continue;
    text += fmt::format("{}:{}:{}:{}/", name, file->size, file->modified_nanoseconds, file->version);
    if (file->kind == FileStatus::Kind::kDirectory && levels > 1) describe(path, levels - 1, text);
  }
}

}  // namespace

ByVersion<std::string> list_versions(const std::string& base_path) {
  ByVersion<std::string> folders;
  for (const std::string& name : list_directory(base_path)) {
    std::string path = join_path(base_path, name);
    if (int64_t version = 0; absl::SimpleAtoi(name, &version) && is_directory(path)) {
      folders.emplace(version, std::move(path));
    }
  }
  return folders;
}

size_t fingerprint_of(const std::string& folder) {
  constexpr int kLevels = 4;  // Links may go round in a circle.
  std::string text = folder;
  try {
    describe(folder, kLevels, text);
  } catch (const Error& error) {
    text += error.what();  // Loading will report it, if it matters.
  }
  return std::hash<std::string>()(text);
}

}  // namespace tensormill::serving
