#include "models/meta_graph.h"

#include <array>

#include "formats/messages.h"
#include "formats/tensor_proto.h"
#include "models/conventions.h"
#include "tensormill/meta_graph.pb.h"

namespace tensormill {
namespace {

using tensorflow::MetaGraphDef;

// A signature that no one calls must not keep a model from loading.
DType dtype_or_invalid(int number) try { return dtype_numbered(number); } catch (const Error&) {
  return DType::kInvalid;
}

TensorInfo info_of(const tensorflow::TensorInfo& proto) {
  TensorInfo info{.name = proto.name(), .dtype = dtype_or_invalid(proto.dtype())};
  if (proto.has_tensor_shape()) info.shape = from_proto(proto.tensor_shape());
  if (proto.has_coo_sparse()) {
    const auto& sparse = proto.coo_sparse();
    const int64_t rank = info.shape.rank();
    info.encoding = TensorInfo::Encoding::kSparse;
    info.components = {{.name = sparse.indices_tensor_name(), .dtype = DType::kInt64, .shape = {kUnknown, rank}},
                       {.name = sparse.values_tensor_name(), .dtype = info.dtype, .shape = {kUnknown}},
                       {.name = sparse.dense_shape_tensor_name(), .dtype = DType::kInt64, .shape = {rank}}};
  } else if (proto.has_composite_tensor()) {
    info.encoding = TensorInfo::Encoding::kComposite;
    for (const auto& component : proto.composite_tensor().components()) info.components.push_back(info_of(component));
  }
  return info;
}

SignatureDef signature_of(const tensorflow::SignatureDef& proto) {
  SignatureDef signature{.method_name = proto.method_name()};
  for (const auto& [name, info] : proto.inputs()) signature.inputs[name] = info_of(info);
  for (const auto& [name, info] : proto.outputs()) signature.outputs[name] = info_of(info);
  for (const auto& [name, value] : proto.defaults()) signature.defaults[name] = from_proto(value);
  return signature;
}

const tensorflow::CollectionDef& collection(const MetaGraphDef& message, const std::string& key) {
  const auto found = message.collection_def().find(key);
  return found == message.collection_def().end() ? tensorflow::CollectionDef::default_instance() : found->second;
}

std::vector<Asset> assets_of(const MetaGraphDef& message) {
  std::vector<Asset> assets;
  const auto add = [&](const tensorflow::AssetFileDef& asset) {
    assets.push_back({asset.tensor_info().name(), asset.filename()});
  };
  for (const auto& asset : message.asset_file_def()) add(asset);
  if (!assets.empty()) return assets;
  for (const auto& packed : collection(message, kAssetsCollection).any_list().value()) {
    add(parse_message<tensorflow::AssetFileDef>(packed.value(), MessageForm::kBinary, "An entry of its assets"));
  }
  return assets;
}

std::string init_op_of(const MetaGraphDef& message) {
  if (const auto signature = message.signature_def().find(kInitSignature); signature != message.signature_def().end()) {
    const auto& outputs = signature->second.outputs();
    if (!outputs.contains(kInitSignature)) throw data_loss("The signature {} names no op", kInitSignature);
    return outputs.at(kInitSignature).name();
  }
  for (const char* key : {kMainOpCollection, kLegacyInitOpCollection}) {
    const auto& names = collection(message, key).node_list().value();
    if (names.size() > 1) throw data_loss("The collection {} must hold one op, but holds {}", key, names.size());
    if (!names.empty()) return names[0];
  }
  return "";
}

}  // namespace

std::vector<std::pair<std::string, TensorInfo>> dense_parts(const std::string& name, const TensorInfo& info) {
  constexpr std::array kSparseParts{"indices", "values", "dense_shape"};
  if (info.encoding == TensorInfo::Encoding::kDense) return {{name, info}};
  std::vector<std::pair<std::string, TensorInfo>> parts;
  for (size_t i = 0; i < info.components.size(); ++i) {
    const std::string part = info.encoding == TensorInfo::Encoding::kSparse ? kSparseParts.at(i) : std::to_string(i);
    for (auto& each : dense_parts(name + '/' + part, info.components[i])) parts.push_back(std::move(each));
  }
  return parts;
}

MetaGraph::MetaGraph(std::shared_ptr<const MetaGraphDef> message)
    : message_(std::move(message)),
      tags_(message_->meta_info_def().tags().begin(), message_->meta_info_def().tags().end()),
      assets_(assets_of(*message_)),
      init_op_(init_op_of(*message_)) {
  for (const auto& [name, signature] : message_->signature_def()) {
    if (name != kInitSignature && name != kTrainSignature) signatures_[name] = signature_of(signature);
  }
  if (const auto& saver = message_->saver_def(); !saver.restore_op_name().empty()) {
    saver_ = {saver.filename_tensor_name(), saver.save_tensor_name(), saver.restore_op_name()};
  }
}

MetaGraph MetaGraph::parse(std::string_view serialized) {
  auto message = std::make_shared<MetaGraphDef>();
  parse_message(serialized, MessageForm::kBinary, "The message", *message);
  return MetaGraph(std::move(message));
}

MetaGraph MetaGraph::read(const std::string& path) {
  auto message = std::make_shared<MetaGraphDef>();
  read_message(path, *message);
  if (!message->has_graph_def()) {
    throw data_loss("{} is not a MetaGraphDef with a graph: it is empty, cut short, or of another kind", path);
  }
  return naming_source(path, [&] { return MetaGraph(std::move(message)); });
}

const std::string& MetaGraph::tensorflow_version() const { return message_->meta_info_def().tensorflow_version(); }
const tensorflow::GraphDef& MetaGraph::graph_def() const { return message_->graph_def(); }
std::string MetaGraph::serialized() const { return serialize_message(*message_, MessageForm::kBinary); }
std::string MetaGraph::serialized_graph_def() const { return serialize_message(graph_def(), MessageForm::kBinary); }

ImportedGraph MetaGraph::import_into(Graph& graph, ImportOptions options) const {
  const auto& info = message_->meta_info_def();
  if (info.has_stripped_op_list()) options.producer_ops = &info.stripped_op_list();
  options.keeps_anonymous_tables = true;
  return import_graph_def(graph, graph_def(), options);
}

}  // namespace tensormill
