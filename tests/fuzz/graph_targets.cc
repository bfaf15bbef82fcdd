// The parsers that need the whole engine. Stored graphs are imported but never run: a graph may rightly loop for ever,
// or write files.
#include "formats/messages.h"
#include "graph/graph_def.h"
#include "graph/graph_import.h"
#include "memory_store.h"
#include "models/saved_model_files.h"
#include "runtime/session.h"
#include "target.h"
#include "tensormill/graph.pb.h"
#include "tensormill/meta_graph.pb.h"

namespace tensormill::fuzz {
namespace {

// A call, a While, an If, and a loop of Enter, Merge and Switch.
constexpr const char* kGraph = R"(
  node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_INT32 } } }
  node { name: "c" op: "Const" attr { key: "dtype" value { type: DT_INT32 } }
         attr { key: "value" value { tensor { dtype: DT_INT32 tensor_shape {} int_val: 3 } } } }
  node { name: "call" op: "twice" input: "x" }
  node { name: "while" op: "While" input: "call" attr { key: "T" value { list { type: DT_INT32 } } }
         attr { key: "cond" value { func { name: "test" } } } attr { key: "body" value { func { name: "twice" } } } }
  node { name: "if" op: "If" input: ["c", "while"] attr { key: "Tcond" value { type: DT_INT32 } }
         attr { key: "Tin" value { list { type: DT_INT32 } } } attr { key: "Tout" value { list { type: DT_INT32 } } }
         attr { key: "then_branch" value { func { name: "twice" } } }
         attr { key: "else_branch" value { func { name: "twice" } } } }
  node { name: "e" op: "Enter" input: "if" attr { key: "frame_name" value { s: "f" } } }
  node { name: "m" op: "Merge" input: ["e", "n"] }
  node { name: "l" op: "Less" input: ["m", "m"] }
  node { name: "lc" op: "LoopCond" input: "l" }
  node { name: "s" op: "Switch" input: ["m", "lc"] }
  node { name: "i" op: "Neg" input: "s:1" }
  node { name: "n" op: "NextIteration" input: "i" }
  node { name: "y" op: "Exit" input: "s" }
  library {
    function { signature { name: "twice" input_arg { name: "a" type: DT_INT32 } output_arg { name: "b" type: DT_INT32 } }
               node_def { name: "add" op: "Add" input: ["a", "a"] } ret { key: "b" value: "add:z:0" } }
    function { signature { name: "test" input_arg { name: "a" type: DT_INT32 } output_arg { name: "b" type: DT_BOOL } }
               node_def { name: "less" op: "Less" input: ["a", "a"] } ret { key: "b" value: "less:z:0" } }
  }
  versions { producer: 134 })";

constexpr const char* kMetaGraphFields = R"(
  meta_info_def { tags: "serve" }
  saver_def { filename_tensor_name: "c:0" save_tensor_name: "c:0" restore_op_name: "c" }
  collection_def { key: "saved_model_main_op" value { node_list { value: "c" } } }
  signature_def { key: "serving_default" value {
    inputs { key: "x" value { name: "x:0" dtype: DT_INT32 tensor_shape { dim { size: -1 } } } }
    outputs { key: "y" value { coo_sparse { values_tensor_name: "y:0" indices_tensor_name: "c:0"
                                            dense_shape_tensor_name: "c:0" } } } } }
  asset_file_def { tensor_info { name: "c:0" } filename: "words" })";

constexpr const char* kCsvGraph = R"(
  node { name: "line" op: "Placeholder" attr { key: "dtype" value { type: DT_STRING } } }
  node { name: "f" op: "Const" attr { key: "dtype" value { type: DT_FLOAT } }
         attr { key: "value" value { tensor { dtype: DT_FLOAT tensor_shape { dim { size: 1 } } } } } }
  node { name: "i" op: "Const" attr { key: "dtype" value { type: DT_INT64 } }
         attr { key: "value" value { tensor { dtype: DT_INT64 tensor_shape { dim { size: 0 } } } } } }
  node { name: "s" op: "Const" attr { key: "dtype" value { type: DT_STRING } }
         attr { key: "value" value { tensor { dtype: DT_STRING tensor_shape { dim { size: 1 } } } } } }
  node { name: "csv" op: "DecodeCSV" input: ["line", "f", "i", "s"]
         attr { key: "OUT_TYPE" value { list { type: [DT_FLOAT, DT_INT64, DT_STRING] } } } })";

template <typename T>
Seeds binary(const std::string& text) {
  return {serialize_message(parse_message<T>(text, MessageForm::kText, "A seed"), MessageForm::kBinary)};
}

std::string meta_graph_text() { return fmt::format("graph_def {{ {} }} {}", kGraph, kMetaGraphFields); }

void import_graph(std::string_view input) {
  Graph graph;
  import_graph_def(graph, input);
  export_graph_def(graph);
}

void import_meta_graph(std::string_view input) {
  Graph graph;
  MetaGraph::parse(input).import_into(graph);
}

void read_model(std::string_view input) {
  MemoryStore::fresh().put(join_path(kFolder, "saved_model.pb"), input);
  const MetaGraph meta_graph = read_saved_model(kFolder, {kServeTag});
  for (const Asset& asset : meta_graph.assets()) asset_path(kFolder, asset);
}

class CsvStep {
 public:
  void run(std::string_view line) {
    const Tensor feed = Tensor::scalar(std::string(line));
    session_.run(*plan_, {&feed, 1});
  }

 private:
  std::shared_ptr<Graph> graph_ = std::make_shared<Graph>();
  ImportedGraph nodes_ = import_graph_def(*graph_, binary<tensorflow::GraphDef>(kCsvGraph).front());
  Session session_{graph_};
  std::shared_ptr<const Plan> plan_ = session_.prepare({{nodes_.output("line")}, {nodes_.output("csv")}});
};

void define_targets() {
  targets()["graph_def"] = {[] { return binary<tensorflow::GraphDef>(kGraph); }, import_graph};
  targets()["meta_graph"] = {[] { return binary<tensorflow::MetaGraphDef>(meta_graph_text()); }, import_meta_graph};
  targets()["saved_model"] = {[] { return binary<tensorflow::SavedModel>("meta_graphs {" + meta_graph_text() + "}"); },
                              read_model, true};
  targets()["csv"] = {[] { return Seeds{R"(1.5e3, -7,"a ""quoted"", word")", ",0,"}; },
                      [](std::string_view line) {
                        static auto* const step = new CsvStep;
                        step->run(line);
                      }};
}

const TargetFamily kFamily(define_targets);

}  // namespace
}  // namespace tensormill::fuzz
