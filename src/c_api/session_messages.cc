#include "c_api/session_messages.h"

#include <algorithm>
#include <climits>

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
