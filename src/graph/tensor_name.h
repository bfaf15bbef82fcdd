// How graphs, signatures and callers name a tensor: "node:1", or "node" for its first output.
#pragma once

#include <absl/strings/numbers.h>

#include <string_view>

namespace tensormill {

struct TensorName {
  static TensorName parse(std::string_view text) {
    const size_t colon = text.find(':');
    if (colon == std::string_view::npos) return {text, 0};
    int index = 0;
    const bool is_number = absl::SimpleAtoi({text.data() + colon + 1, text.size() - colon - 1}, &index);
    return {text.substr(0, colon), is_number ? index : -1};
  }

  std::string_view node;  // A view of the text.
  int index;              // Negative if what follows the colon is no index.
};

}  // namespace tensormill
