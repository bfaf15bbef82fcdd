// Finds a model's versions: the folders in its base path whose names are numbers. Any thread may call these.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <string>

namespace tensormill::serving {

template <typename T>
using ByVersion = std::map<int64_t, T, std::greater<>>;  // The highest comes first.

// Their paths. Throws if the base path cannot be listed.
ByVersion<std::string> list_versions(const std::string& base_path);

// Changes whenever a file of the SavedModel comes, goes or is written to, as while it is being copied.
size_t fingerprint_of(const std::string& folder);

}  // namespace tensormill::serving
