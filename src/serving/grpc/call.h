// One unary gRPC call, on an HTTP/2 stream: what its headers and bytes mean, and the memory that it holds.
//
// Its connection fills it in. Once the message is whole, any thread may read it and reply.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "serving/front_end.h"

namespace tensormill::serving {

class GrpcConnection;

// What all the calls of a server hold.
struct GrpcLoad {
  std::atomic<int64_t> calls;
  std::atomic<size_t> request_bytes;  // Arriving, waiting or being run.
  std::atomic<size_t> reply_bytes;    // Not yet taken by their clients.
};

class GrpcCall {
 public:
  GrpcCall(std::shared_ptr<GrpcConnection> connection, int32_t stream, GrpcLoad& load);
  ~GrpcCall();

  const std::string& path() const { return path_; }
  Clock::time_point arrival() const { return arrival_; }
  Clock::time_point deadline() const { return deadline_; }

  // Inflates it if need be, which may throw. It lasts until it is dropped.
  std::string_view message(size_t most_bytes);
  void drop_message();

  bool is_abandoned() const { return is_abandoned_; }
  void reply(Outcome<std::string> response);  // Once.

 private:
  friend class GrpcConnection;

  // Before each message: whether it is compressed, and its size.
  static constexpr size_t kPrefixBytes = 5;

  enum class State : uint8_t { kArriving, kAwaitingReply, kAnswered };

  void note_header(std::string_view name, std::string_view value);

  // Says whether the message is whole. Throws if it is too large, or there is no room for it.
  bool receive(std::string_view bytes, size_t most_bytes);

  void set_response(std::string response);
  size_t read_response(std::span<char> into);
  bool has_sent_response() const { return sent_bytes_ == kPrefixBytes + response_.size(); }

  const std::shared_ptr<GrpcConnection> connection_;
  const int32_t stream_;
  GrpcLoad& load_;
  State state_ = State::kArriving;
  std::atomic<bool> is_abandoned_;

  std::string path_;
  std::string encoding_;
  bool is_grpc_ = false;  // By its content type.
  const Clock::time_point arrival_ = Clock::now();
  Clock::time_point deadline_ = Clock::time_point::max();

  std::string prefix_;
  std::string message_;
  size_t counted_bytes_ = 0;

  std::array<char, kPrefixBytes> response_prefix_{};
  std::string response_;
  size_t sent_bytes_ = 0;
};

}  // namespace tensormill::serving
