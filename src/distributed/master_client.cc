#include "distributed/master_client.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <thread>

#include "distributed/key_file.h"
#include "distributed/master_service.h"
#include "distributed/values.h"
#include "formats/messages.h"
#include "formats/tensor_proto.h"
#include "graph/colocation.h"
#include "graph/graph_def.h"
#include "tensormill/config.pb.h"
#include "tensormill/distributed/master.pb.h"

namespace tensormill::distributed {
namespace {

// The server keeps a step's deadline, and can say which task was late. This is for a server that is silent itself.
constexpr std::chrono::seconds kGrace{1};

std::string serialize(const Message& message) {
  if (message.ByteSizeLong() > kMaxMessageBytes) {
    throw resource_exhausted("A client can send a server at most 2 GB of graph, or of feeds for one step");
  }
  return message.SerializeAsString();
}

// Calls to one server, within one deadline.
class Caller {
 public:
  Caller(const SessionOptions& session, RunOptions options, const std::atomic<bool>& is_closed)
      : peer_("the server at " + session.target),
        options_(with_grace(std::move(options), session)),
        watch_(options_, session, is_closed) {}

  void poll() {
    try {
      watch_.poll();
    } catch (const Error& error) {
      throw Error(error.code(), fmt::format("{}: it was waiting for {}", error.what(), peer_));
    }
  }

  std::unique_ptr<Channel> connect(const Address& address, const RpcOptions& rpc) {
    return std::make_unique<Channel>(address, rpc, peer_, [this] { poll(); });
  }

  template <typename Response>
  Response call(const Channel& channel, const char* method, const Message& request) {
    const std::string bytes = channel.call(master_method(method), serialize(request), [this] { poll(); });
    return parse_message<Response>(bytes, MessageForm::kBinary, peer_);
  }

 private:
  static RunOptions with_grace(RunOptions options, const SessionOptions& session) {
    if (options.timeout.count() <= 0) options.timeout = session.timeout;
    if (options.timeout.count() > 0 && options.timeout < std::chrono::years(1)) options.timeout += kGrace;
    return options;
  }

  std::string peer_;
  RunOptions options_;
  StepWatch watch_;
};

class MasterClient final : public RemoteSession {
 public:
  MasterClient(std::shared_ptr<Graph> graph, SessionOptions options, const Settings& settings)
      : graph_(std::move(graph)),
        options_(std::move(options)),
        address_(Address::parse(options_.target)),
        rpc_{read_key_file(settings.key_file), settings.peer_timeout} {}

  ~MasterClient() override {
    if (!hold_) return;
    hold_->cancel();
    holder_.join();
  }
  MasterClient(const MasterClient&) = delete;
  MasterClient& operator=(const MasterClient&) = delete;

  std::vector<Tensor> run(const Signature& signature, std::span<const Tensor> feeds, const RunOptions& options,
                          const std::atomic<bool>& is_closed) override {
    Caller caller(options_, options, is_closed);
    catch_up(caller);
    wire::RunStepRequest request;
    request.set_session_handle(handle_);
    request.set_store_errors_in_response_body(true);
    for (size_t i = 0; i < feeds.size(); ++i) {
      wire::NamedTensor& feed = *request.add_feed();
      feed.set_name(signature.feeds[i].name());
      feed.set_tensor(serialize_tensor(feeds[i]));
    }
    for (const Output& fetch : signature.fetches) request.add_fetch(fetch.name());
    for (const Node* target : signature.targets) request.add_target(target->name());
    tensorflow::RunOptions wanted;
    wanted.set_timeout_in_ms(options.timeout.count());
    if (options.trace != nullptr) wanted.set_trace_level(tensorflow::RunOptions::FULL_TRACE);
    request.set_options(wanted.SerializeAsString());

    const auto response = caller.call<wire::RunStepResponse>(*channel_, "RunStep", request);
    if (response.status_code() != 0) {
      throw Error(code_of(response.status_code()), response.status_error_message())
          .blame(response.blamed_node(), origin_of(response.blamed_node()));
    }
    if (response.tensor_size() != std::ssize(signature.fetches))
      throw data_loss("The server has left out some fetches");
    std::vector<Tensor> results;
    for (const wire::NamedTensor& result : response.tensor()) results.push_back(parse_tensor(result.tensor()));
    if (options.trace != nullptr) read_trace(response.metadata(), *options.trace);
    return results;
  }

  std::vector<DeviceInfo> devices(const RunOptions& options, const std::atomic<bool>& is_closed) override {
    Caller caller(options_, options, is_closed);
    catch_up(caller);
    wire::ExtendSessionRequest request;
    request.set_session_handle(handle_);
    auto response = caller.call<wire::ListDevicesResponse>(*channel_, "ListDevices", request);
    response.mutable_local_device()->MergeFrom(response.remote_device());
    std::vector<DeviceInfo> all;
    for (const wire::DeviceAttributes& device : response.local_device()) {
      all.push_back({DeviceName::parse(device.name()), static_cast<size_t>(device.memory_limit())});
    }
    return all;
  }

 private:
  using Digests = std::map<std::string, size_t>;

  // Leaves only what is new or has changed, as a loop does when it gains a gradient.
  template <typename List, typename Name>
  static void keep_news(List& list, Digests& sent, Name name_of) {
    List news;
    for (auto& item : list) {
      const size_t digest = std::hash<std::string>()(serialize_message(item, MessageForm::kBinary));
      if (std::exchange(sent[name_of(item)], digest) != digest) *news.Add() = std::move(item);
    }
    list = std::move(news);
  }

  // As TensorFlow's client does.
  void note_colocations(tensorflow::GraphDef& def) const {
    for (tensorflow::NodeDef& stored : *def.mutable_node()) {
      const Node* const node = graph_->find(stored.name());
      const Node* const leader = node != nullptr ? colocation_leader(*node) : nullptr;
      if (leader != nullptr && leader != node)
        (*stored.mutable_attr())["_class"].mutable_list()->add_s("loc:@" + leader->name());
    }
  }

  // Gives the server the session, and the graph as it is now.
  void catch_up(Caller& caller) {
    std::unique_lock lock(mutex_, std::defer_lock);
    while (!lock.try_lock_for(std::chrono::milliseconds(20))) caller.poll();
    if (!hold_) create(caller);
    const int size = graph_->size();
    if (size == sent_size_) return;
    tensorflow::GraphDef def;
    export_graph_def(*graph_, def);
    note_colocations(def);
    Digests sent = sent_;
    keep_news(*def.mutable_node(), sent, [](const auto& node) { return node.name(); });
    keep_news(*def.mutable_library()->mutable_function(), sent,
              [](const auto& f) { return "@" + f.signature().name(); });
    wire::ExtendSessionRequest request;
    request.set_session_handle(handle_);
    request.set_current_graph_version(version_);
    request.set_graph_def(serialize(def));
    version_ = caller.call<wire::ExtendSessionResponse>(*channel_, "ExtendSession", request).new_graph_version();
    sent_ = std::move(sent);
    sent_size_ = size;
  }

  void create(Caller& caller) {
    channel_ = caller.connect(address_, rpc_);
    tensorflow::ConfigProto config;
    config.set_allow_soft_placement(options_.allow_soft_placement);
    config.set_operation_timeout_in_ms(options_.timeout.count());
    config.set_log_device_placement(options_.logs_placement);
    config.set_isolate_session_state(options_.isolates_state);
    if (options_.mixes_precision) {
      config.mutable_graph_options()->mutable_rewrite_options()->set_auto_mixed_precision_mkl(
          tensorflow::RewriterConfig::ON);
    }
    for (const std::string& filter : options_.device_filters) config.add_device_filters(filter);
    wire::CreateSessionRequest request;
    request.set_config(config.SerializeAsString());
    const auto response = caller.call<wire::CreateSessionResponse>(*channel_, "CreateSession", request);
    handle_ = response.session_handle();
    version_ = response.graph_version();
    hold_ = channel_->open(kHoldMethod);
    hold_->write_message(handle_);
    holder_ = std::thread([this] { hold_->read_message(); });  // While it reads, gRPC answers heartbeats.
  }

  // The server does not know which of the user's lines made a node.
  std::string origin_of(const std::string& name) const {
    const Node* const node = graph_->find(name);
    return node != nullptr && !node->source().empty() ? "  defined at " + node->source() : "  from " + options_.target;
  }

  void read_trace(const std::string& bytes, std::vector<TraceEvent>& events) const {
    const auto metadata = parse_message<tensorflow::RunMetadata>(bytes, MessageForm::kBinary, options_.target);
    for (const tensorflow::DeviceStepStats& device : metadata.step_stats().dev_stats()) {
      for (const tensorflow::NodeExecStats& stats : device.node_stats()) {
        const std::chrono::system_clock::time_point begin(std::chrono::microseconds(stats.all_start_micros()));
        if (const Node* const node = graph_->find(stats.node_name())) {
          events.push_back(
              {node, device.device(), begin, begin + std::chrono::microseconds(stats.all_end_rel_micros())});
        }
      }
    }
  }

  std::shared_ptr<Graph> graph_;
  SessionOptions options_;
  Address address_;
  RpcOptions rpc_;

  std::timed_mutex mutex_;
  std::unique_ptr<Channel> channel_;
  std::string handle_;
  std::unique_ptr<Stream> hold_;
  std::thread holder_;
  int64_t version_ = 0;
  int sent_size_ = 0;
  Digests sent_;
};

}  // namespace

std::unique_ptr<RemoteSession> remote_session(std::shared_ptr<Graph> graph, const SessionOptions& options,
                                              const Settings& settings) {
  return std::make_unique<MasterClient>(std::move(graph), options, settings);
}

void reset_remotely(const SessionOptions& session, const std::vector<std::string>& containers,
                    const RunOptions& options, const Settings& settings) {
  wire::ResetRequest request;
  for (const std::string& container : containers) request.add_container(container);
  for (const std::string& filter : session.device_filters) request.add_device_filters(filter);
  const std::atomic<bool> never;
  Caller caller(session, options, never);
  const auto channel =
      caller.connect(Address::parse(session.target), {read_key_file(settings.key_file), settings.peer_timeout});
  caller.call<wire::ExtendSessionResponse>(*channel, "Reset", request);
}

}  // namespace tensormill::distributed
