// A parser to be given arbitrary bytes: by libFuzzer under `make fuzz`, and by a seeded sweep under `make test`.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "memory_store.h"

namespace tensormill::fuzz {

// Where targets put their input, in the store of tests/cpp/memory_store.h.
inline constexpr const char* kFolder = "mock://input";

inline std::string file_with(std::string_view contents) {
  const std::string path = join_path(kFolder, "file");
  MemoryStore::fresh().put(path, contents);
  return path;
}

using Seeds = std::vector<std::string>;

struct Target {
  std::function<Seeds()> seeds;  // Valid inputs, as our own writers make them.
  std::function<void(std::string_view)> parse;
  bool names_file = false;  // Whether its errors must name kFolder.

  // Says whether the input was accepted. An exception other than a proper refusal passes on.
  bool accepts(std::string_view input) const {
    try {
      parse(input);
      return true;
    } catch (const Error& error) {
      const bool is_named = std::string_view(error.what()).find(kFolder) != std::string_view::npos;
      if (error.code() == Code::kInternal || (names_file && !is_named && error.code() != Code::kResourceExhausted))
        throw;
      return false;
    }
  }
};

// Each file of targets adds its own before main starts.
inline std::map<std::string, Target>& targets() {
  static std::map<std::string, Target> all;
  return all;
}

struct TargetFamily {
  explicit TargetFamily(void (*define)()) { define(); }
};

}  // namespace tensormill::fuzz
