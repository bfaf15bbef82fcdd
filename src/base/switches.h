#pragma once

#include <cstdlib>
#include <string_view>

namespace tensormill {

// Whether an environment variable is set to 1.
inline bool is_switched_on(const char* variable) {
  const char* const setting = std::getenv(variable);
  return setting != nullptr && std::string_view(setting) == "1";
}

}  // namespace tensormill
