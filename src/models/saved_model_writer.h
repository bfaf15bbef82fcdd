// Writes a SavedModel that TensorFlow loads too. The model's own file comes last and appears whole, so the folder is no
// model until all of it is on disk.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/file_system.h"
#include "graph/graph.h"
#include "models/meta_graph.h"
#include "runtime/session.h"

namespace tensormill {

// Fills a model's folder piece by piece. It is for one thread at a time.
class SavedModelWriter {
 public:
  // Makes the folder, or clears what a killed export left in it. Throws kAlreadyExists if it holds anything else.
  explicit SavedModelWriter(std::string directory);

  // Copies a file into `assets`, once, and gives its name there. Different files of one name gain a suffix.
  std::string add_asset(const std::string& path);

  // Where the caller is to save the variables.
  std::string variables_prefix();

  // Writes the model's own file, and gives its path.
  std::string finish(std::span<const MetaGraph> meta_graphs, bool as_text = false);

  // After a failure, removes the assets and variables, so that the export can be tried again.
  void discard();

 private:
  void mark_unfinished();

  std::string directory_;
  std::unique_ptr<Draft> mark_;                       // Never committed: if it is left behind, the export was killed.
  std::map<std::string, std::string> asset_sources_;  // Paths, by their names in the model.
};

// A signature of dense tensors.
SignatureDef make_signature(const std::map<std::string, Output>& inputs, const std::map<std::string, Output>& outputs,
                            std::string method_name = kPredictMethod);

struct ModelExport {
  Signatures signatures;
  Tags tags = {kServeTag};
  Node* init_op = nullptr;        // Run after the variables are restored.
  std::vector<Output> assets;     // Constant paths, of files to copy into the model.
  std::optional<SaverDef> saver;  // If there is none, one for all variables is added to the graph.
};

// Writes `graph`, with the values that its variables have in `session`. The folder must be new or empty. A failure
// removes what was written. Any thread may call it.
void write_saved_model(const std::string& directory, Session& session, Graph& graph, const ModelExport& model);

}  // namespace tensormill
