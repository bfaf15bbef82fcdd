// Checkpoints and SavedModels of a session's variables, which Python and TensorFlow read. Any thread may call these.
#pragma once

#include <map>
#include <string>

#include "client/session.h"
#include "client/variable.h"
#include "models/saved_model_writer.h"
#include "models/saver.h"

namespace tensormill::client {

class Saver {
 public:
  // For the variables that the graph has now, so make it after the optimizer.
  explicit Saver(const Graph& graph) : graph_(graph), nodes_(add_saver(graph, variables_of(graph))) {}

  // For these alone, by their names in the checkpoint.
  Saver(const Graph& graph, const std::map<std::string, Variable>& variables) : graph_(graph) {
    NamedVariables named;
    for (const auto& [name, variable] : variables) named.emplace(name, variable.node);
    nodes_ = add_saver(graph, named);
  }

  // `prefix` is a path such as "runs/model-100", to which each file adds a suffix.
  void save(const Session& session, const std::string& prefix) const {
    save_variables(session.engine(), graph_, nodes_, prefix);
  }
  void restore(const Session& session, const std::string& prefix) const {
    restore_variables(session.engine(), graph_, nodes_, prefix);
  }

 private:
  Graph graph_;
  SaverDef nodes_;
};

// The folder must be new or empty.
inline void write_saved_model(const std::string& directory, const Session& session, const ModelExport& model) {
  tensormill::write_saved_model(directory, session.engine(), session.graph(), model);
}

// The same for a model with the tag "serve" and the one signature "serving_default".
inline void write_saved_model(const std::string& directory, const Session& session,
                              const std::map<std::string, Output>& inputs,
                              const std::map<std::string, Output>& outputs) {
  ModelExport model;
  model.signatures.emplace(kDefaultSignature, make_signature(inputs, outputs));
  write_saved_model(directory, session, model);
}

}  // namespace tensormill::client
