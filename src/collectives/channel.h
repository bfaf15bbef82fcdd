// TLS connections between tasks that hold the same cluster key. No call waits, but for looking up a host name.
// Each object is for one thread at a time, which must have blocked SIGPIPE.
#pragma once

#include <poll.h>

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <span>
#include <string>

struct ssl_st;
struct ssl_ctx_st;

namespace tensormill::collectives {

// Messages in both directions, each in order. The caller owns their bytes, and keeps them until they have passed.
class Channel {
 public:
  explicit Channel(ssl_st* connection);  // It takes that over, with its socket.

  // Each gives a ticket for has_sent() or has_received().
  uint64_t send(std::span<const std::byte> bytes) { return outgoing_.add(bytes); }
  uint64_t receive(std::span<std::byte> bytes) { return incoming_.add(bytes); }
  bool has_sent(uint64_t ticket) const { return outgoing_.finished >= ticket; }
  bool has_received(uint64_t ticket) const { return incoming_.finished >= ticket; }

  // Passes as many bytes as it can now, and gives what to poll before the next call. Throws kPermissionDenied if the
  // peer does not prove the key, and kUnavailable if the connection fails.
  pollfd advance();

 private:
  template <typename Byte>
  struct Line {
    uint64_t add(std::span<Byte> bytes) {
      pending.push_back(bytes);
      return finished + pending.size();
    }

    std::deque<std::span<Byte>> pending;
    uint64_t finished = 0;
  };

  template <typename Byte, typename Transfer>
  int advance(Line<Byte>& line, Transfer transfer);

  std::unique_ptr<ssl_st, void (*)(ssl_st*)> connection_;
  Line<const std::byte> outgoing_;
  Line<std::byte> incoming_;
};

// Listens at one "host:port" while it lasts, and makes channels in both directions.
class Endpoint {
 public:
  Endpoint(const std::string& address, const std::string& key_file);
  Endpoint(const Endpoint&) = delete;
  Endpoint& operator=(const Endpoint&) = delete;
  ~Endpoint();

  pollfd callers() const { return {.fd = socket_, .events = POLLIN}; }

  // Null if nobody is calling.
  std::unique_ptr<Channel> accept();

  // Successive attempts go round the host's addresses. Throws kUnavailable.
  std::unique_ptr<Channel> dial(const std::string& address, int attempt);

 private:
  std::unique_ptr<Channel> secure(int socket, void (*take_side)(ssl_st*));

  std::unique_ptr<ssl_ctx_st, void (*)(ssl_ctx_st*)> context_;
  int socket_ = -1;
};

}  // namespace tensormill::collectives
