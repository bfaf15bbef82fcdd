#include "serving/local_folder.h"

#include <sys/stat.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <mutex>
#include <set>
#include <system_error>

#include "base/file_system.h"
#include "models/conventions.h"

namespace tensormill::serving {
namespace {

constexpr int kMostLevels = 16;

std::mutex copies_mutex;
std::set<std::string> copies;

std::string new_private_folder() {
  std::string path = std::filesystem::temp_directory_path() / "tensormill_model_XXXXXX";
  if (mkdtemp(path.data()) == nullptr) throw file_error("create", path);
  const std::scoped_lock lock(copies_mutex);
  copies.insert(path);
  return path;
}

void remove_quietly(const std::string& path) {
  std::error_code ignored;
  std::filesystem::remove_all(path, ignored);
}

void remove_copy(const std::string& path) {
  remove_quietly(path);
  const std::scoped_lock lock(copies_mutex);
  copies.erase(path);
}

void copy_tree(const std::string& from, const std::string& to, int levels) {
  if (levels == 0) throw invalid_argument("Folders nest more than {} deep at {}", kMostLevels, from);
  for (const std::string& name : list_directory(from)) {
    if (name.empty() || name == "." || name == "..") continue;  // An object's key may have any parts.
    const std::string source = join_path(from, name);
    const std::string target = join_path(to, name);
    if (is_directory(source)) {
      if (mkdir(c_path(target), S_IRWXU) != 0) throw file_error("create", target);
      copy_tree(source, target, levels - 1);
    } else {
      copy_file(source, target);
    }
  }
}

}  // namespace

LocalFolder::LocalFolder(const std::string& source) : path_(source), is_copy_(!is_local(source)) {
  if (!is_copy_) return;
  path_ = new_private_folder();
  try {
    copy_tree(source, path_, kMostLevels);
  } catch (...) {
    remove_copy(path_);
    throw;
  }
}

LocalFolder::~LocalFolder() {
  if (is_copy_) remove_copy(path_);
}

void LocalFolder::drop_copied_variables() const {
  if (is_copy_) remove_quietly(join_path(path_, kVariablesFolder));
}

void LocalFolder::remove_all_copies() {
  const std::scoped_lock lock(copies_mutex);
  for (const std::string& path : copies) {
    const std::string aside = path + ".old";  // Where a copy that is under way can add nothing.
    remove_quietly(std::rename(path.c_str(), aside.c_str()) == 0 ? aside : path);
  }
}

}  // namespace tensormill::serving
