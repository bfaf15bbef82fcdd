#include "base/paths.h"

#include <absl/strings/ascii.h>

#include <algorithm>

namespace tensormill {
namespace {

constexpr std::string_view kAfterScheme = "://";

}  // namespace

std::string_view scheme_of(std::string_view path) {
  const size_t end = path.find(kAfterScheme);
  if (end == std::string_view::npos || !absl::ascii_isalpha(path.front())) return {};
  // Colons are for fsspec's chains, such as "simplecache::s3://".
  const auto is_allowed = [](char c) { return absl::ascii_isalnum(c) || std::string_view("+-._:").find(c) < 5; };
  const std::string_view scheme = path.substr(0, end);
  return std::ranges::all_of(scheme, is_allowed) ? scheme : std::string_view();
}

bool is_local(std::string_view path) {
  const std::string_view scheme = scheme_of(path);
  return scheme.empty() || scheme == "file";
}

std::string directory_of(const std::string& path) {
  const size_t slash = path.rfind('/');
  if (slash == std::string::npos) return ".";
  const std::string_view scheme = scheme_of(path);
  const size_t root = scheme.empty() ? 0 : scheme.size() + kAfterScheme.size();
  return path.substr(0, slash <= root ? slash + 1 : slash);
}

std::string name_of(const std::string& path) { return path.substr(path.rfind('/') + 1); }

std::string join_path(std::string_view directory, std::string_view name) {
  return std::string(directory).append(directory.empty() || directory.ends_with('/') ? "" : "/").append(name);
}

}  // namespace tensormill
