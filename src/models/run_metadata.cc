#include "models/run_metadata.h"

#include <map>

#include "formats/messages.h"
#include "tensormill/config.pb.h"

namespace tensormill {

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
  return serialize_message(metadata, MessageForm::kBinary);
}

}  // namespace tensormill
