// Functions for kernels to call. Python holds one only to give it to a node as an attribute.
#include <nanobind/stl/function.h>
#include <nanobind/stl/pair.h>

#include "graph/function_builder.h"
#include "graph/op_def.h"
#include "python/bindings.h"

namespace tensormill::python {
namespace {

std::pair<const Function*, std::vector<Output>> add_function(Graph& graph, const std::string& name,
                                                             const std::vector<DType>& dtypes,
                                                             const std::vector<Shape>& shapes,
                                                             const FunctionBody& body) {
  Closure closure = while_building([&] { return build_function(graph, name, dtypes, shapes, body); });
  return {closure.function, std::move(closure.captured)};
}

// The copy of a placeholder could not be fed, and that of a variable, table or queue would be another, empty one.
const Function* add_dataset_factory(Output dataset, const std::string& name) {
  const auto may_copy = [](const Node& node) {
    if (node.type() == "VarHandleOp") return !node.attr<std::string>("shared_name").empty();
    const bool is_resource = node.output_count() > 0 && node.output_dtype(0) == DType::kResource;
    return !is_resource && node.op().role() != Role::kPlaceholder && node.op().role() != Role::kVariable;
  };
  return while_building([&] { return &copy_as_function(dataset, name, may_copy); });
}

}  // namespace

void bind_functions(nb::module_& module) {
  nb::class_<Function>(module, "Function").def_ro("name", &Function::name);
  module.def("build_function", add_function, nb::rv_policy::reference);
  module.def(
      "replace_inputs", [](Node& node, std::vector<Output> inputs) { node.redefine(std::move(inputs), node.attrs()); },
      "Only for a node that no step has used yet, and with inputs that do not depend on it.");
  module.def("dataset_factory", add_dataset_factory, nb::rv_policy::reference);
}

}  // namespace tensormill::python
