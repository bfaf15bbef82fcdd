// Loads a SavedModel of TensorFlow 1 or 2. Errors name the model's folder or the file in it.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "models/meta_graph.h"
#include "models/signature_runner.h"
#include "runtime/session.h"

namespace tensormill {

// A loaded model, with a graph and a session of its own. Any thread may call it.
//
//     const SavedModel model("half_plus_two/1");
//     const Tensor y = model.signature()({{"x", x}}).at("y");
class SavedModel {
 public:
  // Nodes that name a device which the session lacks run on one that it has.
  explicit SavedModel(const std::string& directory, const Tags& tags = {kServeTag}, SessionOptions options = {});

  const std::shared_ptr<Graph>& graph() const { return graph_; }
  const std::shared_ptr<Session>& session() const { return session_; }
  const Signatures& signatures() const { return signatures_; }

  // Plans a signature, to give the named outputs or else all of them. Keep the result: it may outlive the model.
  SignatureRunner signature(const std::string& name = kDefaultSignature,
                            const std::vector<std::string>& outputs = {}) const;

 private:
  std::shared_ptr<Graph> graph_;
  std::shared_ptr<Session> session_;
  Signatures signatures_;
};

// Adds the MetaGraph with exactly these tags to `graph`, which `session` runs, and restores it.
MetaGraph load_saved_model(Session& session, Graph& graph, const std::string& directory, const Tags& tags,
                           const RunOptions& options = {});

// The last step of loading: reads the variables and runs the init op, with the assets' paths fed. `graph` already holds
// the MetaGraph's nodes, with `prefix` before their names.
void restore_saved_model(Session& session, Graph& graph, const MetaGraph& meta_graph, const std::string& directory,
                         const std::string& prefix = "", const RunOptions& options = {});

}  // namespace tensormill
