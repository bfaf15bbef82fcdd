// The functions that one import may call, and what building its nodes would take. That is known before any is built, so
// that an absurd file is refused at once. One thread uses it, and the messages must outlive it.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "graph/function_library.h"
#include "graph/import/stored_graph.h"

namespace tensorflow {
class NameAttrList;
class OpList;
}  // namespace tensorflow

namespace tensormill {

// How a stored node is built.
enum class Form : uint8_t {
  kRegistered,  // As the op of its name.
  kLoopPart,    // Enter, Exit, NextIteration or LoopCond.
  kCall,
  kIf,
  kCase,
  kWhile,
  kGradient,  // SymbolicGradient.
  kMissing,
};

// What a node amounts to, with the functions that it names.
struct Survey {
  int64_t size = 0;  // In nodes, inputs and outputs.
  int depth = 0;     // Of calls within calls.
  bool has_effects = false;
  std::set<std::string> missing_ops;

  void add(const Survey& other);
};

// A function with values for its attributes.
struct StoredFunction {
  std::string name;
  std::shared_ptr<const tensorflow::FunctionDef> instance;  // If it has attributes.
  std::vector<DType> argument_dtypes;
  StoredGraph graph;
  std::vector<int> effects;  // The nodes that a call runs even if no result needs them.
  Survey survey;             // Of those and of what the results need.
};

class StoredFunctions {
 public:
  // A name is looked up in `stored`, and then in `library`. Any of the three may be null.
  StoredFunctions(std::shared_ptr<const tensorflow::FunctionDefLibrary> stored, const FunctionLibrary* library,
                  const tensorflow::OpList* producer_ops);

  // Those of a GraphDef alone.
  explicit StoredFunctions(const tensorflow::GraphDef& def);

  const std::shared_ptr<const tensorflow::FunctionDefLibrary>& stored() const { return message_; }

  Form form_of(const tensorflow::NodeDef& node) const;
  Ports ports_of(const tensorflow::NodeDef& node) const;  // Empty if nothing tells them.

  // These give null, or nothing, for a name that they lack.
  const tensorflow::FunctionDef* find(const std::string& name) const;
  const tensorflow::OpDef* producer_op(const std::string& name) const;
  std::string gradient_of(const std::string& name) const;

  // The functions that the nodes name, and those that they name in turn.
  std::vector<const tensorflow::FunctionDef*> reached_by(std::vector<const tensorflow::NodeDef*> nodes) const;

  // These throw for a function that is missing, malformed or recursive, and past a limit.
  const StoredFunction& function(const tensorflow::NameAttrList& call);
  const StoredFunction& function(const tensorflow::NodeDef& node, const std::string& attr);
  const StoredFunction& callee(const tensorflow::NodeDef& call);
  Survey survey(const tensorflow::NodeDef& node);

  // Throws if nodes of this survey may not be built.
  void check_size(const Survey& survey) const;

 private:
  const StoredFunction& function(const tensorflow::FunctionDef& def, const tensorflow::NodeDef& call);
  std::unique_ptr<StoredFunction> read(const tensorflow::FunctionDef& def, const tensorflow::NodeDef& bindings);
  void find_effects(StoredFunction& function, bool is_wary);
  void substitute(tensorflow::AttrValue& value, const tensorflow::NodeDef& bindings);
  void charge_instance(size_t bytes);
  void charge_constant(const tensorflow::NodeDef& node);

  std::shared_ptr<const tensorflow::FunctionDefLibrary> message_;
  const FunctionLibrary* library_;
  absl::flat_hash_map<std::string, const tensorflow::FunctionDef*> stored_;
  absl::flat_hash_map<std::string, std::string> gradients_;
  absl::flat_hash_map<std::string, const tensorflow::OpDef*> producer_ops_;
  absl::flat_hash_map<std::string, std::unique_ptr<StoredFunction>> read_;  // By name and attributes.
  std::vector<const tensorflow::FunctionDef*> being_read_;
  int64_t stored_edges_ = 0;  // With the nodes.
  size_t instance_bytes_ = 0;
  double constant_bytes_ = 0;
};

}  // namespace tensormill
