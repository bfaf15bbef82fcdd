#include "c_api/session_messages.h"

#include <algorithm>
#include <climits>
#include <map>

#include "c_api/messages.h"
#include "models/session_config.h"
#include "tensormill/config.pb.h"

namespace tensormill::c_api {

SessionOptions parse_config(std::string_view config_proto) {
  return session_options_of(parse_argument<tensorflow::ConfigProto>(config_proto));
}

RunOptions parse_run_options(std::string_view run_options, std::vector<TraceEvent>* trace) {
  const auto options = parse_argument<tensorflow::RunOptions>(run_options);
  return {.timeout = std::chrono::milliseconds(options.timeout_in_ms()),
          .trace = options.trace_level() != tensorflow::RunOptions::NO_TRACE ? trace : nullptr};
}

std::string run_metadata_of(std::span<const TraceEvent> trace) {
  constexpr std::chrono::microseconds kMicrosecond(1);
  tensorflow::RunMetadata metadata;
  std::map<std::string, tensorflow::DeviceStepStats*> devices;
  for (const auto& [node, device, begin, end] : trace) {
    tensorflow::DeviceStepStats*& device_stats = devices[device];
    if (device_stats == nullptr) {
      device_stats = metadata.mutable_step_stats()->add_dev_stats();
      device_stats->set_device(device);
    }
    std::string inputs;
    for (const Output& input : node->inputs()) inputs += (inputs.empty() ? "" : ", ") + input.node->name();
    tensorflow::NodeExecStats& stats = *device_stats->add_node_stats();
    stats.set_node_name(node->name());
    stats.set_all_start_micros(begin.time_since_epoch() / kMicrosecond);
    stats.set_op_end_rel_micros((end - begin) / kMicrosecond);
    stats.set_all_end_rel_micros((end - begin) / kMicrosecond);
    stats.set_timeline_label(fmt::format("{} = {}({})", node->name(), node->type(), inputs));
  }
  return serialized(metadata);
}

}  // namespace tensormill::c_api

using namespace tensormill::c_api;

TF_Buffer* TF_CreateConfig(unsigned char enable_xla, unsigned char allow_gpu_growth, unsigned int cpu_devices) {
  return or_zero([&] {
    using tensorflow::OptimizerOptions;
    tensorflow::ConfigProto config;
    config.mutable_graph_options()->mutable_optimizer_options()->set_global_jit_level(
        enable_xla != 0 ? OptimizerOptions::ON_1 : OptimizerOptions::OFF);
    config.mutable_gpu_options()->set_allow_growth(allow_gpu_growth != 0);
    (*config.mutable_device_count())["CPU"] = static_cast<int>(std::min<unsigned>(cpu_devices, INT_MAX));
    return new_buffer(serialized(config));
  });
}

TF_Buffer* TF_CreateRunOptions(unsigned char trace) {
  return or_zero([&] {
    tensorflow::RunOptions options;
    options.set_trace_level(trace != 0 ? tensorflow::RunOptions::FULL_TRACE : tensorflow::RunOptions::NO_TRACE);
    return new_buffer(serialized(options));
  });
}
