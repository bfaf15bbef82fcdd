// An HTTP/1.1 server on libmicrohttpd, which bounds what clients can make it hold. It knows nothing of models.
//
// A few threads read and write all the sockets. They call the handler, which must be quick: slow work moves elsewhere,
// and answers from there.
#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"
#include "serving/config.h"

namespace tensormill::serving {

inline constexpr size_t kMaxBodyBytes = size_t{100} << 20;  // As it is sent, and again once it is inflated.
inline constexpr size_t kMaxHeldBytes = size_t{512} << 20;  // Of all the bodies that await an answer.
inline constexpr size_t kMaxHeaderBytes = size_t{32} << 10;
inline constexpr unsigned kMaxConnections = 10'000;

struct HttpRequest {
  std::string method;
  std::string path;  // Still percent-encoded, and without its query.
  std::string origin;
  std::string content_encoding;
  std::string body;
  std::chrono::steady_clock::time_point start;
  bool is_late = false;  // It began after drain() was called.
};

struct HttpResponse {
  int status = 200;
  std::string body;
  const char* content_type = "application/json";
};

// {"error": "..."}, with the status that TensorFlow Serving gives the code.
HttpResponse error_response(const Error& error);

std::string percent_decoded(std::string_view text);

// A whole request that awaits its answer.
class HttpExchange {
 public:
  virtual ~HttpExchange() = default;

  HttpRequest request;

  // From any thread, even once the server is gone. Only the first call counts.
  virtual void respond(HttpResponse response) = 0;
};

struct HttpOptions {
  std::string host;
  int port = 0;
  std::optional<TlsOptions> tls;
  int threads = 1;
  std::chrono::milliseconds timeout{};  // For a whole body to arrive, and for a connection to stay silent.
  std::vector<std::pair<const char*, const char*>> headers;  // For every response.
};

class HttpServer {
 public:
  using Handler = std::function<void(const std::shared_ptr<HttpExchange>&)>;

  // Throws if it cannot listen.
  static std::unique_ptr<HttpServer> start(HttpOptions options, Handler handler);

  // Answers what is left with 503, and closes every connection.
  virtual ~HttpServer() = default;

  // From now on each response closes its connection. Returns once no request is in flight, or at the deadline.
  virtual void drain(std::chrono::steady_clock::time_point deadline) = 0;
};

}  // namespace tensormill::serving
