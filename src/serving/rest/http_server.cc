#include "serving/rest/http_server.h"

#include <absl/strings/numbers.h>
#include <microhttpd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <climits>
#include <condition_variable>
#include <cstring>
#include <list>
#include <mutex>
#include <optional>

#include "formats/json/codec.h"
#include "serving/rest/acceptor.h"
#include "serving/tls.h"

namespace tensormill::serving {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kMostReservedBytes = size_t{4} << 20;  // On a client's word.

int status_of(Code code) {
  switch (code) {
    case Code::kInvalidArgument:
    case Code::kFailedPrecondition:
    case Code::kOutOfRange: return 400;
    case Code::kPermissionDenied: return 403;
    case Code::kNotFound: return 404;
    case Code::kAborted:
    case Code::kAlreadyExists: return 409;
    case Code::kResourceExhausted: return 429;
    case Code::kCancelled: return 499;
    case Code::kUnimplemented: return 501;
    case Code::kUnavailable: return 503;
    case Code::kDeadlineExceeded: return 504;
    default: return 500;
  }
}

HttpResponse refusal(int status, std::string_view message) {
  return {status, fmt::format(R"({{"error":{}}})", json_text(message))};
}

HttpResponse too_large() { return refusal(413, fmt::format("The body is larger than {} bytes", kMaxBodyBytes)); }

std::string_view header(MHD_Connection* connection, const char* name) {
  const char* value = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
  return value != nullptr ? value : "";
}

// While the answer is made elsewhere, the connection is suspended: libmicrohttpd neither watches it nor frees it.
class Exchange final : public HttpExchange {
 public:
  void respond(HttpResponse response) override {
    const std::lock_guard lock(mutex_);
    if (is_answered_.exchange(true)) return;
    response_ = std::move(response);
    if (suspended_ != nullptr) MHD_resume_connection(suspended_);
  }

  bool is_answered() const { return is_answered_; }

  std::optional<HttpResponse> take_response_or_suspend(MHD_Connection* connection) {
    const std::lock_guard lock(mutex_);
    if (is_answered_) return std::move(response_);
    MHD_suspend_connection(suspended_ = connection);
    return std::nullopt;
  }

 private:
  std::mutex mutex_;
  std::atomic<bool> is_answered_ = false;
  HttpResponse response_;
  MHD_Connection* suspended_ = nullptr;
};

class Server final : public HttpServer {
 public:
  Server(HttpOptions options, Handler handler)
      : options_(std::move(options)),
        handler_(std::move(handler)),
        tls_(options_.tls),
        daemon_(start_daemon()),
        acceptor_(
            listen_on({options_.host, options_.port}), [this] { return connections_ < kMaxConnections; },
            [this](Descriptor socket) { adopt(std::move(socket)); }) {}

  ~Server() override {
    {
      // libmicrohttpd cannot stop while a connection is suspended.
      const std::lock_guard lock(mutex_);
      is_stopping_ = true;
      for (const Flight& flight : flights_) flight.exchange->respond(refusal(503, "The server has stopped"));
    }
    drain(Clock::now() + std::chrono::milliseconds(100));  // For those answers to be sent.
  }

  void drain(Clock::time_point deadline) override {
    is_draining_ = true;
    std::unique_lock lock(mutex_);
    all_landed_.wait_until(lock, deadline, [&] { return flights_.empty(); });
  }

 private:
  // A request, from its headers to the last byte of its answer.
  struct Flight {
    std::shared_ptr<Exchange> exchange;
    std::list<Flight>::iterator place;
    size_t held_bytes = 0;
    bool is_handled = false;
  };

  using Daemon = std::unique_ptr<MHD_Daemon, decltype(&MHD_stop_daemon)>;

  Daemon start_daemon() {
    const auto idle_seconds = static_cast<unsigned>(std::chrono::ceil<std::chrono::seconds>(options_.timeout).count());
    const auto text = [](MHD_OPTION name, const char* value) {
      return MHD_OptionItem{name, 0, const_cast<char*>(value)};
    };
    std::array<MHD_OptionItem, 4> for_tls{};
    if (tls_) {
      for_tls = {text(MHD_OPTION_HTTPS_MEM_KEY, options_.tls->key.c_str()),
                 text(MHD_OPTION_HTTPS_MEM_CERT, options_.tls->certificate.c_str()),
                 text(MHD_OPTION_HTTPS_PRIORITIES, kTlsPriorities)};
    }
    // clang-format off
    MHD_Daemon* const daemon = MHD_start_daemon(
        MHD_USE_EPOLL_INTERNAL_THREAD | MHD_USE_NO_LISTEN_SOCKET | MHD_USE_TURBO | MHD_ALLOW_SUSPEND_RESUME |
            (tls_ ? MHD_USE_TLS : 0),
        0, nullptr, nullptr, on_progress, this,
        MHD_OPTION_THREAD_POOL_SIZE, static_cast<unsigned>(options_.threads > 1 ? options_.threads : 0),
        MHD_OPTION_CONNECTION_LIMIT, static_cast<unsigned>(INT_MAX),  // The acceptor keeps ours.
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, kMaxHeaderBytes,
        MHD_OPTION_CONNECTION_TIMEOUT, idle_seconds,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, this,
        MHD_OPTION_NOTIFY_COMPLETED, on_end, this,
        MHD_OPTION_UNESCAPE_CALLBACK, leave_encoded, nullptr,
        MHD_OPTION_ARRAY, for_tls.data(),
        MHD_OPTION_END);
    // clang-format on
    if (daemon == nullptr) throw resource_exhausted("Cannot start the REST server: {}", std::strerror(errno));
    return {daemon, MHD_stop_daemon};
  }

  void adopt(Descriptor socket) {
    sockaddr_storage peer{};
    socklen_t size = sizeof peer;
    auto* const address = reinterpret_cast<sockaddr*>(&peer);
    if (getpeername(socket.get(), address, &size) != 0) return;  // It has already gone.
    if (MHD_add_connection(daemon_.get(), socket.release(), address, size) == MHD_YES) ++connections_;
  }

  static void on_connection(void* self, MHD_Connection* connection, void** /*state*/,
                            MHD_ConnectionNotificationCode event) {
    Server& server = *static_cast<Server*>(self);
    if (event == MHD_CONNECTION_NOTIFY_CLOSED) --server.connections_;
    if (!server.tls_ || event != MHD_CONNECTION_NOTIFY_STARTED) return;
    // libmicrohttpd itself verifies no client.
    void* const session = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_GNUTLS_SESSION)->tls_session;
    server.tls_->apply_to(static_cast<gnutls_session_int*>(session));
  }

  // Called once for the headers, once for each piece of the body, and then until there is a response.
  static MHD_Result on_progress(void* self, MHD_Connection* connection, const char* path, const char* method,
                                const char* /*version*/, const char* piece, size_t* piece_size, void** state) {
    Server& server = *static_cast<Server*>(self);
    try {
      if (*state == nullptr) return server.begin(connection, method, path, *state);
      Flight& flight = *static_cast<Flight*>(*state);
      if (*piece_size > 0) return server.receive(flight, {piece, std::exchange(*piece_size, 0)});
      return server.finish(flight, connection);
    } catch (...) {
      return MHD_NO;  // Memory has run out. This closes the connection.
    }
  }

  static void on_end(void* self, MHD_Connection* /*connection*/, void** state, MHD_RequestTerminationCode /*why*/) {
    if (*state == nullptr) return;
    Server& server = *static_cast<Server*>(self);
    Flight& flight = *static_cast<Flight*>(std::exchange(*state, nullptr));
    server.held_bytes_ -= flight.held_bytes;
    const std::lock_guard lock(server.mutex_);
    server.flights_.erase(flight.place);
    if (server.flights_.empty()) server.all_landed_.notify_all();
  }

  // Otherwise an encoded slash in a model's name would be taken for a real one.
  static size_t leave_encoded(void* /*self*/, MHD_Connection* /*connection*/, char* text) { return std::strlen(text); }

  MHD_Result begin(MHD_Connection* connection, const char* method, const char* path, void*& state) {
    const auto exchange = std::make_shared<Exchange>();
    exchange->request = {.method = method,
                         .path = path,
                         .origin = std::string(header(connection, "Origin")),
                         .content_encoding = std::string(header(connection, "Content-Encoding")),
                         .start = Clock::now(),
                         .is_late = is_draining_};
    {
      const std::lock_guard lock(mutex_);
      if (is_stopping_) return MHD_NO;
      Flight& flight = flights_.emplace_front(Flight{exchange});
      flight.place = flights_.begin();
      state = &flight;
    }
    const std::string_view length = header(connection, "Content-Length");
    if (size_t bytes = 0; !absl::SimpleAtoi({length.data(), length.size()}, &bytes) || bytes <= kMaxBodyBytes) {
      exchange->request.body.reserve(std::min(bytes, kMostReservedBytes));
    } else {
      // A client that does not wait for leave to send would miss an early answer, so its body is read and dropped.
      if (!header(connection, "Expect").empty()) return send(connection, too_large());
      exchange->respond(too_large());
    }
    return MHD_YES;
  }

  MHD_Result receive(Flight& flight, std::string_view piece) {
    Exchange& exchange = *flight.exchange;
    std::string& body = exchange.request.body;
    if (Clock::now() - exchange.request.start > options_.timeout) return MHD_NO;
    if (exchange.is_answered()) return MHD_YES;
    flight.held_bytes += piece.size();
    const size_t all_held = held_bytes_ += piece.size();
    if (flight.held_bytes <= kMaxBodyBytes && all_held <= kMaxHeldBytes) {
      body += piece;
      return MHD_YES;
    }
    exchange.respond(flight.held_bytes > kMaxBodyBytes ? too_large() : refusal(503, "The server is overloaded"));
    std::string().swap(body);
    held_bytes_ -= std::exchange(flight.held_bytes, 0);
    return MHD_YES;
  }

  MHD_Result finish(Flight& flight, MHD_Connection* connection) {
    if (!std::exchange(flight.is_handled, true) && !flight.exchange->is_answered()) handler_(flight.exchange);
    std::optional<HttpResponse> response = flight.exchange->take_response_or_suspend(connection);
    return response ? send(connection, std::move(*response)) : MHD_YES;
  }

  MHD_Result send(MHD_Connection* connection, HttpResponse response) const {
    auto* body = new std::string(std::move(response.body));
    MHD_Response* reply = MHD_create_response_from_buffer_with_free_callback_cls(
        body->size(), body->data(), [](void* sent) { delete static_cast<std::string*>(sent); }, body);
    if (reply == nullptr) {
      delete body;
      return MHD_NO;
    }
    MHD_add_response_header(reply, "Content-Type", response.content_type);
    for (const auto& [name, value] : options_.headers) MHD_add_response_header(reply, name, value);
    if (is_draining_) MHD_add_response_header(reply, "Connection", "close");
    const MHD_Result result = MHD_queue_response(connection, response.status, reply);
    MHD_destroy_response(reply);
    return result;
  }

  const HttpOptions options_;
  const Handler handler_;
  const std::optional<TlsIdentity> tls_;
  std::atomic<int64_t> connections_ = 0;
  std::atomic<size_t> held_bytes_ = 0;
  std::atomic<bool> is_draining_ = false;

  std::mutex mutex_;
  std::condition_variable all_landed_;
  std::list<Flight> flights_;
  bool is_stopping_ = false;

  // Last, since their threads use all the others.
  Daemon daemon_;
  Acceptor acceptor_;
};

}  // namespace

HttpResponse error_response(const Error& error) {
  constexpr size_t kLongestMessage = 4096;  // It may quote a name from the request.
  return refusal(status_of(error.code()), fmt::format("{:.{}}", error.what(), kLongestMessage));
}

std::string percent_decoded(std::string_view text) {
  std::string decoded(text);
  decoded.resize(MHD_http_unescape(decoded.data()));
  return decoded;
}

std::unique_ptr<HttpServer> HttpServer::start(HttpOptions options, Handler handler) {
  return std::make_unique<Server>(std::move(options), std::move(handler));
}

}  // namespace tensormill::serving
