// The only file that includes gRPC's headers, which are slow to compile. Every method is served as a stream both ways,
// which on the wire covers the other kinds. The classes of grpc::internal are those that generated stubs use.
#include "distributed/rpc.h"

#include <absl/cleanup/cleanup.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/impl/service_type.h>
#include <grpcpp/security/credentials.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/server_context.h>
#include <grpcpp/support/method_handler.h>
#include <grpcpp/support/sync_stream.h>

#include <algorithm>
#include <cstdio>
#include <thread>

#include "distributed/key_file.h"

namespace tensormill::distributed {
namespace {

using grpc::ByteBuffer;
using namespace std::chrono_literals;

constexpr auto kPollPeriod = 20ms;
constexpr auto kNoticePeriod = 10s;
constexpr int kLargestFrame = (1 << 24) - 1;
constexpr size_t kLongestStatus = 2000;  // gRPC drops a call whose status is much longer.

auto soon() { return std::chrono::system_clock::now() + kPollPeriod; }

void set_arguments(const RpcOptions& options, absl::FunctionRef<void(const char*, int)> set) {
  const int timeout = static_cast<int>(options.peer_timeout.count());
  set(GRPC_ARG_KEEPALIVE_TIME_MS, timeout / 4);
  set(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, timeout * 3 / 4);
  set(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  set(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
  set(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, kLargestFrame);
  set(GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, -1);
  set(GRPC_ARG_ENABLE_RETRIES, 0);  // A step must not run twice.
}

ByteBuffer buffer_of(std::string_view bytes, std::shared_ptr<const void> owner) {
  using Owner = std::shared_ptr<const void>;
  const grpc::Slice slice(
      const_cast<char*>(bytes.data()), bytes.size(), [](void* held) { delete static_cast<Owner*>(held); },
      new Owner(std::move(owner)));
  return {&slice, 1};
}

void take_pieces(const ByteBuffer& buffer, absl::FunctionRef<void(std::string_view)> take) {
  std::vector<grpc::Slice> slices;
  if (!buffer.Dump(&slices).ok()) return;
  for (const grpc::Slice& slice : slices) take({reinterpret_cast<const char*>(slice.begin()), slice.size()});
}

template <typename Call, typename Context>
class StreamOn : public Stream {
 public:
  bool read(absl::FunctionRef<void(std::string_view)> take) override {
    ByteBuffer buffer;
    if (!call_->Read(&buffer)) return false;
    take_pieces(buffer, take);
    return true;
  }
  bool write(std::string_view bytes, std::shared_ptr<const void> owner) override {
    return call_->Write(buffer_of(bytes, std::move(owner)), grpc::WriteOptions());
  }
  void cancel() override { context_->TryCancel(); }

 protected:
  Call* call_ = nullptr;
  Context* context_ = nullptr;
};

using ServerCall = grpc::ServerReaderWriter<ByteBuffer, ByteBuffer>;
using ClientCall = grpc::ClientReaderWriter<ByteBuffer, ByteBuffer>;

class ServerStream final : public StreamOn<ServerCall, grpc::ServerContext> {
 public:
  ServerStream(ServerCall* call, grpc::ServerContext* context) {
    call_ = call;
    context_ = context;
  }
  bool is_cancelled() const override { return context_->IsCancelled(); }
};

class ClientStream final : public StreamOn<ClientCall, grpc::ClientContext> {
 public:
  ClientStream(std::shared_ptr<grpc::Channel> channel, std::string method)
      : channel_(std::move(channel)), method_(std::move(method)) {
    own_context_.set_initial_metadata_corked(true);  // So that nothing here waits.
    own_call_.reset(grpc::internal::ClientReaderWriterFactory<ByteBuffer, ByteBuffer>::Create(
        channel_.get(), {method_.c_str(), grpc::internal::RpcMethod::BIDI_STREAMING}, &own_context_));
    call_ = own_call_.get();
    context_ = &own_context_;
  }
  bool is_cancelled() const override { return false; }

 private:
  std::shared_ptr<grpc::Channel> channel_;
  std::string method_;
  grpc::ClientContext own_context_;
  std::unique_ptr<ClientCall> own_call_;
};

std::shared_ptr<grpc::Channel> make_channel(const Address& resolved, const RpcOptions& options) {
  grpc::ChannelArguments arguments;
  set_arguments(options, [&](const char* name, int value) { arguments.SetInt(name, value); });
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);  // Or it would inherit an earlier attempt's back-off.
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, static_cast<int>(options.peer_timeout.count()));
  if (!options.key.empty()) arguments.SetSslTargetNameOverride(kCertifiedName);
  const auto credentials = options.key.empty() ? grpc::InsecureChannelCredentials()
                                               : grpc::SslCredentials({options.key, options.key, options.key});
  const bool is_v6 = resolved.host.find(':') != std::string::npos;
  return grpc::CreateCustomChannel((is_v6 ? "ipv6:" : "ipv4:") + to_string(resolved), credentials, arguments);
}

grpc::Status call_on(const std::shared_ptr<grpc::Channel>& channel, const std::string& method, std::string request,
                     ByteBuffer& response, Poll poll) {
  const auto bytes = std::make_shared<std::string>(std::move(request));
  grpc::CompletionQueue queue;
  grpc::ClientContext context;
  grpc::Status status;
  const auto call = grpc::GenericStub(channel).PrepareUnaryCall(&context, method, buffer_of(*bytes, bytes), &queue);
  call->StartCall();
  call->Finish(&response, &status, &status);
  void* tag = nullptr;
  bool is_ok = false;
  const absl::Cleanup drain = [&] {
    if (tag == nullptr) context.TryCancel();
    queue.Shutdown();
    while (queue.Next(&tag, &is_ok)) {
    }
  };
  while (queue.AsyncNext(&tag, &is_ok, soon()) == grpc::CompletionQueue::TIMEOUT) poll();
  return status;
}

// Nothing if it connects, or else gRPC's reason.
std::string try_to_connect(const std::shared_ptr<grpc::Channel>& channel, Poll poll) {
  for (auto state = channel->GetState(true); state != GRPC_CHANNEL_READY; state = channel->GetState(true)) {
    if (state == GRPC_CHANNEL_TRANSIENT_FAILURE) {
      ByteBuffer none;
      return call_on(channel, "/tensormill.Task/Ping", "", none, poll).error_message() + " ";
    }
    channel->WaitForStateChange(state, soon());
    poll();
  }
  return "";
}

bool mentions(const std::string& text, const char* words) { return text.find(words) != std::string::npos; }

// Why the server will never accept this process, or nothing.
std::string_view refusal(const std::string& failure, const Address& resolved, const RpcOptions& options, Poll poll) {
  if (!options.key.empty()) {
    if (mentions(failure, "certificate verify failed")) return "it has another key";
    return mentions(failure, "wrong version number") ? "it runs without a key, and this process has one" : "";
  }
  // A server with a key just hangs up, as one that is stopping does. TLS tells them apart.
  if (mentions(failure, "Failed to connect")) return "";
  const std::string answer = try_to_connect(make_channel(resolved, {new_key(), options.peer_timeout}), poll);
  return mentions(answer, "certificate verify failed") ? "it requires a key, and this process runs without one" : "";
}

}  // namespace

std::optional<std::string> Stream::read_message() {
  std::string message;
  if (!read([&](std::string_view piece) { message += piece; })) return std::nullopt;
  return message;
}

bool Stream::write_message(std::string bytes) {
  const auto owner = std::make_shared<std::string>(std::move(bytes));
  return write(*owner, owner);
}

struct Channel::State {
  std::string peer;
  std::shared_ptr<grpc::Channel> channel;
};

Channel::Channel(const Address& address, const RpcOptions& options, std::string peer, Poll poll)
    : state_(std::make_unique<State>(State{std::move(peer)})) {
  auto next_notice = std::chrono::steady_clock::now() + kNoticePeriod;
  for (int attempt = 0;; ++attempt) {
    std::string failure;
    std::optional<Address> resolved;
    try {
      resolved = address.resolved();
    } catch (const Error& error) {
      failure = error.what();  // A scheduler may publish the name only when the task starts.
    }
    if (resolved) {
      state_->channel = make_channel(*resolved, options);
      failure = try_to_connect(state_->channel, poll);
      if (failure.empty()) return;
      if (const std::string_view why = refusal(failure, *resolved, options, poll); !why.empty()) {
        throw Error(Code::kPermissionDenied,
                    fmt::format("Refused by {}: {}. Give all of a cluster the same TENSORMILL_CLUSTER_KEY_FILE",
                                state_->peer, why));
      }
    }
    if (std::chrono::steady_clock::now() >= next_notice) {
      fmt::print(stderr, "Tensormill: still waiting for {} ({})\n", state_->peer, failure);
      next_notice = std::chrono::steady_clock::now() + kNoticePeriod;
    }
    for (int pause = 0; pause <= std::min(attempt, 25); ++pause) {
      poll();
      std::this_thread::sleep_for(kPollPeriod);
    }
  }
}

Channel::~Channel() = default;

std::string Channel::call(const std::string& method, std::string request, Poll poll) const {
  ByteBuffer buffer;
  const grpc::Status status = call_on(state_->channel, method, std::move(request), buffer, poll);
  if (!status.ok()) {
    const Code code = status.error_code() <= grpc::DATA_LOSS ? static_cast<Code>(status.error_code()) : Code::kUnknown;
    throw Error(code, fmt::format("{}\n  in a call to {}", status.error_message(), state_->peer));
  }
  std::string response;
  response.reserve(buffer.Length());
  take_pieces(buffer, [&](std::string_view piece) { response += piece; });
  return response;
}

std::unique_ptr<Stream> Channel::open(const std::string& method) const {
  return std::make_unique<ClientStream>(state_->channel, method);
}

struct Dispatcher::State : grpc::Service {
  explicit State(Handlers all) : handlers(std::move(all)) {
    for (const auto& [method, handler] : handlers) {
      const auto serve = [&handler](State*, grpc::ServerContext* context, ServerCall* call) -> grpc::Status {
        try {
          ServerStream stream(call, context);
          handler(stream);
          return grpc::Status::OK;
        } catch (...) {
          const Error error = current_error();
          return {static_cast<grpc::StatusCode>(error.code()), std::string(error.what()).substr(0, kLongestStatus)};
        }
      };
      AddMethod(new grpc::internal::RpcServiceMethod(
          method.c_str(), grpc::internal::RpcMethod::BIDI_STREAMING,
          new grpc::internal::BidiStreamingHandler<State, ByteBuffer, ByteBuffer>(serve, this)));
    }
  }

  Handlers handlers;
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> acceptor;
  std::unique_ptr<grpc::Server> server;
};

Dispatcher::Dispatcher(const RpcOptions& options, Handlers handlers)
    : state_(std::make_unique<State>(std::move(handlers))) {
  grpc::SslServerCredentialsOptions tls(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  tls.pem_root_certs = options.key;
  tls.pem_key_cert_pairs = {{options.key, options.key}};
  grpc::ServerBuilder builder;
  set_arguments(options, [&](const char* name, int value) { builder.AddChannelArgument(name, value); });
  state_->acceptor = builder.experimental().AddExternalConnectionAcceptor(
      grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD,
      options.key.empty() ? grpc::InsecureServerCredentials() : grpc::SslServerCredentials(tls));
  builder.RegisterService(state_.get());
  state_->server = builder.BuildAndStart();
  if (!state_->server) throw internal_error("gRPC could not start a server");
}

Dispatcher::~Dispatcher() { state_->server->Shutdown(std::chrono::system_clock::now()); }

void Dispatcher::serve(int socket) {
  grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters connection{.fd = socket};
  state_->acceptor->HandleNewConnection(&connection);
}

}  // namespace tensormill::distributed
