#include "serving/config.h"

#include <algorithm>
#include <functional>

#include "base/error.h"
#include "base/file_system.h"
#include "formats/messages.h"
#include "serving/tls.h"
#include "tensormill/serving_config.pb.h"

namespace tensormill::serving {
namespace {

namespace proto = tensorflow::serving;

// `convert` applied to the message in a file's text.
template <typename T>
auto from_text(std::string text, const std::string& path, const auto& convert) {
  if (text.find('\n') == text.npos) std::ranges::replace(text, '\r', '\n');  // Or a comment would hide the rest.
  T message;
  parse_config_text(text, path, message);
  try {
    return convert(message);
  } catch (const Error& error) {
    throw Error(error.code(), fmt::format("{}, in {}", error.what(), path));
  }
}

VersionPolicy policy_of(const proto::ModelConfig& model) {
  const proto::ServableVersionPolicy& policy = model.model_version_policy();
  if (policy.has_all()) return {.count = SIZE_MAX};
  if (!policy.has_specific()) return {.count = std::max(policy.latest().num_versions(), 1U)};
  const auto& versions = policy.specific().versions();
  if (versions.empty()) throw invalid_argument("The specific policy of the model '{}' has no versions", model.name());
  return {.count = SIZE_MAX, .specific = {versions.begin(), versions.end()}};
}

ModelConfig model_of(const proto::ModelConfig& model) {
  const std::string& name = model.name();
  if (name.empty()) throw invalid_argument("A model has no name");
  if (model.base_path().empty()) throw invalid_argument("The model '{}' has no base_path", name);
  const bool is_tensorflow = model.model_platform().empty()
                                 ? model.model_type() == proto::ModelConfig::TENSORFLOW
                                 : model.model_platform() == "tensorflow" && model.model_type() == 0;
  if (!is_tensorflow) {
    throw invalid_argument("The model '{}' must have model_platform: \"tensorflow\", and no model_type", name);
  }
  if (model.has_logging_config())
    throw unimplemented("logging_config is not supported, but the model '{}' has one", name);
  ModelConfig config{.name = name, .base_path = model.base_path(), .policy = policy_of(model)};
  for (const auto& label : model.version_labels()) config.labels[label.key()] = label.value();
  return config;
}

BatchingOptions batching_of(const proto::BatchingParameters& file) {
  const auto within = [](const char* name, int64_t value, int64_t least, int64_t most) {
    if (value < least || value > most) throw invalid_argument("{} must be from {} to {}", name, least, most);
    return value;
  };
  BatchingOptions options{.pads_rows = file.pad_variable_length_inputs()};
  if (file.has_max_batch_size()) {
    options.most_request_rows = within("max_batch_size", file.max_batch_size().value(), 1, INT32_MAX);
  }
  options.most_batch_rows = options.most_request_rows;
  if (file.enable_large_batch_splitting().value() && file.has_max_execution_batch_size()) {
    options.most_batch_rows =
        within("max_execution_batch_size", file.max_execution_batch_size().value(), 1, options.most_request_rows);
  }
  if (file.has_max_enqueued_batches()) {
    options.most_queued_batches = within("max_enqueued_batches", file.max_enqueued_batches().value(), 1, INT32_MAX);
  }
  if (file.has_num_batch_threads()) {
    options.threads = static_cast<int>(within("num_batch_threads", file.num_batch_threads().value(), 1, 4096));
  }
  options.timeout =
      std::chrono::microseconds(within("batch_timeout_micros", file.batch_timeout_micros().value(), 0, INT32_MAX));

  std::vector<int64_t>& sizes = options.allowed_sizes;
  sizes.assign(file.allowed_batch_sizes().begin(), file.allowed_batch_sizes().end());
  if (!sizes.empty() && (sizes.front() < 1 || sizes.back() != options.most_batch_rows ||
                         std::ranges::adjacent_find(sizes, std::greater_equal()) != sizes.end())) {
    throw invalid_argument("allowed_batch_sizes must be positive, ascend, and end at {}", options.most_batch_rows);
  }
  return options;
}

}  // namespace

std::vector<ModelConfig> models_of(const proto::ModelServerConfig& config) {
  if (config.has_custom_model_config()) throw unimplemented("custom_model_config is not supported");
  if (!config.has_model_config_list()) throw invalid_argument("There is no model_config_list");
  std::vector<ModelConfig> models;
  std::set<std::string> names;
  for (const proto::ModelConfig& model : config.model_config_list().config()) {
    if (!names.insert(model.name()).second) throw invalid_argument("Two models are named '{}'", model.name());
    models.push_back(model_of(model));
  }
  return models;
}

std::vector<ModelConfig> parse_model_config(std::string_view text, const std::string& path) {
  return from_text<proto::ModelServerConfig>(std::string(text), path, models_of);
}

BatchingOptions read_batching_options(const std::string& path) {
  return from_text<proto::BatchingParameters>(InputFile(path).read_all(), path, batching_of);
}

TlsOptions read_tls_options(const std::string& path) {
  return from_text<proto::SSLConfig>(InputFile(path).read_all(), path, [](const proto::SSLConfig& file) {
    if (file.server_key().empty() || file.server_cert().empty()) {
      throw invalid_argument("TLS needs a server_key and a server_cert");
    }
    if (file.client_verify() && file.custom_ca().empty()) throw invalid_argument("client_verify needs a custom_ca");
    TlsOptions options{file.server_key(), file.server_cert(), file.custom_ca(), file.client_verify()};
    const TlsIdentity checked(options);
    return options;
  });
}

std::string read_metrics_path(const std::string& path) {
  return from_text<proto::MonitoringConfig>(InputFile(path).read_all(), path, [](const proto::MonitoringConfig& file) {
    const auto& prometheus = file.prometheus_config();
    if (!prometheus.enable()) return std::string();
    if (!prometheus.path().empty() && (!prometheus.path().starts_with('/') || prometheus.path().starts_with("/v1/"))) {
      throw invalid_argument("The path '{}' must start with a slash, and be outside /v1/", prometheus.path());
    }
    return prometheus.path().empty() ? "/monitoring/prometheus/metrics" : prometheus.path();
  });
}

}  // namespace tensormill::serving
