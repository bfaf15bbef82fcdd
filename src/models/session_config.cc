#include "models/session_config.h"

#include "formats/messages.h"
#include "tensormill/config.pb.h"

namespace tensormill {

SessionOptions session_options_of(const tensorflow::ConfigProto& config) {
  using Rewrites = tensorflow::RewriterConfig;
  const auto count = [&](const char* type, int otherwise) {
    const auto found = config.device_count().find(type);
    return found != config.device_count().end() ? found->second : otherwise;
  };
  const auto is_on = [](Rewrites::Toggle toggle) { return toggle == Rewrites::ON || toggle == Rewrites::AGGRESSIVE; };
  const Rewrites& rewrites = config.graph_options().rewrite_options();
  return {.cpu_devices = count("CPU", 1),
          .allow_soft_placement = config.allow_soft_placement(),
          .timeout = std::chrono::milliseconds(config.operation_timeout_in_ms()),
          .gpus = {.most_devices = count("GPU", GpuOptions().most_devices),
                   .visible_device_list = config.gpu_options().visible_device_list(),
                   .memory_fraction = config.gpu_options().per_process_gpu_memory_fraction()},
          .logs_placement = config.log_device_placement(),
          .device_filters = {config.device_filters().begin(), config.device_filters().end()},
          .isolates_state = config.isolate_session_state(),
          .mixes_precision =
              is_on(rewrites.auto_mixed_precision_onednn_bfloat16()) || is_on(rewrites.auto_mixed_precision_mkl())};
}

SessionOptions read_session_options(const std::string& path) {
  return session_options_of(read_message<tensorflow::ConfigProto>(path));
}

}  // namespace tensormill
