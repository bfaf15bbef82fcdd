// One client's HTTP/2 connection, on nghttp2. It turns streams into calls, and writes their replies on the thread that
// gives them. The dispatcher owns it until it closes. Any thread may call it.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <chrono>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "serving/dispatcher.h"
#include "serving/grpc/call.h"
#include "serving/grpc/channel.h"

struct nghttp2_session;

namespace tensormill::serving {

// What the channel arguments of these names set, in gRPC's own library.
struct ConnectionLimits {
  static constexpr int kNone = INT32_MAX;

  int max_receive_message_length = 256 << 20;
  int max_send_message_length = kNone;
  int max_concurrent_streams = 4096;  // More than the queue holds, or a client would keep its backlog to itself.
  int max_connection_idle_ms = 10 * 60 * 1000;
  int max_connection_age_ms = kNone;
  int max_connection_age_grace_ms = kNone;
  int keepalive_time_ms = 2 * 60 * 60 * 1000;
  int keepalive_timeout_ms = kNone;
  int so_reuseport = 0;
};

// What a connection needs of its server, which outlives its calls.
class GrpcHost {
 public:
  virtual ~GrpcHost() = default;

  virtual bool has_method(std::string_view path) const = 0;
  virtual void admit(std::shared_ptr<GrpcCall> call) = 0;  // Its message is whole. This must be quick.

  ConnectionLimits limits;
  GrpcLoad load;
};

class GrpcConnection : public std::enable_shared_from_this<GrpcConnection> {
 public:
  GrpcConnection(Channel channel, GrpcHost& host, Dispatcher& dispatcher);

  void start();
  void on_ready(uint32_t events);  // The dispatcher calls it from then on, with epoll's events.

  // Applies the limits on time. It is to be called now and then.
  void tend(Clock::time_point now);

  // Asks the client to begin no more calls, and closes once it has all its replies. Says whether it is closed.
  bool wind_down();
  void end();  // Abandons its calls.

 private:
  friend class GrpcCall;
  struct Callbacks;

  using State = GrpcCall::State;
  enum class Farewell : uint8_t { kNone, kWarned, kFinal };

  // Runs `action` under the lock unless it is closed, and then sends what there is to send. Any failure closes it.
  template <typename Action>
  void locked(Action action);

  void reply(GrpcCall& call, Outcome<std::string> response);

  // These need the lock.
  void read(bool is_ending);
  void begin_call(int32_t stream);
  void check_headers(GrpcCall& call);
  void receive(GrpcCall& call, std::string_view bytes);
  void forget_call(int32_t stream);
  void send_response(GrpcCall& call, std::string response);
  void send_error(GrpcCall& call, const Error& error, std::string_view http_status = "200");
  void set_state(GrpcCall& call, State state);
  void warn();
  void flush();
  bool has_sent_everything() const;
  void say_goodbye();
  void close();

  GrpcHost& host_;
  Dispatcher& dispatcher_;

  std::mutex mutex_;
  std::optional<Channel> channel_;  // Until it is closed.
  std::shared_ptr<nghttp2_session> session_;
  absl::flat_hash_map<int32_t, std::shared_ptr<GrpcCall>> calls_;  // By their streams.
  std::vector<std::shared_ptr<GrpcCall>> arrived_;                 // To be admitted, without the lock.
  int awaited_replies_ = 0;
  int admitters_ = 0;  // Each will flush, so refusals need not go one by one.
  std::string output_;
  size_t written_bytes_ = 0;
  Farewell farewell_ = Farewell::kNone;
  const Clock::time_point opening_ = Clock::now();
  Clock::time_point last_ping_ = opening_;
  Clock::time_point last_activity_ = opening_;  // As of tend().
  bool was_active_ = false;                     // Since then.
};

}  // namespace tensormill::serving
