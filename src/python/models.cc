// MetaGraphs, SavedModels, freezing and StableHLO. Whatever touches a file or runs a step releases the GIL.
#include <nanobind/stl/map.h>
#include <nanobind/stl/set.h>
#include <nanobind/stl/tuple.h>

#include "models/freeze.h"
#include "models/meta_graph_export.h"
#include "models/saved_model.h"
#include "models/saved_model_files.h"
#include "models/saved_model_writer.h"
#include "models/saver.h"
#include "python/bindings.h"
#include "python/model_facts.h"
#include "python/paths.h"
#include "stablehlo/export.h"

namespace tensormill::python {
namespace {

std::vector<std::string> import_into(const MetaGraph& meta_graph, Graph& graph, std::map<std::string, Output> input_map,
                                     std::map<std::string, Node*> control_map, bool clear_devices) {
  ImportOptions options{
      .input_map = std::move(input_map), .control_map = std::move(control_map), .clear_devices = clear_devices};
  return while_building([&] { return meta_graph.import_into(graph, std::move(options)).unused_keys; });
}

void restore(nb::handle session, Graph& graph, const MetaGraph& meta_graph, const Path& directory,
             const std::string& prefix) {
  Session& own = session_of(session);
  try {
    ReleasedGil gil;
    restore_saved_model(own, graph, meta_graph, directory.text, prefix,
                        {.is_interrupted = [&] { return gil.is_interrupted(); }});
  } catch (...) {
    if (PyErr_Occurred() == nullptr) throw current_error();
  }
  if (PyErr_Occurred() != nullptr) throw nb::python_error();  // A signal handler's, such as KeyboardInterrupt.
}

nb::bytes freeze(nb::handle session, Graph& graph, const nb::bytes& graph_def, const std::vector<std::string>& nodes,
                 std::optional<std::set<std::string>> only, std::set<std::string> except) {
  Session& own = session_of(session);
  const std::string_view serialized = view_of(graph_def);
  const FreezeOptions options{std::move(only), std::move(except)};
  return to_bytes(without_gil([&] { return convert_variables_to_constants(own, graph, serialized, nodes, options); }));
}

using Port = std::tuple<std::string, DType, Dims>;

std::tuple<nb::bytes, std::vector<Port>, std::vector<Port>> export_stablehlo(
    nb::handle session, const std::vector<std::tuple<std::string, Output, Dims>>& arguments,
    const std::vector<std::tuple<std::string, Output, Tensor>>& constants,
    const std::vector<std::tuple<std::string, Output>>& results) {
  stablehlo::Request request;
  for (const auto& [name, output, dims] : arguments) request.feeds.push_back({name, output, dims});
  for (const auto& [name, output, value] : constants) request.feeds.push_back({name, output, {}, value});
  for (const auto& [name, output] : results) request.fetches.push_back({name, output});
  Session& own = session_of(session);
  const stablehlo::Exported exported = without_gil([&] { return stablehlo::export_step(own, request); });
  const auto described = [](const std::vector<stablehlo::Port>& ports) {
    std::vector<Port> tuples;
    for (const auto& [name, dtype, dims] : ports) tuples.emplace_back(name, dtype, dims);
    return tuples;
  };
  return {to_bytes(exported.text), described(exported.arguments), described(exported.results)};
}

}  // namespace

void bind_models(nb::module_& module) {
  nb::class_<MetaGraph> meta_graph_class(module, "MetaGraph");
  meta_graph_class.def_static(
                      "read", [](const Path& path) { return MetaGraph::read(path.text); }, WithoutGil())
      .def_static("parse", [](const nb::bytes& serialized) { return MetaGraph::parse(view_of(serialized)); })
      .def("serialized", [](const MetaGraph& meta_graph) { return to_bytes(meta_graph.serialized()); })
      .def("import_into", import_into, "Gives the keys of the two maps that name nothing.");
  bind_model_facts(module, meta_graph_class);
  module.def("export_meta_graph", [](const Graph& graph, bool clear_devices, bool strip_default_attrs) {
    return to_bytes(while_building([&] { return export_meta_graph(graph, {clear_devices, strip_default_attrs}); }));
  });
  module.def("export_meta_graph", [](const nb::bytes& graph_def, bool clear_devices, bool strip_default_attrs) {
    return to_bytes(export_meta_graph(view_of(graph_def), {clear_devices, strip_default_attrs}));
  });

  module.def(
      "contains_saved_model", [](const Path& folder) { return contains_saved_model(folder.text); }, WithoutGil());
  module.def(
      "read_saved_model", [](const Path& folder, const Tags& tags) { return read_saved_model(folder.text, tags); },
      WithoutGil());
  module.def("restore_saved_model", restore);
  module.def("restore_namesakes", [](nb::handle session, Graph& graph, const Path& checkpoint) {
    Session& own = session_of(session);
    without_gil([&] { restore_namesakes(own, graph, variables_of(graph), checkpoint.text); });
  });

  nb::class_<SavedModelWriter>(module, "SavedModelWriter")
      .def(
          "__init__", [](SavedModelWriter* writer, const Path& folder) { new (writer) SavedModelWriter(folder.text); },
          WithoutGil())
      .def(
          "add_asset", [](SavedModelWriter& writer, const Path& file) { return writer.add_asset(file.text); },
          WithoutGil())
      .def(
          "variables_prefix", [](SavedModelWriter& writer) { return Path{writer.variables_prefix()}; }, WithoutGil())
      .def("discard", &SavedModelWriter::discard, WithoutGil())
      .def(
          "finish",
          [](SavedModelWriter& writer, const std::vector<MetaGraph>& meta_graphs, bool as_text) {
            return Path{writer.finish(meta_graphs, as_text)};
          },
          WithoutGil());

  module.def("extract_sub_graph", [](const nb::bytes& graph_def, const std::vector<std::string>& nodes) {
    return to_bytes(extract_sub_graph(view_of(graph_def), nodes));
  });
  module.def("convert_variables_to_constants", freeze, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(),
             nb::arg());
  module.def("export_stablehlo", export_stablehlo, "Gives the text, and the function's arguments and results.");
}

}  // namespace tensormill::python
