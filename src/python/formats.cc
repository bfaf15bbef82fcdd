// GraphDefs, checkpoints, records and event files. Whatever touches a file releases the GIL.
#include <nanobind/stl/map.h>

#include "base/file_system.h"
#include "formats/checkpoint/reader.h"
#include "formats/checkpoint/writer.h"
#include "formats/event_writer.h"
#include "formats/record_source.h"
#include "formats/records.h"
#include "formats/tensor_proto.h"
#include "graph/graph_def.h"
#include "graph/graph_import.h"
#include "python/bindings.h"
#include "python/paths.h"

namespace tensormill::python {
namespace {

void bind_graph_defs(nb::module_& module) {
  module.def("serialize_graph", [](const Graph& graph, bool add_shapes) {
    return to_bytes(while_building([&] { return export_graph_def(graph, add_shapes); }));
  });
  nb::class_<ImportedGraph>(module, "ImportedGraph")
      .def_ro("unused_keys", &ImportedGraph::unused_keys)
      .def(
          "node",
          [](const ImportedGraph& imported, const std::string& name) {
            return while_building([&] { return &imported.node(name); });
          },
          nb::rv_policy::reference)
      .def("output", [](const ImportedGraph& imported, const std::string& name) {
        return while_building([&] { return imported.output(name); });
      });
  module.def("import_graph", [](Graph& graph, const nb::bytes& serialized, std::map<std::string, Output> input_map,
                                std::map<std::string, Node*> control_map, const nb::bytes& producer_ops) {
    return while_building([&] {
      return import_graph_def(graph, view_of(serialized),
                              {.input_map = std::move(input_map), .control_map = std::move(control_map)},
                              view_of(producer_ops));
    });
  });
  module.def("serialize_node",
             [](const Node& node) { return to_bytes(while_building([&] { return export_node_def(node); })); });
  module.def("serialize_tensor", [](nb::handle array) { return to_bytes(serialize_tensor(copy_array(array))); });
  module.def("parse_tensor", [](const nb::bytes& serialized) { return to_numpy(parse_tensor(view_of(serialized))); });
}

void bind_checkpoints(nb::module_& module) {
  nb::class_<CheckpointReader>(module, "CheckpointReader")
      .def(
          "__init__", [](CheckpointReader* reader, const Path& prefix) { new (reader) CheckpointReader(prefix.text); },
          WithoutGil())
      .def("names", &CheckpointReader::names)
      .def("dtype", &CheckpointReader::dtype)
      .def("dims", &CheckpointReader::dims)
      .def("check_sizes", &CheckpointReader::check_sizes, WithoutGil())
      .def("read", [](const CheckpointReader& reader, const std::string& name) {
        return to_numpy(without_gil([&] { return reader.read(name); }));
      });
  module.def("find_checkpoint", [](const Path& prefix) { return find_checkpoint(prefix.text); }, WithoutGil());
  module.def(
      "v1_checkpoint_files",
      [](const Path& prefix) {
        std::vector<Path> files;
        for (std::string& file : v1_checkpoint_files(prefix.text)) files.push_back({std::move(file)});
        return files;
      },
      WithoutGil());
  module.def("delete_checkpoint", [](const Path& prefix) { delete_checkpoint(prefix.text); }, WithoutGil());
}

void bind_events(nb::module_& module) {
  nb::class_<EventWriter>(module, "EventWriter")
      .def(
          "__init__",
          [](EventWriter* writer, const Path& directory, const Path& suffix, const Path& stem) {
            new (writer) EventWriter(directory.text, suffix.text, stem.text);
          },
          WithoutGil())
      .def_prop_ro("path", [](const EventWriter& writer) { return Path{writer.path()}; })
      .def("sync", &EventWriter::sync, WithoutGil())
      .def("write", [](EventWriter& writer, const nb::bytes& event) {
        const std::string_view serialized = view_of(event);
        without_gil([&] { writer.write(serialized); });
      });

  module.def("count_lines", [](const Path& path) { return read_lines(path.text).size(); }, WithoutGil());
  module.def("framed_record", [](const nb::bytes& payload) { return to_bytes(framed_record(view_of(payload))); });

  // Only a generator holds one, which keeps a second thread out.
  nb::class_<RecordReader>(module, "RecordReader")
      .def(
          "__init__",
          [](RecordReader* reader, const Path& path, std::string_view compression) {
            new (reader) RecordReader(path.text, parse_compression(compression));
          },
          WithoutGil())
      .def("next", [](RecordReader& reader) -> std::optional<nb::bytes> {
        const std::optional<std::string> record = without_gil([&] { return reader.next(); });
        return record ? std::optional(to_bytes(*record)) : std::nullopt;
      });
}

}  // namespace

void bind_formats(nb::module_& module) {
  bind_graph_defs(module);
  bind_checkpoints(module);
  bind_events(module);
}

}  // namespace tensormill::python
