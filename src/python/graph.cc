// Graphs, nodes, outputs and scopes. Python's classes keep the Graph alive for as long as they hold any of the others.
#include "graph/graph.h"
#include "graph/colocation.h"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>

#include <algorithm>

#include "graph/device_name.h"
#include "graph/scope.h"
#include "graph/static_value.h"
#include "python/attrs.h"
#include "python/bindings.h"

namespace tensormill::python {
namespace {

constexpr auto kReference = nb::rv_policy::reference;

void construct_graph(Graph* graph, nb::callable place) {
  new (graph) Graph();
  // Shared, so that copying the observer needs no GIL.
  graph->set_observer([place = std::make_shared<nb::callable>(std::move(place))](Node& node) {
    if (PyGILState_Check() == 0) return;  // The engine's own node, added in a step.
    node.set_source(user_line());
    (*place)(nb::cast(&node, kReference));
  });
}

Node& add_node(Graph& graph, std::string_view op, std::vector<Output> inputs, const nb::dict& attrs,
               const std::string& name) {
  return while_building([&]() -> Node& {
    return create_node(graph, op, std::move(inputs), attrs_from_python(OpRegistry::global().find(op), attrs), name);
  });
}

std::pair<std::string_view, nb::object> get_attr(const Node& node, std::string_view name) {
  const auto found = node.attrs().find(name);
  if (found == node.attrs().end()) {
    raise_building_error(invalid_argument("Operation '{}' has no attr named '{}'.", node.name(), name));
  }
  return {name_of(found->second.kind()), to_python(found->second)};
}

void set_device(Node& node, std::string_view device) {
  const auto lock = node.graph().lock();
  node.set_device(while_building([&] { return to_string(DeviceName::parse(device)); }));
}

void refine_shape(Output output, const Shape& shape) {
  while_building([&] { output.node->refine_shape(output.index, shape); });
}

std::vector<Node*> consumers(Output output) {
  const Graph& graph = output.graph();
  const auto lock = graph.lock();
  std::vector<Node*> nodes;
  for (int id = 0; id < graph.size(); ++id) {
    if (std::ranges::count(graph.node(id).inputs(), output) > 0) nodes.push_back(&graph.node(id));
  }
  return nodes;
}

Shape static_extents(Output vector) {
  const Tensor value = partial_value(vector);
  if (!value) {
    const int64_t length = vector.shape().rank() == 1 ? vector.shape()[0] : kUnknown;
    return length == kUnknown ? Shape() : Shape::of_rank(length);
  }
  Dims extents = value.integers();
  for (int64_t& extent : extents) extent = std::max(extent, kUnknown);
  return extents;
}

void bind_device_names(nb::module_& module) {
  using Text = std::optional<std::string>;
  using Number = std::optional<int>;
  module.def("parse_device", [](std::string_view text) {
    const DeviceName name = while_building([&] { return DeviceName::parse(text); });
    return std::tuple(name.job, name.replica, name.task, name.type, name.index);
  });
  module.def(
      "format_device",
      [](Text job, Number replica, Number task, Text type, Number index) {
        return to_string(DeviceName{std::move(job), replica, task, std::move(type), index});
      },
      nb::arg("job").none(), nb::arg("replica").none(), nb::arg("task").none(), nb::arg("type").none(),
      nb::arg("index").none());
}

}  // namespace

void bind_graph(nb::module_& module) {
  nb::class_<Node> node_class(module, "Node");

  nb::class_<Output>(module, "Output")
      .def(nb::init<Node*, int>())
      .def_ro("value_index", &Output::index)
      .def_ro("_node", &Output::node, kReference)
      .def_prop_ro("_dtype", &Output::dtype)
      .def_prop_ro("_is_ref", &Output::is_ref)
      .def_prop_ro("_shape", &Output::shape)
      .def("_admits", [](Output output, const Dims& dims) { return output.shape().admits(dims); })
      .def("_refine_shape", refine_shape, nb::arg("shape").none())
      .def("_consumers", consumers, kReference);

  node_class.def_prop_ro("id", &Node::id)
      .def_prop_ro("name", &Node::name)
      .def_prop_ro("type", &Node::type)
      .def_prop_ro("source", &Node::source)
      .def_prop_ro("is_in_branch_or_loop", [](const Node& node) { return node.context() != nullptr; })
      .def_prop_ro("is_in_function", [](const Node& node) { return enclosing_function(node.context()) != nullptr; })
      .def_prop_rw("device", &Node::device, set_device)
      .def("note_colocation", note_colocation, nb::arg("leader"))
      .def_prop_ro("inputs", &Node::inputs, nb::rv_policy::copy)
      .def_prop_ro("control_inputs", &Node::control_inputs, kReference)
      .def_prop_ro("output_count", &Node::output_count)
      .def("attr", get_attr);

  nb::class_<FlowContext>(module, "FlowContext").def_prop_ro("is_function", &FlowContext::is_function);

  nb::class_<Scope>(module, "Scope")
      .def_rw("prefix", &Scope::prefix)
      .def_rw("device", &Scope::device)
      .def_rw("control_inputs", &Scope::control_inputs, kReference)
      .def_rw("context", &Scope::context, kReference, nb::for_setter(nb::arg("context").none()));

  nb::class_<Graph>(module, "Graph")
      .def("__init__", construct_graph)
      .def_prop_ro("size", &Graph::size)
      .def_prop_ro("scope", &Graph::scope, kReference)
      .def_prop_rw("finalized", &Graph::is_finalized, &Graph::set_finalized)
      .def("node", &Graph::node, kReference)
      .def("find", &Graph::find, kReference, nb::sig("def find(self, name: str, /) -> Node | None"))
      .def("unique_name", &Graph::unique_name)
      .def("nested_prefix", nested_prefix)
      .def("create_node", add_node, kReference);

  module.def("static_value", static_value);
  module.def("static_extents", [](Output vector) { return while_building([&] { return static_extents(vector); }); });
  bind_device_names(module);
}

}  // namespace tensormill::python
