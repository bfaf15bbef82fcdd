#include "serving/grpc/connection.h"

#include <nghttp2/nghttp2.h>
#include <sys/epoll.h>

#include <array>
#include <utility>

#include "serving/rpc.h"

namespace tensormill::serving {
namespace {

constexpr int64_t kMostCalls = 65536;          // Of all connections.
constexpr size_t kMostUnsentFrames = 100'000;  // Only a client that does not read comes near it.
constexpr int32_t kWindowBytes = 16 << 20;     // For a stream, and four times that for a connection.
constexpr size_t kChunkBytes = 64 << 10;
constexpr int kChunksInOneTurn = 16;

std::string_view text_of(const uint8_t* bytes, size_t size) { return {reinterpret_cast<const char*>(bytes), size}; }

// Unless it is a literal, nghttp2 must copy the value.
nghttp2_nv header(std::string_view name, std::string_view value, bool is_literal = true) {
  const auto bytes = [](std::string_view text) { return reinterpret_cast<uint8_t*>(const_cast<char*>(text.data())); };
  const uint8_t flags = NGHTTP2_NV_FLAG_NO_COPY_NAME | (is_literal ? NGHTTP2_NV_FLAG_NO_COPY_VALUE : 0);
  return {bytes(name), bytes(value), name.size(), value.size(), flags};
}

std::string percent_encoded(std::string_view text) {
  std::string encoded;
  for (const unsigned char c : text) {
    const bool is_plain = c > ' ' && c <= '~' && c != '%';
    encoded += is_plain ? std::string(1, static_cast<char>(c)) : fmt::format("%{:02X}", c);
  }
  return encoded;
}

void check(ssize_t result) {
  if (result < 0) throw Error(Code::kUnavailable, nghttp2_strerror(static_cast<int>(result)));
}

}  // namespace

// What nghttp2 calls, under the lock. No exception may pass through it.
struct GrpcConnection::Callbacks {
  template <typename Action>
  static int with_connection(void* self, Action action) try {
    action(*static_cast<GrpcConnection*>(self));
    return 0;
  } catch (...) {
    return NGHTTP2_ERR_CALLBACK_FAILURE;
  }

  // Only while the call's message is still to come.
  template <typename Action>
  static int with_call(nghttp2_session* session, int32_t stream, void* self, Action action) {
    auto* const call = static_cast<GrpcCall*>(nghttp2_session_get_stream_user_data(session, stream));
    if (call == nullptr || call->state_ != State::kArriving) return 0;
    return with_connection(self, [&](GrpcConnection& connection) { action(connection, *call); });
  }

  static bool begins_call(const nghttp2_frame* frame) {
    return frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST;
  }

  static bool ends_stream(const nghttp2_frame* frame) {
    return (frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA) &&
           (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) != 0;
  }

  static int on_begin_headers(nghttp2_session* /*session*/, const nghttp2_frame* frame, void* self) {
    if (!begins_call(frame)) return 0;
    return with_connection(self, [&](GrpcConnection& connection) { connection.begin_call(frame->hd.stream_id); });
  }

  static int on_header(nghttp2_session* session, const nghttp2_frame* frame, const uint8_t* name, size_t name_size,
                       const uint8_t* value, size_t value_size, uint8_t /*flags*/, void* self) {
    return with_call(session, frame->hd.stream_id, self, [&](GrpcConnection&, GrpcCall& call) {
      call.note_header(text_of(name, name_size), text_of(value, value_size));
    });
  }

  static int on_data(nghttp2_session* session, uint8_t /*flags*/, int32_t stream, const uint8_t* bytes, size_t size,
                     void* self) {
    return with_call(session, stream, self, [&](GrpcConnection& connection, GrpcCall& call) {
      connection.receive(call, text_of(bytes, size));
    });
  }

  static int on_frame(nghttp2_session* session, const nghttp2_frame* frame, void* self) {
    return with_call(session, frame->hd.stream_id, self, [&](GrpcConnection& connection, GrpcCall& call) {
      if (begins_call(frame)) connection.check_headers(call);
      if (ends_stream(frame) && call.state_ == State::kArriving) {
        connection.send_error(call, invalid_argument("The call ended without a whole request"));
      }
    });
  }

  // A client that has its answer need not send the rest of its request.
  static int on_frame_sent(nghttp2_session* session, const nghttp2_frame* frame, void* /*self*/) {
    if (ends_stream(frame) && nghttp2_session_get_stream_remote_close(session, frame->hd.stream_id) == 0) {
      nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, frame->hd.stream_id, NGHTTP2_NO_ERROR);
    }
    return 0;
  }

  static int on_stream_closed(nghttp2_session* /*session*/, int32_t stream, uint32_t /*error*/, void* self) {
    return with_connection(self, [&](GrpcConnection& connection) { connection.forget_call(stream); });
  }

  static ssize_t read_response(nghttp2_session* session, int32_t stream, uint8_t* into, size_t room, uint32_t* flags,
                               nghttp2_data_source* source, void* self) {
    static_cast<GrpcConnection*>(self)->was_active_ = true;
    GrpcCall& call = *static_cast<GrpcCall*>(source->ptr);
    const auto count = static_cast<ssize_t>(call.read_response({reinterpret_cast<char*>(into), room}));
    if (!call.has_sent_response()) return count;
    *flags |= NGHTTP2_DATA_FLAG_EOF | NGHTTP2_DATA_FLAG_NO_END_STREAM;
    const nghttp2_nv success = header("grpc-status", "0");
    return nghttp2_submit_trailer(session, stream, &success, 1) == 0 ? count : NGHTTP2_ERR_CALLBACK_FAILURE;
  }

  static const nghttp2_session_callbacks* all() {
    nghttp2_session_callbacks* callbacks = nullptr;
    check(nghttp2_session_callbacks_new(&callbacks));
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);
    return callbacks;
  }

  static const nghttp2_option* options() {
    nghttp2_option* options = nullptr;
    check(nghttp2_option_new(&options));
    nghttp2_option_set_no_closed_streams(options, 1);
    // Each deadline that passes resets a stream. What such calls hold is counted until they are done.
    nghttp2_option_set_stream_reset_rate_limit(options, kMostCalls, kMostCalls);
    return options;
  }
};

GrpcConnection::GrpcConnection(Channel channel, GrpcHost& host, Dispatcher& dispatcher)
    : host_(host), dispatcher_(dispatcher), channel_(std::move(channel)) {
  static const nghttp2_session_callbacks* const callbacks = Callbacks::all();
  static const nghttp2_option* const options = Callbacks::options();
  nghttp2_session* session = nullptr;
  check(nghttp2_session_server_new2(&session, callbacks, this, options));
  session_.reset(session, nghttp2_session_del);
}

template <typename Action>
void GrpcConnection::locked(Action action) {
  const std::scoped_lock lock(mutex_);
  if (!channel_) return;
  try {
    action();
    if (channel_ && admitters_ == 0) flush();
  } catch (...) {
    close();
  }
}

void GrpcConnection::start() {
  locked([&] {
    const std::array<nghttp2_settings_entry, 3> settings = {{
        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, static_cast<uint32_t>(host_.limits.max_concurrent_streams)},
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, kWindowBytes},
        {NGHTTP2_SETTINGS_MAX_FRAME_SIZE, kChunksInOneTurn * kChunkBytes},
    }};
    check(nghttp2_submit_settings(session_.get(), NGHTTP2_FLAG_NONE, settings.data(), settings.size()));
    check(nghttp2_session_set_local_window_size(session_.get(), NGHTTP2_FLAG_NONE, 0, 4 * kWindowBytes));
    dispatcher_.watch(channel_->socket(), [self = shared_from_this()](uint32_t events) { self->on_ready(events); });
  });
}

void GrpcConnection::on_ready(uint32_t events) {
  std::vector<std::shared_ptr<GrpcCall>> arrived;
  locked([&] {
    read((events & EPOLLRDHUP) != 0);
    arrived.swap(arrived_);
    if (!arrived.empty()) ++admitters_;
  });
  if (arrived.empty()) return;
  for (std::shared_ptr<GrpcCall>& call : arrived) host_.admit(std::move(call));
  locked([&] { --admitters_; });
}

void GrpcConnection::read(bool is_ending) {
  std::array<char, kChunkBytes> chunk;
  for (int turn = 0; turn < kChunksInOneTurn; ++turn) {
    const size_t count = channel_->read(chunk);
    if (count == 0) return;
    check(nghttp2_session_mem_recv(session_.get(), reinterpret_cast<const uint8_t*>(chunk.data()), count));
    if (nghttp2_session_get_outbound_queue_size(session_.get()) > kMostUnsentFrames) throw overloaded();
    if (count < chunk.size() && channel_->reads_greedily() && !is_ending) return;
  }
  dispatcher_.look_again(channel_->socket());
}

void GrpcConnection::begin_call(int32_t stream) {
  if (host_.load.calls >= kMostCalls) {
    return check(nghttp2_submit_rst_stream(session_.get(), NGHTTP2_FLAG_NONE, stream, NGHTTP2_REFUSED_STREAM));
  }
  const auto& call = calls_[stream] = std::make_shared<GrpcCall>(shared_from_this(), stream, host_.load);
  nghttp2_session_set_stream_user_data(session_.get(), stream, call.get());
}

void GrpcConnection::check_headers(GrpcCall& call) {
  if (!call.is_grpc_) return send_error(call, invalid_argument("This port is for gRPC"), "415");
  if (!host_.has_method(call.path())) send_error(call, unimplemented("There is no method {}", call.path()));
}

void GrpcConnection::receive(GrpcCall& call, std::string_view bytes) {
  was_active_ = true;
  try {
    if (!call.receive(bytes, host_.limits.max_receive_message_length)) return;
  } catch (...) {
    call.drop_message();
    return send_error(call, current_error());
  }
  set_state(call, State::kAwaitingReply);
  arrived_.push_back(calls_.at(call.stream_));
}

void GrpcConnection::forget_call(int32_t stream) {
  const auto found = calls_.find(stream);
  if (found == calls_.end()) return;
  found->second->is_abandoned_ = true;
  set_state(*found->second, State::kAnswered);
  calls_.erase(found);
}

void GrpcConnection::set_state(GrpcCall& call, State state) {
  awaited_replies_ += (state == State::kAwaitingReply) - (std::exchange(call.state_, state) == State::kAwaitingReply);
  was_active_ = true;
}

void GrpcConnection::reply(GrpcCall& call, Outcome<std::string> response) {
  locked([&] {
    if (call.state_ != State::kAwaitingReply) return;
    if (const Error* error = std::get_if<Error>(&response)) return send_error(call, *error);
    send_response(call, std::get<std::string>(std::move(response)));
  });
}

void GrpcConnection::send_response(GrpcCall& call, std::string response) {
  if (const size_t most = host_.limits.max_send_message_length; response.size() > most) {
    return send_error(call, resource_exhausted("The reply has {} bytes, but the limit is {}", response.size(), most));
  }
  set_state(call, State::kAnswered);
  call.set_response(std::move(response));
  const std::array headers = {header(":status", "200"), header("content-type", "application/grpc"),
                              header("grpc-accept-encoding", "identity,deflate,gzip")};
  const nghttp2_data_provider body{{.ptr = &call}, Callbacks::read_response};
  check(nghttp2_submit_response(session_.get(), call.stream_, headers.data(), headers.size(), &body));
}

void GrpcConnection::send_error(GrpcCall& call, const Error& error, std::string_view http_status) {
  set_state(call, State::kAnswered);
  const std::string code = std::to_string(static_cast<int>(error.code()));
  const std::string message = percent_encoded(message_for_client(error));
  const std::array headers = {header(":status", http_status), header("content-type", "application/grpc"),
                              header("grpc-status", code, false), header("grpc-message", message, false)};
  check(nghttp2_submit_response(session_.get(), call.stream_, headers.data(), headers.size(), nullptr));
}

void GrpcConnection::flush() {
  while (true) {
    if (written_bytes_ == output_.size()) {
      output_.clear();
      written_bytes_ = 0;
      for (const uint8_t* frame = nullptr; output_.size() < kChunkBytes;) {
        const ssize_t size = nghttp2_session_mem_send(session_.get(), &frame);
        check(size);
        if (size == 0) break;
        output_ += text_of(frame, size);
      }
      if (output_.empty()) return;
    }
    const size_t count = channel_->write(std::string_view(output_).substr(written_bytes_));
    if (count == 0) return;
    written_bytes_ += count;
  }
}

bool GrpcConnection::has_sent_everything() const {
  if (nghttp2_session_get_last_proc_stream_id(session_.get()) == 0) return true;  // Nothing that matters.
  return output_.empty() && nghttp2_session_want_write(session_.get()) == 0 && channel_->has_sent_everything();
}

void GrpcConnection::warn() {
  if (farewell_ != Farewell::kNone) return;
  farewell_ = Farewell::kWarned;
  check(nghttp2_submit_shutdown_notice(session_.get()));
}

void GrpcConnection::tend(Clock::time_point now) {
  const ConnectionLimits& limits = host_.limits;
  const auto has_passed = [now](Clock::time_point start, int64_t milliseconds) {
    return milliseconds < ConnectionLimits::kNone && now - start >= std::chrono::milliseconds(milliseconds);
  };
  locked([&] {
    if (std::exchange(was_active_, false) || awaited_replies_ > 0) last_activity_ = now;
    if (has_passed(last_activity_, limits.max_connection_idle_ms) ||
        has_passed(opening_, int64_t{limits.max_connection_age_ms} + limits.max_connection_age_grace_ms) ||
        (nghttp2_session_want_read(session_.get()) == 0 && has_sent_everything())) {
      return say_goodbye();
    }
    if (farewell_ == Farewell::kWarned) {  // The calls that crossed the warning have come by now.
      farewell_ = Farewell::kFinal;
      const int32_t last = nghttp2_session_get_last_proc_stream_id(session_.get());
      check(nghttp2_submit_goaway(session_.get(), NGHTTP2_FLAG_NONE, last, NGHTTP2_NO_ERROR, nullptr, 0));
    }
    if (has_passed(opening_, limits.max_connection_age_ms)) warn();
    if (has_passed(last_ping_, limits.keepalive_time_ms)) {
      last_ping_ = now;
      check(nghttp2_submit_ping(session_.get(), NGHTTP2_FLAG_NONE, nullptr));
    }
  });
}

bool GrpcConnection::wind_down() {
  bool is_open = false;
  locked([&] {
    is_open = !calls_.empty() || !has_sent_everything();
    is_open ? warn() : say_goodbye();
  });
  return !is_open;
}

void GrpcConnection::end() {
  locked([&] { say_goodbye(); });
}

// The last frame tells the client which of its calls never began, and may be sent again.
void GrpcConnection::say_goodbye() {
  nghttp2_session_terminate_session(session_.get(), NGHTTP2_NO_ERROR);
  flush();
  close();
}

void GrpcConnection::close() {
  dispatcher_.forget(channel_->socket());
  channel_.reset();
  session_.reset();
  for (const auto& [stream, call] : calls_) call->is_abandoned_ = true;
  calls_.clear();
  arrived_.clear();
}

}  // namespace tensormill::serving
