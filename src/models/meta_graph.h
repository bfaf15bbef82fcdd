// A MetaGraphDef: a GraphDef, and what a program must know to use it. Reading one runs nothing and needs no op to
// exist.
//
// A MetaGraph never changes, and its copies share one message. Any thread may call it.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/tensor.h"
#include "graph/graph_import.h"

namespace tensorflow {
class GraphDef;
class MetaGraphDef;
}  // namespace tensorflow

namespace tensormill {

using Tags = std::set<std::string>;

inline constexpr const char* kServeTag = "serve";
inline constexpr const char* kDefaultSignature = "serving_default";
inline constexpr const char* kPredictMethod = "tensorflow/serving/predict";

// An input or output of a signature.
struct TensorInfo {
  enum class Encoding : uint8_t { kDense, kSparse, kComposite };

  Encoding encoding = Encoding::kDense;
  std::string name;               // Such as "x:0", if it is dense.
  DType dtype = DType::kInvalid;  // Invalid if the file does not say, or names one that Tensormill lacks.
  Shape shape;

  // The indices, values and dense shape of a sparse tensor, or the parts of a composite one, such as a ragged tensor.
  std::vector<TensorInfo> components;
};

// The dense tensors that it is made of, in order. Those of a sparse `x` are named `x/indices`, `x/values` and
// `x/dense_shape`, and those of a composite one `x/0`, `x/1` and so on.
std::vector<std::pair<std::string, TensorInfo>> dense_parts(const std::string& name, const TensorInfo& info);

struct SignatureDef {
  std::map<std::string, TensorInfo> inputs;
  std::map<std::string, TensorInfo> outputs;
  std::string method_name = kPredictMethod;
  std::map<std::string, Tensor> defaults;  // For the inputs that a caller may leave out.
};

using Signatures = std::map<std::string, SignatureDef>;

// A file that comes with a model. Its path is fed to `tensor` while the model is restored and initialized.
struct Asset {
  std::string tensor;
  std::string file_name;  // Within the model's folder `assets`.
};

// The nodes that write and read a checkpoint, whose prefix is fed to `filename_tensor`.
struct SaverDef {
  std::string filename_tensor;
  std::string save_tensor;
  std::string restore_op;
};

class MetaGraph {
 public:
  // These throw for a message that is damaged or contradicts itself. A file may be binary or text.
  explicit MetaGraph(std::shared_ptr<const tensorflow::MetaGraphDef> message);
  static MetaGraph parse(std::string_view serialized);
  static MetaGraph read(const std::string& path);

  const Tags& tags() const { return tags_; }
  const std::string& tensorflow_version() const;  // Of its writer, or empty.

  // Without those in which TensorFlow 2 names the init op and the train op.
  const Signatures& signatures() const { return signatures_; }

  const std::vector<Asset>& assets() const { return assets_; }
  const std::optional<SaverDef>& saver() const { return saver_; }

  // The node to run after restoring, however the file names it (main_op, legacy_init_op or a signature), or empty.
  const std::string& init_op() const { return init_op_; }

  const tensorflow::MetaGraphDef& message() const { return *message_; }
  const tensorflow::GraphDef& graph_def() const;
  std::string serialized() const;
  std::string serialized_graph_def() const;

  // Adds its nodes to a graph.
  ImportedGraph import_into(Graph& graph, ImportOptions options = {}) const;

 private:
  std::shared_ptr<const tensorflow::MetaGraphDef> message_;
  Tags tags_;
  Signatures signatures_;
  std::vector<Asset> assets_;
  std::optional<SaverDef> saver_;
  std::string init_op_;
};

}  // namespace tensormill
