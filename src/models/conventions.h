// The names that TensorFlow gives the parts of a model, and how this layer's errors name a file.
#pragma once

#include <string_view>

#include "base/error.h"

namespace tensormill {

inline constexpr const char* kBinaryModelFile = "saved_model.pb";
inline constexpr const char* kTextModelFile = "saved_model.pbtxt";
inline constexpr const char* kAssetsFolder = "assets";
inline constexpr const char* kVariablesFolder = "variables";

inline constexpr const char* kAssetsCollection = "saved_model_assets";
inline constexpr const char* kMainOpCollection = "saved_model_main_op";
inline constexpr const char* kLegacyInitOpCollection = "legacy_init_op";
inline constexpr const char* kInitSignature = "__saved_model_init_op";
inline constexpr const char* kTrainSignature = "__saved_model_train_op";

// Calls `work`, and adds the path to any error that lacks it.
template <typename Work>
decltype(auto) naming_source(std::string_view path, Work work) {
  try {
    return work();
  } catch (const Error& error) {
    if (std::string_view(error.what()).find(path) != std::string_view::npos) throw;
    throw Error(error.code(), fmt::format("{}\n  while loading {}", error.what(), path));
  }
}

}  // namespace tensormill
