#include "serving/flags.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <cstdlib>
#include <map>

#include "base/memory.h"
#include "base/version.h"
#include "models/session_config.h"
#include "serving/log.h"

namespace tensormill::serving {
namespace {

using namespace std::chrono_literals;

struct Flag {
  std::string_view name;
  std::string_view initial;  // "true" or "false" for a switch.
  const char* help;          // Null for one that is accepted and has no effect.
};

constexpr Flag kFlags[] = {
    {"host", "127.0.0.1", "the address to listen on; 0.0.0.0 for every interface"},
    {"port", "8500", "for gRPC; 0 for none"},
    {"grpc_socket_path", "", "a Unix socket for gRPC"},
    {"grpc_channel_arguments", "", "key=value,key=value"},
    {"grpc_max_threads", "0", "gRPC requests that may run at once; 0 for four on each core"},
    {"grpc_max_queued_requests", "1024", "gRPC requests that may wait for a thread"},
    {"ssl_config_file", "", "an SSLConfig, for gRPC over TLS"},
    {"enable_serialization_as_tensor_content", "false", "pack the tensors of gRPC replies"},
    {"rest_api_port", "0", "for REST; 0 for none"},
    {"rest_api_num_threads", "0", "REST requests that may run at once; 0 for four on each core"},
    {"rest_api_max_queued_requests", "1024", "REST requests that may wait for a thread"},
    {"rest_api_ssl_config_file", "", "an SSLConfig, for REST over TLS"},
    {"rest_api_timeout_in_ms", "30000", "for each REST request"},
    {"rest_api_enable_cors_support", "false", "let pages of any origin call the REST API"},
    {"monitoring_config_file", "", "a MonitoringConfig, for Prometheus"},
    {"model_name", "default", "of the one model"},
    {"model_base_path", "", "the folder of its versions"},
    {"model_config_file", "", "a ModelServerConfig, in place of those two"},
    {"model_config_file_poll_wait_seconds", "0", "how often to read it again; 0 for never"},
    {"model_roots", "", "more folders, as A,B, within which a reload call may name base paths"},
    {"python_for_urls", "", "a Python with tensormill and fsspec, which reads base paths such as s3://..."},
    {"file_system_poll_wait_seconds", "1", "how often to look for versions; 0 for never"},
    {"saved_model_tags", "serve", "of the MetaGraph to load, as A,B"},
    {"allow_version_labels_for_unavailable_models", "false", "a new label may name a version that is yet to come"},
    {"enable_signature_method_name_check", "false", "a signature's method must suit the call"},
    {"max_num_load_retries", "5", "of a version whose files stay the same"},
    {"load_retry_interval_micros", "60000000", "between those"},
    {"unload_before_loading", "false", "save memory, at the cost of a gap in service"},
    {"total_model_memory_limit_megabytes", "0", "for the estimates of all versions; 0 for the machine's memory"},
    {"enable_model_warmup", "true", "compile a version, and run its warm-up requests, before serving it"},
    {"num_request_iterations_for_warmup", "0", "runs of each warm-up request; 0 for one"},
    {"enable_batching", "false", "join requests into batches"},
    {"batching_parameters_file", "", "a BatchingParameters"},
    {"enable_per_model_batching_parameters", "false", "prefer a version's own batching_params.pbtxt"},
    {"tensorflow_intra_op_parallelism", "0", "the threads that one step may use; 0 for one on each core"},
    {"tensorflow_session_parallelism", "0", "the same"},
    {"tensorflow_session_config_file", "", "a ConfigProto"},
    {"per_process_gpu_memory_fraction", "0", "of each GPU's memory; 0 for all"},
    {"shutdown_delay_seconds", "0", "after SIGTERM, how long to go on taking requests while not ready"},
    {"shutdown_timeout_seconds", "25", "and then how long to wait for those in flight"},
    {"use_alts_credentials", "false", "not supported"},
    {"platform_config_file", "", "not supported"},
    {"enable_grpc_healthcheck_service", "true", "it is always served"},
    {"version", "false", "print the version"},
    {"help", "false", "print this"},
    {"enable_profiler", "false"},
    {"flush_filesystem_caches", "false"},
    {"mixed_precision"},
    {"num_load_threads", "0"},
    {"num_tflite_interpreters_per_pool"},
    {"num_tflite_pools"},
    {"num_unload_threads", "0"},
    {"prefer_tflite_model", "false"},
    {"remove_unused_fields_from_bundle_metagraph", "true"},
    {"skip_initialize_tpu", "false"},
    {"tensorflow_inter_op_parallelism", "0"},
    {"thread_pool_factory_config_file"},
    {"xla_cpu_compilation_enabled", "false"},
    {"xla_gpu_compilation_enabled", "false"},
};

// The value of each flag. Reading one that is malformed throws.
class Values {
 public:
  explicit Values(std::span<char* const> arguments) {
    for (const Flag& flag : kFlags) values_[flag.name] = flag.initial;
    for (size_t i = 0; i < arguments.size(); ++i) {
      const std::string_view word = arguments[i];
      const size_t equals = word.find('=');
      const std::string_view name = word.starts_with("--") ? word.substr(0, equals).substr(2) : "";
      const Flag* flag = std::ranges::find(kFlags, name, &Flag::name);
      if (flag == std::end(kFlags)) throw invalid_argument("'{}' is not a flag (see --help)", word);
      std::string& value = values_[flag->name];
      if (equals != std::string_view::npos) {
        value = word.substr(equals + 1);
      } else if (flag->initial == "true" || flag->initial == "false") {
        value = "true";
      } else if (++i < arguments.size()) {
        value = arguments[i];
      } else {
        throw invalid_argument("{} needs a value", word);
      }
      if (flag->help == nullptr && value != flag->initial) log_line("--{} has no effect here", name);
    }
  }

  const std::string& text(std::string_view name) const { return values_.at(name); }
  std::vector<std::string> list(std::string_view name) const {
    return absl::StrSplit(text(name), ',', absl::SkipEmpty());
  }

  bool is_on(std::string_view name) const {
    if (bool value = false; absl::SimpleAtob(text(name), &value)) return value;
    throw invalid_argument("--{} must be true or false, not '{}'", name, text(name));
  }

  int integer(std::string_view name, int most = INT32_MAX) const {
    if (int value = 0; absl::SimpleAtoi(text(name), &value) && value >= 0 && value <= most) return value;
    throw invalid_argument("--{} must be an integer from 0 to {}, not '{}'", name, most, text(name));
  }

  double number(std::string_view name, double least, double most) const {
    if (double value = 0; absl::SimpleAtod(text(name), &value) && value >= least && value <= most) return value;
    throw invalid_argument("--{} must be a number from {} to {}, not '{}'", name, least, most, text(name));
  }

  // A negative one stands for none.
  Duration duration(std::string_view name, Duration unit) const {
    const auto longest = static_cast<double>(std::chrono::years(100) / unit);
    return std::chrono::duration_cast<Duration>(std::max(number(name, -longest, longest), 0.0) * unit);
  }

 private:
  std::map<std::string_view, std::string> values_;
};

void print_help() {
  std::string ignored;
  fmt::print("usage: tensormill_model_server [--FLAG=VALUE ...]\n\nServes SavedModels over gRPC and REST.\n\n");
  for (const auto& [name, initial, help] : kFlags) {
    if (help == nullptr) ignored += fmt::format("  --{}\n", name);
    if (help != nullptr) fmt::print("  --{}={}\n      {}\n", name, initial, help);
  }
  fmt::print("\nThese flags of TensorFlow Serving are accepted, and have no effect:\n{}", ignored);
}

uint64_t memory_for_models(const Values& flags) {
  if (const uint64_t megabytes = flags.integer("total_model_memory_limit_megabytes")) return megabytes << 20;
  return memory_limit();
}

ManagerOptions manager_options(const Values& flags) {
  return {.poll_period = flags.duration("file_system_poll_wait_seconds", 1s),
          .most_retries = flags.integer("max_num_load_retries"),
          .retry_period = flags.duration("load_retry_interval_micros", 1us),
          .unloads_first = flags.is_on("unload_before_loading"),
          .allows_labels_for_unavailable_versions = flags.is_on("allow_version_labels_for_unavailable_models"),
          .most_bytes = memory_for_models(flags),
          .roots = flags.list("model_roots")};
}

LoaderOptions loader_options(const Values& flags) {
  const std::vector<std::string> tags = flags.list("saved_model_tags");
  LoaderOptions options{.model = {.tags = {tags.begin(), tags.end()},
                                  .checks_method_names = flags.is_on("enable_signature_method_name_check")},
                        .warms_up = flags.is_on("enable_model_warmup"),
                        .warm_up_repeats = std::max(flags.integer("num_request_iterations_for_warmup"), 1),
                        .reads_batching_of_each_model = flags.is_on("enable_per_model_batching_parameters")};
  if (const std::string& path = flags.text("tensorflow_session_config_file"); !path.empty()) {
    options.model.session = read_session_options(path);
  }
  if (const double fraction = flags.number("per_process_gpu_memory_fraction", 0, 1); fraction > 0) {
    options.model.session.gpus.memory_fraction = fraction;
  }
  const std::string& batching = flags.text("batching_parameters_file");
  if (flags.is_on("enable_batching")) {
    options.batching = batching.empty() ? BatchingOptions() : read_batching_options(batching);
  } else if (!batching.empty()) {
    throw invalid_argument("--batching_parameters_file needs --enable_batching");
  }
  return options;
}

std::optional<TlsOptions> tls_options(const std::string& path) {
  return path.empty() ? std::nullopt : std::optional(read_tls_options(path));
}

ConnectionLimits connection_limits(const Values& flags) {
  ConnectionLimits limits;
  const std::map<std::string, int*> fields = {
      {"grpc.max_receive_message_length", &limits.max_receive_message_length},
      {"grpc.max_send_message_length", &limits.max_send_message_length},
      {"grpc.max_concurrent_streams", &limits.max_concurrent_streams},
      {"grpc.max_connection_idle_ms", &limits.max_connection_idle_ms},
      {"grpc.max_connection_age_ms", &limits.max_connection_age_ms},
      {"grpc.max_connection_age_grace_ms", &limits.max_connection_age_grace_ms},
      {"grpc.keepalive_time_ms", &limits.keepalive_time_ms},
      {"grpc.keepalive_timeout_ms", &limits.keepalive_timeout_ms},
      {"grpc.so_reuseport", &limits.so_reuseport},
  };
  for (const std::string& argument : flags.list("grpc_channel_arguments")) {
    if (argument.find('=') == std::string::npos) throw invalid_argument("'{}' is not like key=value", argument);
    const std::pair<std::string, std::string> setting = absl::StrSplit(argument, absl::MaxSplits('=', 1));
    const auto field = fields.find(setting.first);
    if (field == fields.end()) {
      log_line("The channel argument {} has no effect here", setting.first);
    } else if (int64_t value = 0; absl::SimpleAtoi(setting.second, &value)) {
      *field->second = value < 0 || value > ConnectionLimits::kNone ? ConnectionLimits::kNone : static_cast<int>(value);
    } else {
      throw invalid_argument("The channel argument {} must be an integer, not '{}'", setting.first, setting.second);
    }
  }
  return limits;
}

std::string host_of(const Values& flags) {
  const std::string& host = flags.text("host");
  return host.starts_with('[') && host.ends_with(']') ? host.substr(1, host.size() - 2) : host;
}

GrpcOptions grpc_options(const Values& flags) {
  return {.host = host_of(flags),
          .port = flags.integer("port", UINT16_MAX),
          .socket_path = flags.text("grpc_socket_path"),
          .tls = tls_options(flags.text("ssl_config_file")),
          .connections = connection_limits(flags),
          .queue = {flags.integer("grpc_max_threads", 4096), flags.integer("grpc_max_queued_requests")},
          .packs_tensors = flags.is_on("enable_serialization_as_tensor_content")};
}

RestOptions rest_options(const Values& flags) {
  const std::string& monitoring = flags.text("monitoring_config_file");
  RestOptions options{
      .host = host_of(flags),
      .port = flags.integer("rest_api_port", UINT16_MAX),
      .tls = tls_options(flags.text("rest_api_ssl_config_file")),
      .queue = {flags.integer("rest_api_num_threads", 4096), flags.integer("rest_api_max_queued_requests")},
      .timeout = std::chrono::milliseconds(flags.integer("rest_api_timeout_in_ms")),
      .allows_cors = flags.is_on("rest_api_enable_cors_support"),
      .metrics_path = monitoring.empty() ? "" : read_metrics_path(monitoring)};
  if (!monitoring.empty() && (options.metrics_path.empty() || options.port == 0)) {
    log_line("Metrics are not served: they need --rest_api_port, and prometheus_config {{ enable: true }} in {}",
             monitoring);
  }
  return options;
}

void check(const Values& flags) {
  if (flags.is_on("use_alts_credentials")) throw unimplemented("ALTS is not supported. Use --ssl_config_file");
  if (!flags.text("platform_config_file").empty()) {
    throw unimplemented("--platform_config_file is not supported. Use --tensorflow_session_config_file");
  }
  if (flags.text("host").empty()) throw invalid_argument("--host is empty");
  if (flags.text("model_base_path").empty() && flags.text("model_config_file").empty()) {
    throw invalid_argument("Give --model_base_path or --model_config_file");
  }
  if (flags.integer("port") == 0 && flags.text("grpc_socket_path").empty() && flags.integer("rest_api_port") == 0) {
    throw invalid_argument("Give --port, --grpc_socket_path or --rest_api_port");
  }
}

}  // namespace

std::optional<ServerOptions> parse_flags(std::span<char* const> arguments) {
  const Values flags(arguments);
  if (flags.is_on("help") || flags.is_on("version")) {
    flags.is_on("help") ? print_help() : fmt::print("Tensormill model server {}\n", kVersion);
    return std::nullopt;
  }
  check(flags);
  for (const char* name : {"tensorflow_session_parallelism", "tensorflow_intra_op_parallelism"}) {
    if (const int threads = flags.integer(name)) setenv("TENSORMILL_NUM_THREADS", std::to_string(threads).c_str(), 1);
  }
  return ServerOptions{.model = {.name = flags.text("model_name"), .base_path = flags.text("model_base_path")},
                       .model_config_file = flags.text("model_config_file"),
                       .config_poll_period = flags.duration("model_config_file_poll_wait_seconds", 1s),
                       .python_for_urls = flags.text("python_for_urls"),
                       .manager = manager_options(flags),
                       .loader = loader_options(flags),
                       .grpc = grpc_options(flags),
                       .rest = rest_options(flags),
                       .shutdown_delay = flags.duration("shutdown_delay_seconds", 1s),
                       .shutdown_timeout = flags.duration("shutdown_timeout_seconds", 1s)};
}

}  // namespace tensormill::serving
