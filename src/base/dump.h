#pragma once

#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "base/error.h"

namespace tensormill {

// Prints a stage of compilation to standard error if TENSORMILL_DUMP names it, as in TENSORMILL_DUMP=step,schedule.
template <typename Stage>
void dump(std::string_view name, const Stage& stage) {
  static const char* const wanted = std::getenv("TENSORMILL_DUMP");
  if (wanted == nullptr || std::string_view(wanted).find(name) == std::string_view::npos) return;
  fmt::print(stderr, "== {}\n{}", name, to_string(stage));
}

}  // namespace tensormill
