#include "distributed/master_service.h"

#include <absl/strings/escaping.h>

#include "distributed/key_file.h"
#include "distributed/stored_graph.h"
#include "distributed/task_server.h"
#include "formats/messages.h"
#include "formats/tensor_proto.h"
#include "models/run_metadata.h"
#include "models/session_config.h"
#include "tensormill/config.pb.h"
#include "tensormill/distributed/master.pb.h"

namespace tensormill::distributed {
namespace {

template <typename T>
T parse(std::string_view bytes) {
  return parse_message<T>(bytes, MessageForm::kBinary, "a client's request");
}

RunOptions until_cancelled(Stream& stream) {
  return {.is_interrupted = [&stream] { return stream.is_cancelled(); }};
}

}  // namespace

class MasterService::Client {
 public:
  explicit Client(const SessionOptions& options) : session(std::make_shared<Graph>(), options), graph(session) {}

  void run(const wire::RunStepRequest& request, Stream& stream, wire::RunStepResponse& response) {
    StoredGraph::Names names{.fetches = {request.fetch().begin(), request.fetch().end()},
                             .targets = {request.target().begin(), request.target().end()}};
    std::vector<Tensor> feeds;
    for (const wire::NamedTensor& feed : request.feed()) {
      names.feeds.push_back(feed.name());
      feeds.push_back(parse_tensor(feed.tensor()));
    }
    const auto wanted = parse<tensorflow::RunOptions>(request.options());
    std::vector<TraceEvent> events;
    RunOptions options = until_cancelled(stream);
    options.timeout = std::chrono::milliseconds(wanted.timeout_in_ms());
    if (wanted.trace_level() != tensorflow::RunOptions::NO_TRACE) options.trace = &events;

    const std::vector<Tensor> results = session.run(*session.prepare(graph.find(names), options), feeds, options);
    for (size_t i = 0; i < results.size(); ++i) {
      wire::NamedTensor& result = *response.add_tensor();
      result.set_name(names.fetches[i]);
      result.set_tensor(serialize_tensor(results[i]));
    }
    if (options.trace != nullptr) response.set_metadata(run_metadata_of(events));
    if (response.ByteSizeLong() > kMaxMessageBytes) {
      throw resource_exhausted("A client in another process can fetch at most 2 GB in one step");
    }
  }

  Session session;
  StoredGraph graph;
};

Dispatcher::Handlers MasterService::handlers() {
  Dispatcher::Handlers handlers;
  for (const auto& [name, method] :
       {std::pair("CreateSession", &MasterService::create_session),
        std::pair("ExtendSession", &MasterService::extend_session), std::pair("RunStep", &MasterService::run_step),
        std::pair("CloseSession", &MasterService::close_session),
        std::pair("ListDevices", &MasterService::list_devices), std::pair("Reset", &MasterService::reset)}) {
    handlers[master_method(name)] = [this, method](Stream& stream) {
      if (const auto request = stream.read_message()) stream.write_message((this->*method)(*request, stream));
    };
  }
  handlers[kHoldMethod] = [this](Stream& stream) {
    const std::optional<std::string> handle = stream.read_message();
    stream.read_message();
    if (handle) close(*handle);
  };
  return handlers;
}

std::string MasterService::create_session(const std::string& request, Stream&) {
  const auto wanted = parse<wire::CreateSessionRequest>(request);
  SessionOptions options = session_options_of(parse<tensorflow::ConfigProto>(wanted.config()));
  options.target = server_.target();
  const auto client = std::make_shared<Client>(options);
  wire::CreateSessionResponse response;
  response.set_session_handle(absl::BytesToHexString(random_secret(16)));
  response.set_graph_version(client->graph.extend(wanted.graph_def()));
  const std::lock_guard lock(mutex_);
  clients_[response.session_handle()] = client;
  return response.SerializeAsString();
}

std::string MasterService::extend_session(const std::string& request, Stream&) {
  const auto wanted = parse<wire::ExtendSessionRequest>(request);
  wire::ExtendSessionResponse response;
  response.set_new_graph_version(find(wanted.session_handle())->graph.extend(wanted.graph_def()));
  return response.SerializeAsString();
}

std::string MasterService::run_step(const std::string& request, Stream& stream) {
  const auto wanted = parse<wire::RunStepRequest>(request);
  wire::RunStepResponse response;
  try {
    find(wanted.session_handle())->run(wanted, stream, response);
  } catch (...) {
    if (!wanted.store_errors_in_response_body()) throw;
    const Error error = current_error();
    response.Clear();
    response.set_status_code(static_cast<int>(error.code()));
    response.set_status_error_message(error.what());
    response.set_blamed_node(error.node());
  }
  return response.SerializeAsString();
}

std::string MasterService::close_session(const std::string& request, Stream&) {
  close(parse<wire::ExtendSessionRequest>(request).session_handle());
  return "";
}

std::string MasterService::list_devices(const std::string& request, Stream& stream) {
  const std::string handle = parse<wire::ExtendSessionRequest>(request).session_handle();
  const auto client =
      handle.empty() ? std::make_shared<Client>(SessionOptions{.target = server_.target()}) : find(handle);
  const std::vector<DeviceInfo> devices = client->session.describe_devices(until_cancelled(stream));
  wire::ListDevicesResponse response;
  for (const DeviceInfo& device : devices) {
    const bool is_local = task_of(device.name) == task_of(devices.front().name);
    wire::DeviceAttributes& entry = is_local ? *response.add_local_device() : *response.add_remote_device();
    entry.set_name(to_string(device.name));
    entry.set_device_type(device.name.type.value_or(""));
    entry.set_memory_limit(static_cast<int64_t>(device.memory_bytes));
  }
  return response.SerializeAsString();
}

std::string MasterService::reset(const std::string& request, Stream& stream) {
  const auto wanted = parse<wire::ResetRequest>(request);
  server_.reset({.device_filters = {wanted.device_filters().begin(), wanted.device_filters().end()}},
                {wanted.container().begin(), wanted.container().end()}, until_cancelled(stream));
  return "";
}

std::shared_ptr<MasterService::Client> MasterService::find(const std::string& handle) {
  const std::lock_guard lock(mutex_);
  const auto found = clients_.find(handle);
  if (found == clients_.end()) throw Error(Code::kAborted, "The server has no such session: it may have restarted");
  return found->second;
}

void MasterService::close(const std::string& handle) {
  std::unique_lock lock(mutex_);
  const auto entry = clients_.extract(handle);
  lock.unlock();
  if (entry) entry.mapped()->session.close();
}

}  // namespace tensormill::distributed
