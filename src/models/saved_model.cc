#include "models/saved_model.h"

#include <absl/strings/str_join.h>

#include "base/file_system.h"
#include "models/conventions.h"
#include "models/saved_model_files.h"
#include "models/saver.h"

namespace tensormill {
namespace {

class Restorer {
 public:
  Restorer(Session& session, Graph& graph, const std::string& prefix, const RunOptions& options)
      : session_(session), graph_(graph), prefix_(prefix), options_(options) {}

  void restore(const MetaGraph& meta_graph, const std::string& directory) {
    for (const Asset& asset : meta_graph.assets()) {
      assets_[tensor_named(graph_, prefix_ + asset.tensor).name()] = asset_path(directory, asset);
    }
    const std::string checkpoint = variables_prefix(directory);
    const std::optional<SaverDef>& saver = meta_graph.saver();
    if (!is_file(checkpoint + ".index")) {
      if (saver && !variables().empty()) throw not_found("The model has variables, but no {}.index", checkpoint);
    } else if (saver) {
      run(prefix_ + saver->restore_op, {{tensor_named(graph_, prefix_ + saver->filename_tensor).name(), checkpoint}});
    } else {
      restore_namesakes(session_, graph_, variables(), checkpoint);
    }
    if (!meta_graph.init_op().empty()) run(prefix_ + meta_graph.init_op(), {});
  }

 private:
  using Paths = std::map<std::string, std::string>;  // By the tensors that they are fed to.

  // By their stored names.
  NamedVariables variables() const {
    NamedVariables stored;
    for (const auto& [name, node] : variables_of(graph_)) {
      if (name.starts_with(prefix_)) stored[name.substr(prefix_.size())] = node;
    }
    return stored;
  }

  void run(const std::string& op, Paths paths) {
    paths.insert(assets_.begin(), assets_.end());
    Signature step{.targets = {&node_named(graph_, op)}};
    std::vector<Tensor> feeds;
    for (const auto& [tensor, path] : paths) {
      step.feeds.push_back(tensor_named(graph_, tensor));
      feeds.push_back(Tensor::scalar(path));
    }
    session_.run(*session_.prepare(step), feeds, options_);
  }

  Session& session_;
  Graph& graph_;
  const std::string& prefix_;
  const RunOptions& options_;
  Paths assets_;
};

}  // namespace

void restore_saved_model(Session& session, Graph& graph, const MetaGraph& meta_graph, const std::string& directory,
                         const std::string& prefix, const RunOptions& options) {
  naming_source(directory, [&] { Restorer(session, graph, prefix, options).restore(meta_graph, directory); });
}

MetaGraph load_saved_model(Session& session, Graph& graph, const std::string& directory, const Tags& tags,
                           const RunOptions& options) {
  MetaGraph meta_graph = read_saved_model(directory, tags);
  naming_source(directory, [&] { meta_graph.import_into(graph, {.uniquify_names = false}); });
  restore_saved_model(session, graph, meta_graph, directory, "", options);
  return meta_graph;
}

SavedModel::SavedModel(const std::string& directory, const Tags& tags, SessionOptions options)
    : graph_(std::make_shared<Graph>()) {
  options.allow_soft_placement = true;
  session_ = std::make_shared<Session>(graph_, options);
  signatures_ = load_saved_model(*session_, *graph_, directory, tags).signatures();
}

SignatureRunner SavedModel::signature(const std::string& name, const std::vector<std::string>& outputs) const {
  if (const auto found = signatures_.find(name); found != signatures_.end()) {
    return {session_, *graph_, found->second, outputs};
  }
  const auto key = [](std::string* text, const auto& entry) { *text += entry.first; };
  throw not_found("The model has no signature '{}'. It has [{}]", name, absl::StrJoin(signatures_, ", ", key));
}

}  // namespace tensormill
