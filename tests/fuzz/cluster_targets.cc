// What one task of a cluster reads from another. A share is read but never run, as a stored graph is.
#include "distributed/parcel.h"
#include "distributed/share_format.h"
#include "formats/messages.h"
#include "graph/graph_import.h"
#include "runtime/session.h"
#include "target.h"
#include "tensormill/distributed/tasks.pb.h"
#include "tensormill/graph.pb.h"

namespace tensormill::fuzz {
namespace {

using namespace distributed;

constexpr const char* kTask = "/job:a/task:0";

// An update, a kernel, a branch, and a loop that runs in place.
constexpr const char* kGraph = R"(
  node { name: "c" op: "Const" attr { key: "dtype" value { type: DT_INT32 } }
         attr { key: "value" value { tensor { dtype: DT_INT32 tensor_shape {} int_val: 3 } } } }
  node { name: "v" op: "VariableV2" attr { key: "dtype" value { type: DT_INT32 } }
         attr { key: "shape" value { shape {} } } }
  node { name: "a" op: "AssignAdd" input: ["v", "c"] attr { key: "use_locking" value { b: true } } }
  node { name: "w" op: "While" input: "a" attr { key: "T" value { list { type: DT_INT32 } } }
         attr { key: "cond" value { func { name: "test" } } } attr { key: "body" value { func { name: "twice" } } } }
  node { name: "l" op: "Less" input: ["w", "c"] }
  node { name: "s" op: "Switch" input: ["w", "l"] }
  node { name: "m" op: "Merge" input: ["s", "s:1"] }
  node { name: "y" op: "AsString" input: "m" }
  library {
    function { signature { name: "twice" input_arg { name: "a" type: DT_INT32 } output_arg { name: "b" type: DT_INT32 } }
               node_def { name: "n" op: "Add" input: ["a", "a"] } ret { key: "b" value: "n:z:0" } }
    function { signature { name: "test" input_arg { name: "a" type: DT_INT32 } output_arg { name: "b" type: DT_BOOL } }
               node_def { name: "n" op: "Less" input: ["a", "a"] } ret { key: "b" value: "n:z:0" } }
  }
  versions { producer: 134 })";

Seeds share_seeds() {
  const auto graph = std::make_shared<Graph>();
  const ImportedGraph nodes = import_graph_def(
      *graph, parse_message<tensorflow::GraphDef>(kGraph, MessageForm::kText, "A seed").SerializeAsString());
  Session session(graph);
  std::vector<Tensor> bulk;
  Exports exports(kTask);
  wire::Share share;
  write_share(*session.prepare({{}, {nodes.output("y")}}), {bulk, exports, 1}, share);
  share.clear_graph();  // It is an address, which would make each run's seed another.
  return {share.SerializeAsString()};
}

void read_any_share(std::string_view input) {
  static const auto site = std::make_shared<Site>(DeviceName(), SessionOptions());
  Graph graph;
  Environment environment({.isolates_state = true}, site);
  std::vector<Tensor> bulk;
  Exports exports(kTask);
  read_share(parse_message<wire::Share>(input, MessageForm::kBinary, "A share"), {bulk, exports}, graph, environment);
}

Seeds parcel_seeds() {
  Parcel parcel;
  Exports exports("/job:b/task:0");
  const Tensor handle(DType::kResource, {});
  *handle.data<Handle>() = std::make_shared<Object>();
  wire::Envelope::Transfer transfer;
  for (const Tensor& tensor :
       {Tensor::filled(DType::kFloat32, {2, 8192}, 1), Tensor::of_integers(DType::kInt16, {1, 2}),
        Tensor::scalar<std::string>("abc"), handle}) {
    ValueWriter{parcel.bulk, exports, 1}.write(tensor, *transfer.add_tensors());
  }
  parcel.head = transfer.SerializeAsString();
  return {outline_of(parcel)};
}

void read_parcel(std::string_view outline) {
  Parcel parcel = room_for(outline);
  Exports exports(kTask);
  const auto transfer = parse_message<wire::Envelope::Transfer>(parcel.head, MessageForm::kBinary, "A parcel");
  for (const wire::Value& value : transfer.tensors()) ValueReader{parcel.bulk, exports}.read(value);
}

void define_targets() {
  targets()["share"] = {share_seeds, read_any_share};
  targets()["parcel"] = {parcel_seeds, read_parcel};
}

const TargetFamily kFamily(define_targets);

}  // namespace
}  // namespace tensormill::fuzz
