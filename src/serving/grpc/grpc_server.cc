#include "serving/grpc/grpc_server.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "serving/log.h"
#include "serving/manager.h"
#include "serving/rpc.h"

namespace tensormill::serving {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMostUnsentBytes = size_t{256} << 20;
constexpr size_t kMostCheapBytes = size_t{1} << 20;  // Of a request that is answered between reads.

struct Method {
  std::string_view path;
  std::optional<Api> api;  // For infer(), or else:
  std::string (*answer)(Rpc&, Manager&) = nullptr;
  bool may_take_long = true;
};

constexpr std::array kMethods = {
    Method{"/tensorflow.serving.PredictionService/Predict", Api::kPredict},
    Method{"/tensorflow.serving.PredictionService/Classify", Api::kClassify},
    Method{"/tensorflow.serving.PredictionService/Regress", Api::kRegress},
    Method{"/tensorflow.serving.PredictionService/MultiInference", Api::kMultiInference},
    Method{"/tensorflow.serving.PredictionService/GetModelMetadata", {}, get_model_metadata, false},
    Method{"/tensorflow.serving.ModelService/GetModelStatus", {}, get_model_status, false},
    Method{"/tensorflow.serving.ModelService/HandleReloadConfigRequest", {}, reload_config},
    Method{"/grpc.health.v1.Health/Check", {}, check_health, false},
};

// A call of one of those. It holds itself until it has replied, which a batch may do long after run() returns.
class MethodCall final : public Rpc, public std::enable_shared_from_this<MethodCall> {
 public:
  MethodCall(std::shared_ptr<GrpcCall> call, Manager& manager, const RpcOptions& rpc_options)
      : call_(std::move(call)), method_(*std::ranges::find(kMethods, call_->path(), &Method::path)), manager_(manager) {
    deadline = call_->deadline();
    options = rpc_options;
    if (!may_take_long()) options.most_request_bytes = std::min(options.most_request_bytes, kMostCheapBytes);
  }

  bool may_take_long() const { return method_.may_take_long; }

  void run() {
    self_ = shared_from_this();
    try {
      if (is_abandoned()) throw Error(Code::kCancelled, "The client has gone");
      request = call_->message(options.most_request_bytes);
      if (method_.api) {
        infer(*method_.api, *this, [&](const ModelSpec& spec) { return manager_.find(spec); });
      } else {
        reply(method_.answer(*this, manager_));
      }
    } catch (...) {
      reply(current_error());
    }
    call_->drop_message();
  }

  void reply(Outcome<std::string> response) override {
    const std::shared_ptr<MethodCall> self = std::move(self_);
    if (method_.api) {
      manager_.observer().on_request(manager_.has_model(model) ? std::string_view(model) : "", *method_.api,
                                     Entrypoint::kGrpc, failure_of(response), Clock::now() - call_->arrival());
    }
    call_->reply(std::move(response));
  }

  bool is_abandoned() override { return call_->is_abandoned(); }

 private:
  const std::shared_ptr<GrpcCall> call_;
  const Method& method_;
  Manager& manager_;
  std::shared_ptr<MethodCall> self_;
};

// It rings often enough for the limits on time to be kept.
Descriptor timer_for(const ConnectionLimits& limits) {
  const int shortest =
      std::min({limits.max_connection_idle_ms, limits.max_connection_age_ms, limits.keepalive_time_ms});
  const timespec period{.tv_nsec = std::clamp(shortest / 4, 10, 999) * 1'000'000L};
  const itimerspec setting{period, period};
  Descriptor timer(timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC));
  timerfd_settime(timer.get(), 0, &setting, nullptr);
  return timer;
}

class GrpcServer final : public FrontEnd, public GrpcHost {
 public:
  GrpcServer(const GrpcOptions& options, Manager& manager);
  ~GrpcServer() override;

  void drain(Clock::time_point deadline) override;

  bool has_method(std::string_view path) const override {
    return std::ranges::count(kMethods, path, &Method::path) > 0;
  }
  void admit(std::shared_ptr<GrpcCall> call) override;

 private:
  void accept_all();
  void tend_all();
  std::vector<std::shared_ptr<GrpcConnection>> connections();

  Manager& manager_;
  const RpcOptions rpc_options_;
  const std::optional<TlsIdentity> tls_;
  const Descriptor timer_;

  std::mutex mutex_;
  std::string socket_path_;
  std::vector<Descriptor> listeners_;
  std::vector<std::weak_ptr<GrpcConnection>> connections_;

  Dispatcher dispatcher_;  // Last, since its threads use all the others.
};

GrpcServer::GrpcServer(const GrpcOptions& options, Manager& manager)
    : manager_(manager),
      rpc_options_{static_cast<size_t>(options.connections.max_receive_message_length), options.packs_tensors},
      tls_(options.tls),
      timer_(timer_for(options.connections)),
      socket_path_(options.socket_path),
      dispatcher_(options.queue) {
  limits = options.connections;
  const std::scoped_lock lock(mutex_);
  if (options.port != 0) {
    listeners_ = listen_on({options.host, options.port}, limits.so_reuseport != 0);
    log_line("Serving gRPC on {}", to_string(Address{options.host, options.port}));
  }
  if (!socket_path_.empty()) {
    listeners_.push_back(listen_at(socket_path_));
    log_line("Serving gRPC on unix:{}", socket_path_);
  }
  for (const Descriptor& listener : listeners_) dispatcher_.watch(listener, [this](uint32_t) { accept_all(); });
  dispatcher_.watch(timer_, [this](uint32_t) { tend_all(); });
}

GrpcServer::~GrpcServer() {
  drain(Clock::now());
  while (load.calls > 0) std::this_thread::sleep_for(1ms);  // Their steps stop, now that they are abandoned.
}

void GrpcServer::admit(std::shared_ptr<GrpcCall> call) try {
  const auto method_call = std::make_shared<MethodCall>(call, manager_, rpc_options_);
  if (!method_call->may_take_long()) return method_call->run();
  const auto has_room = [this] { return load.reply_bytes < kMostUnsentBytes; };
  const auto run = [=] { has_room() ? method_call->run() : method_call->reply(overloaded()); };
  if (!has_room() || !dispatcher_.push(run)) method_call->reply(overloaded());
} catch (...) {
  call->reply(current_error());
}

void GrpcServer::accept_all() try {
  const std::scoped_lock lock(mutex_);
  for (const Descriptor& listener : listeners_) {
    while (std::optional<Descriptor> socket = accept_call(listener)) {
      if (limits.keepalive_timeout_ms != ConnectionLimits::kNone) {
        set_option(*socket, IPPROTO_TCP, TCP_USER_TIMEOUT, limits.keepalive_timeout_ms);
      }
      Channel channel(std::move(*socket), tls_ ? &*tls_ : nullptr);
      const auto connection = std::make_shared<GrpcConnection>(std::move(channel), *this, dispatcher_);
      connections_.push_back(connection);
      connection->start();
    }
  }
} catch (...) {
  log_line("Cannot accept a connection: {}", current_error().what());
}

void GrpcServer::tend_all() {
  if (uint64_t rings = 0; read(timer_.get(), &rings, sizeof rings) < 0) return;
  const Clock::time_point now = Clock::now();
  for (const auto& connection : connections()) connection->tend(now);
  accept_all();  // Some may have had to wait for a free descriptor.
}

std::vector<std::shared_ptr<GrpcConnection>> GrpcServer::connections() {
  std::vector<std::shared_ptr<GrpcConnection>> alive;
  const std::scoped_lock lock(mutex_);
  for (const auto& known : connections_) {
    if (auto connection = known.lock()) alive.push_back(std::move(connection));
  }
  connections_.assign(alive.begin(), alive.end());
  return alive;
}

void GrpcServer::drain(Clock::time_point deadline) {
  {
    const std::scoped_lock lock(mutex_);
    for (const Descriptor& listener : std::exchange(listeners_, {})) dispatcher_.forget(listener);
    if (!socket_path_.empty()) unlink(std::exchange(socket_path_, {}).c_str());
  }
  std::vector<std::shared_ptr<GrpcConnection>> open = connections();
  while (!open.empty() && Clock::now() < deadline) {
    std::erase_if(open, [](const auto& connection) { return connection->wind_down(); });
    std::this_thread::sleep_for(1ms);
  }
  for (const auto& connection : open) connection->end();
}

}  // namespace

std::unique_ptr<FrontEnd> start_grpc_server(const GrpcOptions& options, Manager& manager) {
  return std::make_unique<GrpcServer>(options, manager);
}

}  // namespace tensormill::serving
