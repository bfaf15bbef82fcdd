#pragma once

namespace tensormill {

// The version of these headers. C++ code that is compiled against one version works with that version's library alone.
inline constexpr const char* kVersion = "0.3.0";

}  // namespace tensormill
