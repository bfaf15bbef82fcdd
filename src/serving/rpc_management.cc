#include <google/protobuf/stubs/common.h>

#include "serving/config.h"
#include "serving/manager.h"
#include "serving/rpc_messages.h"
#include "tensormill/meta_graph.pb.h"

namespace tensormill::serving {

std::string message_for_client(const Error& error) {
  constexpr size_t kMostBytes = 1024;
  std::string text(std::string_view(error.what()).substr(0, kMostBytes));
  // It writes only where the text is not UTF-8, and then over the bytes that it has read.
  google::protobuf::internal::UTF8CoerceToStructurallyValid(text, text.data(), '?');
  return text;
}

std::string serialize_signatures(const MetaGraph& meta_graph) {
  proto::SignatureDefMap signatures;
  for (const auto& [name, signature] : meta_graph.message().signature_def()) {
    proto::MessageEntry& entry = *signatures.add_signature_def();
    entry.set_key(name);
    entry.set_value(signature.SerializeAsString());
  }
  return signatures.SerializeAsString();
}

std::string get_model_metadata(Rpc& rpc, Manager& manager) {
  constexpr const char* kField = "signature_def";
  RequestArena arena(rpc);
  const auto& request = arena.parse<proto::ModelRequest>();
  if (request.metadata_field().empty()) throw invalid_argument("The request must ask for the field {}", kField);
  for (const std::string& field : request.metadata_field()) {
    if (field != kField) throw invalid_argument("The only metadata field is {}, not '{}'", kField, field);
  }
  const ServableHandle model = manager.find(spec_of(request.model_spec()));

  proto::MessageEntry any;
  any.set_key("type.googleapis.com/tensorflow.serving.SignatureDefMap");
  any.set_value(model->serialized_signatures());
  proto::GetModelMetadataResponse response;
  describe(*model, *response.mutable_model_spec());
  proto::MessageEntry& entry = *response.add_metadata();
  entry.set_key(kField);
  entry.set_value(any.SerializeAsString());
  return response.SerializeAsString();
}

std::string get_model_status(Rpc& rpc, Manager& manager) {
  RequestArena arena(rpc);
  proto::GetModelStatusResponse response;
  for (const VersionStatus& version : manager.status(spec_of(arena.parse<proto::ModelRequest>().model_spec()))) {
    auto& entry = *response.add_model_version_status();
    entry.set_version(version.version);
    entry.set_state(static_cast<int>(version.state));
    proto::StatusProto& status = *entry.mutable_status();
    if (version.error) {
      status.set_error_code(static_cast<int>(version.error->code()));
      status.set_error_message(message_for_client(*version.error));
    }
  }
  return response.SerializeAsString();
}

std::string reload_config(Rpc& rpc, Manager& manager) {
  RequestArena arena(rpc);
  const auto& request = arena.parse<proto::ReloadConfigRequest>();
  proto::ReloadConfigResponse response;
  response.mutable_status();
  for (const std::string& name : request.metric_names()) {
    auto& metric = *response.add_metric();
    metric.set_name(name);
    metric.set_int64_value_increase(manager.observer().counter_total(name));
  }
  manager.configure(models_of(request.config()), Manager::Author::kClient);
  for (auto& metric : *response.mutable_metric()) {
    metric.set_int64_value_increase(manager.observer().counter_total(metric.name()) - metric.int64_value_increase());
  }
  return response.SerializeAsString();
}

std::string check_health(Rpc& rpc, Manager& manager) {
  RequestArena arena(rpc);
  std::string_view service = arena.parse<proto::HealthCheckRequest>().service();
  if (constexpr std::string_view kPackage = "tensorflow.serving."; service.starts_with(kPackage)) {
    service.remove_prefix(kPackage.size());
  }
  if (!service.empty() && service != "ModelService" && service != "PredictionService") {
    throw not_found("There is no service '{}'", service);
  }
  proto::HealthCheckResponse response;
  response.set_status(manager.is_ready() ? proto::HealthCheckResponse::SERVING
                                         : proto::HealthCheckResponse::NOT_SERVING);
  return response.SerializeAsString();
}

}  // namespace tensormill::serving
