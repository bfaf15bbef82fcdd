// gRPC, as calls that carry bytes. Both ends send heartbeats, so every call ends once its peer is dead or cut off.
#pragma once

#include <absl/functional/function_ref.h>

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/address.h"
#include "base/error.h"

namespace tensormill::distributed {

// Called every few tens of milliseconds of a wait. It throws to give up.
using Poll = absl::FunctionRef<void()>;

struct RpcOptions {
  std::string key;  // Empty for no TLS.
  std::chrono::milliseconds peer_timeout;
};

// One call, with messages both ways. One thread may read while one writes, and any may cancel.
class Stream {
 public:
  virtual ~Stream() = default;

  // Gives the next message in pieces. False at the end.
  virtual bool read(absl::FunctionRef<void(std::string_view)> take) = 0;

  // The bytes are not copied: `owner` is kept for as long as they are needed. False if the call has ended.
  virtual bool write(std::string_view bytes, std::shared_ptr<const void> owner) = 0;

  virtual void cancel() = 0;
  virtual bool is_cancelled() const = 0;  // For a server.

  std::optional<std::string> read_message();
  bool write_message(std::string bytes);
};

// A connection to a server. Any thread may use it.
class Channel {
 public:
  // Tries until the server is up, and says so now and then. Throws kPermissionDenied if their keys differ. `peer` names
  // it in errors.
  Channel(const Address& address, const RpcOptions& options, std::string peer, Poll poll);
  ~Channel();
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;

  std::string call(const std::string& method, std::string request, Poll poll) const;
  std::unique_ptr<Stream> open(const std::string& method) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// Serves each call on a thread of its own. What a handler throws becomes the call's status.
class Dispatcher {
 public:
  using Handlers = std::map<std::string, std::function<void(Stream&)>>;  // By method: "/package.Service/Name".

  Dispatcher(const RpcOptions& options, Handlers handlers);
  ~Dispatcher();  // Cancels the calls, and waits for their handlers.
  Dispatcher(const Dispatcher&) = delete;
  Dispatcher& operator=(const Dispatcher&) = delete;

  // Takes over a connection, on a socket that does not block.
  void serve(int socket);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tensormill::distributed
