// The folder of a SavedModel, read without running anything. Any thread may call these, and every error names its file.
//
//     saved_model.pb or saved_model.pbtxt    the MetaGraphs
//     variables/variables.*                  a checkpoint, which they share
//     assets/                                vocabularies and the like
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "models/meta_graph.h"

namespace tensormill {

bool contains_saved_model(const std::string& directory);

// All of its MetaGraphs.
std::vector<MetaGraph> read_saved_model(const std::string& directory);

// The one with exactly these tags. If there is none it throws kNotFound, and lists the tags that there are.
MetaGraph read_saved_model(const std::string& directory, const Tags& tags);

// The prefix of its checkpoint, which need not exist.
std::string variables_prefix(const std::string& directory);

// Throws if the asset's name leads out of the folder `assets`.
std::string asset_path(const std::string& directory, const Asset& asset);

// About how many bytes the loaded model takes before its first step, from the sizes of its files alone.
uint64_t estimate_loaded_size(const std::string& directory);

}  // namespace tensormill
