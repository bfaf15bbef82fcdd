// Adds a node for an op given by name. The generated builders of tensormill/ops.h are each one call of build().
#pragma once

#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "client/input.h"

namespace tensormill::client {

// What is given for one input of an op's signature. It refers to its source, so it lasts for one call.
struct Operands : std::span<const Input> {
  Operands(const Input& input) : span(&input, 1) {}
  Operands(const InputList& inputs) : span(inputs) {}
};

struct NamedAttr {
  const char* name;
  Attr value;
};

// Literals become constants, of the dtype that the op or the inputs beside them call for. `graph` may be null if any
// input is a value of a graph.
Node& build(tensormill::Graph* graph, std::string_view op, std::initializer_list<Operands> inputs,
            std::initializer_list<NamedAttr> attrs, const std::string& name);

// What the node gives for one output of its op's signature.
std::vector<Output> outputs_for(Node& node, int argument);
Output output_for(Node& node, int argument);

}  // namespace tensormill::client
