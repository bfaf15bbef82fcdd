// Reads the parts of a NodeDef message.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "graph/op_def.h"

namespace tensorflow {
class AttrValue;
class NodeDef;
class OpDef;
}  // namespace tensorflow

namespace tensormill {

// kInvalid for a tensorflow.DataType that Tensormill lacks.
DType dtype_if_known(int number);

// Null if the node has no such attribute.
const tensorflow::AttrValue* stored_attr(const tensorflow::NodeDef& node, const std::string& name);

// The op that a stored node's is built as. Null if there is none, and for the engine's own, which trust their makers.
const OpDef* registered_op(const tensorflow::NodeDef& node);

// What wrote a node.
struct Producer {
  int version;
  const tensorflow::OpDef* op;  // Its signature there, or null.
};

// Its attributes, as `op` takes them, but for functions. One that a later TensorFlow added is dropped if it keeps the
// op's old meaning. Throws kUnimplemented for any other that `op` lacks, and for a value that it does not allow.
Attrs attrs_of(const tensorflow::NodeDef& node, const OpDef& op, Producer producer);

// The shapes in an attribute, such as those that a node records of its outputs. None if it lacks that attribute.
std::vector<Shape> stored_shapes(const tensorflow::NodeDef& node, const std::string& attr = "_output_shapes");

// A run of inputs or outputs that have one name and one dtype, which is kInvalid if it is not known.
struct Port {
  std::string name;
  int64_t count;
  DType dtype;
};

// A signature, with its lists as long as one node's attributes make them.
struct Ports {
  Ports() = default;
  Ports(const tensorflow::NodeDef& node, const OpDef& op);
  Ports(const tensorflow::NodeDef& node, const tensorflow::OpDef& op);

  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

int64_t count_of(const std::vector<Port>& ports);
std::vector<DType> dtypes_of(const std::vector<Port>& ports);

}  // namespace tensormill
