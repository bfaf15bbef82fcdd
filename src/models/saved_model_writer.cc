#include "models/saved_model_writer.h"

#include <algorithm>

#include "formats/messages.h"
#include "formats/tensor_proto.h"
#include "graph/static_value.h"
#include "models/conventions.h"
#include "models/meta_graph_export.h"
#include "models/saved_model_files.h"
#include "models/saver.h"
#include "models/signature_runner.h"
#include "tensormill/meta_graph.pb.h"

namespace tensormill {
namespace {

constexpr int kSchemaVersion = 1;
constexpr const char* kUnfinishedMark = "saved_model.pb.unfinished";

TensorInfo info_of(Output tensor) { return {.name = tensor.name(), .dtype = tensor.dtype(), .shape = tensor.shape()}; }

void write_info(Graph& graph, const TensorInfo& info, tensorflow::TensorInfo& proto) {
  proto.set_dtype(static_cast<tensorflow::DataType>(info.dtype));
  to_proto(info.shape, *proto.mutable_tensor_shape());
  const auto checked_name = [&](const TensorInfo& dense) { return tensor_named(graph, dense.name).name(); };
  if (info.encoding == TensorInfo::Encoding::kDense) {
    proto.set_name(checked_name(info));
  } else if (info.encoding == TensorInfo::Encoding::kComposite) {
    for (const TensorInfo& part : info.components) {
      write_info(graph, part, *proto.mutable_composite_tensor()->add_components());
    }
  } else if (info.components.size() == 3) {
    proto.mutable_coo_sparse()->set_indices_tensor_name(checked_name(info.components[0]));
    proto.mutable_coo_sparse()->set_values_tensor_name(checked_name(info.components[1]));
    proto.mutable_coo_sparse()->set_dense_shape_tensor_name(checked_name(info.components[2]));
  } else {
    throw invalid_argument("A sparse tensor has 3 components, not {}", info.components.size());
  }
}

void write_signature(Graph& graph, const SignatureDef& signature, tensorflow::SignatureDef& proto) {
  for (const auto& [name, info] : signature.inputs) write_info(graph, info, (*proto.mutable_inputs())[name]);
  for (const auto& [name, info] : signature.outputs) write_info(graph, info, (*proto.mutable_outputs())[name]);
  for (const auto& [name, value] : signature.defaults) to_proto(value, (*proto.mutable_defaults())[name]);
  proto.set_method_name(signature.method_name);
}

std::string path_in(Output asset) {
  const Tensor path = static_value(asset);
  if (path.dtype() != DType::kString || path.rank() != 0) {
    throw invalid_argument("The asset '{}' must be a constant string", asset.name());
  }
  return *path.data<std::string>();
}

void write_contents(SavedModelWriter& writer, Session& session, Graph& graph, const ModelExport& model) {
  auto message = std::make_shared<tensorflow::MetaGraphDef>();
  for (const std::string& tag : model.tags) message->mutable_meta_info_def()->add_tags(tag);
  for (const auto& [name, signature] : model.signatures) {
    write_signature(graph, signature, (*message->mutable_signature_def())[name]);
  }
  if (model.init_op != nullptr) {
    (*message->mutable_collection_def())[kMainOpCollection].mutable_node_list()->add_value(model.init_op->name());
  }
  for (const Output asset : model.assets) {
    tensorflow::AssetFileDef& proto = *message->add_asset_file_def();
    proto.mutable_tensor_info()->set_name(asset.name());
    proto.set_filename(writer.add_asset(path_in(asset)));
  }

  std::optional<SaverDef> saver = model.saver;
  if (const NamedVariables variables = variables_of(graph); !saver && !variables.empty()) {
    saver = add_saver(graph, variables);
  }
  if (saver) {
    save_variables(session, graph, *saver, writer.variables_prefix());
    tensorflow::SaverDef& proto = *message->mutable_saver_def();
    proto.set_filename_tensor_name(saver->filename_tensor);
    proto.set_save_tensor_name(saver->save_tensor);
    proto.set_restore_op_name(saver->restore_op);
    proto.set_version(tensorflow::SaverDef::V2);
  }

  export_meta_graph(graph, {.clear_devices = true, .strip_default_attrs = true}, *message);
  writer.finish(std::vector{MetaGraph(std::move(message))});
}

void remove_parts(const std::string& directory) {
  if (contains_saved_model(directory)) return;
  for (const char* name : {kAssetsFolder, kVariablesFolder}) {
    if (const std::string folder = join_path(directory, name); exists(folder)) remove_tree(folder);
  }
}

// A folder that holds anything else is someone's own, and so are the drafts in it.
void clear_killed_export(const std::string& directory) {
  const auto is_part = [](const std::string& name) {
    return name == kAssetsFolder || name == kVariablesFolder || name.starts_with(fmt::format(".{}", kBinaryModelFile));
  };
  if (!std::ranges::all_of(list_directory_if_any(directory), is_part)) return;
  sweep_drafts(directory, [&](const std::string& path) {
    if (name_of(path) == kUnfinishedMark) remove_parts(directory);
  });
}

}  // namespace

SavedModelWriter::SavedModelWriter(std::string directory) : directory_(std::move(directory)) {
  make_directories(directory_);
  clear_killed_export(directory_);
  if (!list_directory_if_any(directory_).empty()) {
    throw Error(Code::kAlreadyExists, fmt::format("Export directory already exists, and isn't empty: {}", directory_));
  }
}

void SavedModelWriter::mark_unfinished() {
  if (mark_ != nullptr) return;
  mark_ = std::make_unique<Draft>(join_path(directory_, kUnfinishedMark));
  mark_->close();
}

std::string SavedModelWriter::add_asset(const std::string& path) {
  std::string name = name_of(path);
  for (int suffix = 1; asset_sources_.contains(name); ++suffix) {
    if (asset_sources_.at(name) == path) return name;
    name = fmt::format("{}_{}", name_of(path), suffix);
  }
  const InputFile source(path);
  const std::string copy = asset_path(directory_, {.file_name = name});
  mark_unfinished();
  make_directories(directory_of(copy));
  Draft draft(copy);
  for_each_chunk(source, [&](std::string_view chunk) { draft.file().append(chunk); });
  draft.commit(copy);
  asset_sources_[name] = path;
  return name;
}

std::string SavedModelWriter::variables_prefix() {
  mark_unfinished();
  return tensormill::variables_prefix(directory_);
}

std::string SavedModelWriter::finish(std::span<const MetaGraph> meta_graphs, bool as_text) {
  if (meta_graphs.empty()) throw failed_precondition("A SavedModel needs a MetaGraph, but none was added");
  tensorflow::SavedModel model;
  model.set_saved_model_schema_version(kSchemaVersion);
  for (const MetaGraph& meta_graph : meta_graphs) *model.add_meta_graphs() = meta_graph.message();
  const std::string path = join_path(directory_, as_text ? kTextModelFile : kBinaryModelFile);
  write_message(path, model, as_text ? MessageForm::kText : MessageForm::kBinary);
  mark_.reset();
  return path;
}

void SavedModelWriter::discard() {
  asset_sources_.clear();
  try {
    remove_parts(directory_);
    mark_.reset();
  } catch (const Error&) {
    return;  // The failure that led here is the one to report.
  }
}

SignatureDef make_signature(const std::map<std::string, Output>& inputs, const std::map<std::string, Output>& outputs,
                            std::string method_name) {
  SignatureDef signature{.method_name = std::move(method_name)};
  for (const auto& [name, tensor] : inputs) signature.inputs[name] = info_of(tensor);
  for (const auto& [name, tensor] : outputs) signature.outputs[name] = info_of(tensor);
  return signature;
}

void write_saved_model(const std::string& directory, Session& session, Graph& graph, const ModelExport& model) {
  SavedModelWriter writer(directory);
  try {
    write_contents(writer, session, graph, model);
  } catch (...) {
    writer.discard();
    throw;
  }
}

}  // namespace tensormill
