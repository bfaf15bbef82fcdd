#include "python/model_facts.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/set.h>

#include "models/graph_file.h"
#include "models/saved_model_files.h"
#include "python/paths.h"

namespace tensormill::python {
namespace {

using Infos = std::map<std::string, TensorInfo>;

Infos flattened(const Infos& infos) {
  Infos dense;
  for (const auto& [name, info] : infos) {
    for (auto& part : dense_parts(name, info)) dense.insert(std::move(part));
  }
  return dense;
}

std::vector<std::string> asset_names(const MetaGraph& meta_graph) {
  std::vector<std::string> names;
  for (const Asset& asset : meta_graph.assets()) names.push_back(asset.file_name);
  return names;
}

}  // namespace

void bind_model_facts(nb::module_& module, nb::class_<MetaGraph>& meta_graph_class) {
  nb::class_<TensorInfo>(module, "TensorInfo")
      .def_ro("name", &TensorInfo::name)
      .def_ro("dtype", &TensorInfo::dtype)
      .def_ro("shape", &TensorInfo::shape);
  nb::class_<SignatureDef>(module, "SignatureDef")
      .def_prop_ro("inputs", [](const SignatureDef& signature) { return flattened(signature.inputs); })
      .def_prop_ro("outputs", [](const SignatureDef& signature) { return flattened(signature.outputs); })
      .def_ro("method_name", &SignatureDef::method_name)
      .def_ro("defaults", &SignatureDef::defaults);
  nb::class_<SaverDef>(module, "SaverDef")
      .def_ro("filename_tensor", &SaverDef::filename_tensor)
      .def_ro("restore_op", &SaverDef::restore_op);
  meta_graph_class.def_prop_ro("tags", &MetaGraph::tags)
      .def_prop_ro("tensorflow_version", &MetaGraph::tensorflow_version)
      .def_prop_ro("signatures", &MetaGraph::signatures, nb::rv_policy::copy)
      .def_prop_ro("saver", &MetaGraph::saver, nb::rv_policy::copy)
      .def_prop_ro("init_op", &MetaGraph::init_op)
      .def_prop_ro("asset_names", asset_names)
      .def("missing_ops", [](const MetaGraph& meta_graph) { return missing_ops(meta_graph.graph_def()); })
      .def("serialized_graph_def",
           [](const MetaGraph& meta_graph) { return to_bytes(meta_graph.serialized_graph_def()); });

  module.def("read_meta_graphs", [](const Path& folder) { return read_saved_model(folder.text); }, WithoutGil());
  module.def(
      "read_graph_file",
      [](const Path& path) {
        const GraphFile file = read_graph_file(path.text);
        return std::pair(file.meta_graph, file.is_bare);
      },
      WithoutGil());
  module.def("graph_def_text", [](const nb::bytes& graph_def) { return to_bytes(graph_def_text(view_of(graph_def))); });
  module.def("missing_ops_for_step", missing_ops_for_step, WithoutGil());
}

}  // namespace tensormill::python
