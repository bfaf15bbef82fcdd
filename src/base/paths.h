// Paths as text. A path is local, or a URL such as "memory://logs/model". None of these functions touches a file.
#pragma once

#include <string>
#include <string_view>

namespace tensormill {

// What comes before "://", or nothing for a path that is no URL.
std::string_view scheme_of(std::string_view path);

// Whether it has no scheme, or the scheme "file".
bool is_local(std::string_view path);

// "a/b/c" has the directory "a/b" and the name "c". The directory of a bare name is ".", and that of "s://a" is "s://".
std::string directory_of(const std::string& path);
std::string name_of(const std::string& path);

// With a slash between them, unless the directory is empty or ends in one.
std::string join_path(std::string_view directory, std::string_view name);

}  // namespace tensormill
