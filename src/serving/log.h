// A model server's log: lines on standard error. Any thread may write to it.
#pragma once

#include <absl/strings/escaping.h>
#include <fmt/core.h>

#include <cstdio>
#include <string>
#include <utility>

namespace tensormill::serving {

// Names come from files and requests, so control characters are escaped.
template <typename... Args>
void log_line(fmt::format_string<Args...> format, Args&&... args) {
  std::string line;
  for (const char c : fmt::format(format, std::forward<Args>(args)...)) {
    line += (c >= 0 && c < ' ') || c == '\x7f' ? absl::CEscape({&c, 1}) : std::string(1, c);
  }
  std::fputs((line + '\n').c_str(), stderr);
}

}  // namespace tensormill::serving
