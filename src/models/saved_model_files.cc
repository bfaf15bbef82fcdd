#include "models/saved_model_files.h"

#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <algorithm>

#include "base/file_system.h"
#include "formats/messages.h"
#include "models/conventions.h"
#include "tensormill/meta_graph.pb.h"

namespace tensormill {
namespace {

constexpr uint64_t kLoadedBytesPerGraphByte = 12;

std::string model_file(const std::string& directory) {
  for (const char* name : {kBinaryModelFile, kTextModelFile}) {
    if (is_file(join_path(directory, name))) return join_path(directory, name);
  }
  if (is_file(directory)) throw not_found("{} is a file, but a SavedModel is loaded by its folder", directory);
  throw not_found("SavedModel file does not exist at: {}", join_path(directory, "{saved_model.pbtxt|saved_model.pb}"));
}

std::string describe(const Tags& tags) { return fmt::format("[{}]", absl::StrJoin(tags, ", ")); }

uint64_t size_of_files(const std::string& folder) {
  uint64_t size = 0;
  for (const std::string& name : list_directory_if_any(folder)) {
    if (const std::string path = join_path(folder, name); is_file(path)) size += InputFile(path).size();
  }
  return size;
}

}  // namespace

bool contains_saved_model(const std::string& directory) {
  return is_file(join_path(directory, kBinaryModelFile)) || is_file(join_path(directory, kTextModelFile));
}

std::vector<MetaGraph> read_saved_model(const std::string& directory) {
  const std::string path = model_file(directory);
  auto model = read_message<tensorflow::SavedModel>(path);
  if (model.meta_graphs().empty()) throw data_loss("{} holds no MetaGraph: it is empty or of another kind", path);
  std::vector<MetaGraph> meta_graphs;
  for (tensorflow::MetaGraphDef& message : *model.mutable_meta_graphs()) {
    naming_source(path,
                  [&] { meta_graphs.emplace_back(std::make_shared<tensorflow::MetaGraphDef>(std::move(message))); });
  }
  return meta_graphs;
}

MetaGraph read_saved_model(const std::string& directory, const Tags& tags) {
  std::vector<std::string> others;
  for (MetaGraph& meta_graph : read_saved_model(directory)) {
    if (meta_graph.tags() == tags) return std::move(meta_graph);
    others.push_back(describe(meta_graph.tags()));
  }
  throw not_found("No MetaGraph has the tags {} in {}, which has {}", describe(tags), model_file(directory),
                  absl::StrJoin(others, " and "));
}

std::string variables_prefix(const std::string& directory) {
  return join_path(join_path(directory, kVariablesFolder), "variables");
}

std::string asset_path(const std::string& directory, const Asset& asset) {
  const std::string& name = asset.file_name;
  const std::vector<std::string> parts = absl::StrSplit(name, '/');
  if (name.starts_with('/') || name.find('\0') != std::string::npos || std::ranges::count(parts, "..") > 0) {
    throw invalid_argument("The asset '{}' is not within {}", name, join_path(directory, kAssetsFolder));
  }
  return join_path(join_path(directory, kAssetsFolder), name);
}

uint64_t estimate_loaded_size(const std::string& directory) {
  return kLoadedBytesPerGraphByte * InputFile(model_file(directory)).size() +
         size_of_files(join_path(directory, kVariablesFolder)) + size_of_files(join_path(directory, kAssetsFolder));
}

}  // namespace tensormill
