// On gRPC's core library, whose registered methods bring a call and its request in one event, and end it in a second.
#include "serving/grpc_server.h"

#include <absl/strings/numbers.h>
#include <absl/synchronization/mutex.h>
#include <grpc/byte_buffer.h>
#include <grpc/grpc.h>
#include <grpc/grpc_security.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <deque>
#include <future>
#include <map>
#include <mutex>
#include <thread>

#include "formats/byte_stream.h"
#include "serving/log.h"
#include "serving/manager.h"

namespace tensormill::serving {
namespace {

using namespace std::chrono_literals;

constexpr int kIdleConnectionMilliseconds = 10 * 60 * 1000;
constexpr size_t kMostHeldBytes = size_t{256} << 20;

struct Method {
  const char* path = nullptr;  // Null stands for every unknown method.
  std::optional<Api> api;      // For infer(), or else:
  std::string (*answer)(Rpc&, Manager&) = nullptr;
  bool may_take_long = true;
};

std::string refuse_method(Rpc& /*rpc*/, Manager& /*manager*/) { throw unimplemented("There is no such method"); }

constexpr std::array kMethods = {
    Method{"/tensorflow.serving.PredictionService/Predict", Api::kPredict},
    Method{"/tensorflow.serving.PredictionService/Classify", Api::kClassify},
    Method{"/tensorflow.serving.PredictionService/Regress", Api::kRegress},
    Method{"/tensorflow.serving.PredictionService/MultiInference", Api::kMultiInference},
    Method{"/tensorflow.serving.PredictionService/GetModelMetadata", {}, get_model_metadata, false},
    Method{"/tensorflow.serving.ModelService/GetModelStatus", {}, get_model_status, false},
    Method{"/tensorflow.serving.ModelService/HandleReloadConfigRequest", {}, reload_config},
    Method{"/grpc.health.v1.Health/Check", {}, check_health, false},
    Method{nullptr, {}, refuse_method, false},
};

template <auto destroy>
struct Destroyer {
  void operator()(auto* object) const { destroy(object); }
};

Clock::time_point time_point_of(gpr_timespec deadline) {
  constexpr int64_t kNever = int64_t{1} << 30;  // In seconds.
  const gpr_timespec left = gpr_time_sub(deadline, gpr_now(deadline.clock_type));
  if (left.tv_sec > kNever) return Clock::time_point::max();
  return Clock::now() + std::chrono::seconds(std::max(left.tv_sec, -kNever)) + std::chrono::nanoseconds(left.tv_nsec);
}

grpc_slice slice_of(std::string bytes) {
  auto* const owner = new std::string(std::move(bytes));
  return grpc_slice_new_with_user_data(
      owner->data(), owner->size(), [](void* string) { delete static_cast<std::string*>(string); }, owner);
}

// What the completion queue gives back.
struct Event {
  virtual ~Event() = default;
  virtual void happen(bool is_ok) = 0;
};

class GrpcServer : public FrontEnd {
 public:
  GrpcServer(const GrpcOptions& options, Manager& manager);
  ~GrpcServer() override { stop(Clock::now()); }

  void drain(Clock::time_point deadline) override { stop(deadline); }

 private:
  class Call;

  struct Shutdown : Event {
    void happen(bool /*is_ok*/) override { done.set_value(); }
    std::promise<void> done;
  };

  void create_server(const GrpcOptions& options);
  void listen(const std::string& address, const std::optional<TlsOptions>& tls);
  void work();
  void admit(Call& call);
  void stop(Clock::time_point deadline);

  Manager& manager_;
  RpcOptions rpc_options_;
  size_t most_queued_requests_;
  grpc_completion_queue* events_ = nullptr;
  grpc_server* server_ = nullptr;
  std::array<void*, kMethods.size()> registrations_{};
  std::atomic<int64_t> calls_;      // Those that wait for a client too.
  std::atomic<size_t> held_bytes_;  // Of queued requests, and of replies that their clients have not taken.

  std::mutex mutex_;
  std::deque<Call*> queue_;
  int free_turns_;  // How many more threads may run a request.

  std::vector<std::jthread> threads_;
};

// It owns itself: from asking for the method's next call, until its reply has gone and it has been run.
class GrpcServer::Call final : public Rpc, public Event {
 public:
  static void await(GrpcServer& server, size_t method) { (new Call(server, method))->ask(); }

  const Method& method() const { return kMethods[method_]; }
  size_t request_bytes() const { return payload_ != nullptr ? grpc_byte_buffer_length(payload_) : 0; }

  void run() {
    ++holders_;  // The reply may have gone before the method returns.
    try {
      std::string inflated;
      const std::vector<std::string_view> pieces = read_request(inflated);
      request = pieces;
      if (const std::optional<Api> api = method().api) {
        infer(*api, *this, [&](const ModelSpec& spec) { return server_.manager_.find(spec); });
      } else {
        reply(method().answer(*this, server_.manager_));
      }
    } catch (...) {
      reply(current_error());
    }
    grpc_byte_buffer_destroy(std::exchange(payload_, nullptr));
    release();
  }

  void reply(Outcome<std::string> response) override {
    const Error* error = std::get_if<Error>(&response);
    if (const std::optional<Api> api = method().api) {
      const Manager& manager = server_.manager_;
      manager.observer().on_request(manager.has_model(model) ? std::string_view(model) : "", *api, Entrypoint::kGrpc,
                                    error != nullptr ? Failure(error->code()) : std::nullopt, Clock::now() - arrival_);
    }

    std::array<grpc_op, 4> ops{};
    size_t count = 0;
    ops[count++].op = GRPC_OP_SEND_INITIAL_METADATA;
    grpc_op& status = ops[count++];
    status.op = GRPC_OP_SEND_STATUS_FROM_SERVER;
    if (error != nullptr) {
      details_ = slice_of(message_for_client(*error));
      status.data.send_status_from_server.status = static_cast<grpc_status_code>(error->code());
      status.data.send_status_from_server.status_details = &details_;
    } else {
      response_bytes_ = std::get<std::string>(response).size();
      server_.held_bytes_ += response_bytes_;
      grpc_slice bytes = slice_of(std::get<std::string>(std::move(response)));
      response_ = grpc_raw_byte_buffer_create(&bytes, 1);
      grpc_slice_unref(bytes);
      ops[count].op = GRPC_OP_SEND_MESSAGE;
      ops[count++].data.send_message.send_message = response_;
    }
    if (!is_watched_) ops[count++] = closing_op();
    if (grpc_call_start_batch(call_, ops.data(), count, static_cast<Event*>(this), nullptr) != GRPC_CALL_OK) release();
  }

  // Only a long step asks, so only that pays for a third event.
  bool is_abandoned() override {
    if (!is_watched_.exchange(true)) {
      ++holders_;
      const grpc_op op = closing_op();
      if (grpc_call_start_batch(call_, &op, 1, static_cast<Event*>(&closing_), nullptr) != GRPC_CALL_OK) release();
    }
    return closing_.has_happened;
  }

  // The call has arrived, or its reply has gone.
  void happen(bool is_ok) override {
    if (!is_ok || std::exchange(has_arrived_, true)) return release();
    await(server_, method_);
    arrival_ = Clock::now();
    if (method().path != nullptr) deadline = time_point_of(details_of_call_.deadline);
    server_.admit(*this);
  }

 private:
  struct Closing : Event {
    explicit Closing(Call& call) : call(call) {}
    void happen(bool /*is_ok*/) override {
      has_happened = true;
      call.release();
    }

    Call& call;
    std::atomic<bool> has_happened;
    int was_cancelled = 0;
  };

  Call(GrpcServer& server, size_t method) : server_(server), method_(method) {
    ++server.calls_;
    options = server.rpc_options_;
    grpc_metadata_array_init(&metadata_);
    grpc_call_details_init(&details_of_call_);
  }

  ~Call() override {
    grpc_byte_buffer_destroy(payload_);
    grpc_byte_buffer_destroy(response_);
    grpc_slice_unref(details_);
    grpc_metadata_array_destroy(&metadata_);
    grpc_call_details_destroy(&details_of_call_);
    if (call_ != nullptr) grpc_call_unref(call_);
    server_.held_bytes_ -= response_bytes_;
    --server_.calls_;
  }

  void release() {
    if (--holders_ == 0) delete this;
  }

  void ask() {
    grpc_completion_queue* const events = server_.events_;
    Event* const tag = this;
    const grpc_call_error result =
        method().path == nullptr
            ? grpc_server_request_call(server_.server_, &call_, &details_of_call_, &metadata_, events, events, tag)
            : grpc_server_request_registered_call(server_.server_, server_.registrations_[method_], &call_,
                                                  &details_of_call_.deadline, &metadata_, &payload_, events, events,
                                                  tag);
    if (result != GRPC_CALL_OK) release();
  }

  grpc_op closing_op() {
    grpc_op op{.op = GRPC_OP_RECV_CLOSE_ON_SERVER};
    op.data.recv_close_on_server.cancelled = &closing_.was_cancelled;
    return op;
  }

  // gRPC would inflate a message whole before it looked at the size, so that is done here.
  std::vector<std::string_view> read_request(std::string& inflated) const {
    if (payload_ == nullptr) return {};
    std::vector<std::string_view> pieces;
    const grpc_slice_buffer& slices = payload_->data.raw.slice_buffer;
    for (const grpc_slice& slice : std::span(slices.slices, slices.count)) {
      pieces.emplace_back(reinterpret_cast<const char*>(GRPC_SLICE_START_PTR(slice)), GRPC_SLICE_LENGTH(slice));
    }
    const grpc_compression_algorithm algorithm = payload_->data.raw.compression;
    if (algorithm == GRPC_COMPRESS_NONE) return pieces;
    for (const std::string_view piece : pieces) inflated += piece;
    inflated = decompress(inflated, algorithm == GRPC_COMPRESS_GZIP ? Compression::kGzip : Compression::kZlib,
                          options.most_request_bytes);
    return {inflated};
  }

  GrpcServer& server_;
  size_t method_;
  std::atomic<int> holders_ = 1;
  grpc_call* call_ = nullptr;
  grpc_call_details details_of_call_;
  grpc_metadata_array metadata_;
  grpc_byte_buffer* payload_ = nullptr;
  grpc_byte_buffer* response_ = nullptr;
  grpc_slice details_ = grpc_empty_slice();
  size_t response_bytes_ = 0;
  Clock::time_point arrival_;
  Closing closing_{*this};
  bool has_arrived_ = false;
  std::atomic<bool> is_watched_;
};

GrpcServer::GrpcServer(const GrpcOptions& options, Manager& manager)
    : manager_(manager),
      rpc_options_{.packs_tensors = options.packs_tensors},
      most_queued_requests_(options.most_queued_requests),
      free_turns_(options.threads) {
  // Debian's Abseil otherwise keeps a graph of the order in which gRPC takes its locks.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  grpc_init();
  create_server(options);
  events_ = grpc_completion_queue_create_for_next(nullptr);
  grpc_server_register_completion_queue(server_, events_, nullptr);
  for (size_t i = 0; kMethods[i].path != nullptr; ++i) {
    registrations_[i] =
        grpc_server_register_method(server_, kMethods[i].path, nullptr, GRPC_SRM_PAYLOAD_READ_INITIAL_BYTE_BUFFER, 0);
  }
  if (options.port != 0) {
    const bool needs_brackets = options.host.find(':') != std::string::npos && !options.host.starts_with('[');
    listen(fmt::format("{}:{}", needs_brackets ? "[" + options.host + "]" : options.host, options.port), options.tls);
  }
  if (!options.socket_path.empty()) listen("unix:" + options.socket_path, options.tls);
  grpc_server_start(server_);

  for (int thread = 0; thread <= options.threads; ++thread) {
    for (size_t method = 0; method < kMethods.size(); ++method) Call::await(*this, method);
    threads_.emplace_back([this] { work(); });
  }
}

void GrpcServer::create_server(const GrpcOptions& options) {
  std::map<std::string, std::string> settings = {
      {GRPC_ARG_ALLOW_REUSEPORT, "0"},
      {GRPC_ARG_ENABLE_CHANNELZ, "0"},
      {GRPC_ARG_MAX_CONNECTION_IDLE_MS, std::to_string(kIdleConnectionMilliseconds)},
      {GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, std::to_string(rpc_options_.most_request_bytes)},
  };
  for (const auto& [key, value] : options.channel_arguments) settings[key] = value;
  settings[GRPC_ARG_ENABLE_PER_MESSAGE_DECOMPRESSION] = "0";

  std::vector<grpc_arg> arguments;
  for (auto& [key, value] : settings) {
    grpc_arg& argument = arguments.emplace_back(GRPC_ARG_INTEGER, const_cast<char*>(key.c_str()));
    if (!absl::SimpleAtoi(value, &argument.value.integer)) {
      argument.type = GRPC_ARG_STRING;
      argument.value.string = value.data();
    } else if (key == GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH) {
      rpc_options_.most_request_bytes = argument.value.integer < 0 ? INT32_MAX : argument.value.integer;
    }
  }

  // It bounds the requests that are still being received.
  const std::unique_ptr<grpc_resource_quota, Destroyer<grpc_resource_quota_unref>> quota(
      grpc_resource_quota_create("serving"));
  grpc_resource_quota_resize(quota.get(), 8 * std::max(rpc_options_.most_request_bytes, kMostHeldBytes));
  arguments.emplace_back(GRPC_ARG_POINTER, const_cast<char*>(GRPC_ARG_RESOURCE_QUOTA)).value.pointer = {
      quota.get(), grpc_resource_quota_arg_vtable()};
  const grpc_channel_args all{arguments.size(), arguments.data()};
  server_ = grpc_server_create(&all, nullptr);
}

void GrpcServer::listen(const std::string& address, const std::optional<TlsOptions>& tls) {
  std::unique_ptr<grpc_server_credentials, Destroyer<grpc_server_credentials_release>> credentials;
  if (tls) {
    grpc_ssl_pem_key_cert_pair pair{tls->key.c_str(), tls->certificate.c_str()};
    credentials.reset(grpc_ssl_server_credentials_create_ex(
        tls->client_authority.empty() ? nullptr : tls->client_authority.c_str(), &pair, 1,
        tls->verifies_clients ? GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY
                              : GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE,
        nullptr));
  } else {
    credentials.reset(grpc_insecure_server_credentials_create());
  }
  if (grpc_server_add_http2_port(server_, address.c_str(), credentials.get()) == 0) {
    throw Error(Code::kUnavailable, fmt::format("Cannot listen for gRPC on {}: it is in use or not this machine's{}",
                                                address, tls ? ", or the TLS key or certificate is invalid" : ""));
  }
  log_line("Serving gRPC on {}", address);
}

void GrpcServer::work() {
  while (true) {
    const grpc_event event = grpc_completion_queue_next(events_, gpr_inf_future(GPR_CLOCK_MONOTONIC), nullptr);
    if (event.type == GRPC_QUEUE_SHUTDOWN) return;
    static_cast<Event*>(event.tag)->happen(event.success != 0);
  }
}

void GrpcServer::admit(Call& call) {
  if (!call.method().may_take_long) return call.run();
  std::unique_lock lock(mutex_);
  if (held_bytes_ >= kMostHeldBytes || (free_turns_ == 0 && queue_.size() >= most_queued_requests_)) {
    lock.unlock();
    return call.reply(Error(Code::kUnavailable, "The server is overloaded"));
  }
  if (free_turns_ == 0) {
    held_bytes_ += call.request_bytes();
    return queue_.push_back(&call);
  }
  --free_turns_;
  for (Call* next = &call; true;) {
    lock.unlock();
    next->run();
    lock.lock();
    if (queue_.empty()) break;
    next = queue_.front();
    queue_.pop_front();
    held_bytes_ -= next->request_bytes();
  }
  ++free_turns_;
}

void GrpcServer::stop(Clock::time_point deadline) {
  if (server_ == nullptr) return;
  const auto wait_for_calls = [&](Clock::time_point until) {
    while (calls_ > 0 && Clock::now() < until) std::this_thread::sleep_for(1ms);
  };
  Shutdown shutdown;
  const std::future<void> is_down = shutdown.done.get_future();
  grpc_server_shutdown_and_notify(server_, events_, static_cast<Event*>(&shutdown));
  wait_for_calls(deadline);
  grpc_server_cancel_all_calls(server_);  // It also closes the idle connections, whose clients may be slow to.
  is_down.wait();
  wait_for_calls(Clock::time_point::max());
  grpc_completion_queue_shutdown(events_);
  threads_.clear();
  grpc_server_destroy(std::exchange(server_, nullptr));
  grpc_completion_queue_destroy(events_);
}

}  // namespace

std::unique_ptr<FrontEnd> start_grpc_server(const GrpcOptions& options, Manager& manager) {
  return std::make_unique<GrpcServer>(options, manager);
}

}  // namespace tensormill::serving
