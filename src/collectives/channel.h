// TLS connections between tasks that hold the same cluster key. No call waits, but for looking up a host name.
// A channel is for one thread at a time.
#pragma once

#include <poll.h>

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <span>
#include <string>

#include "base/socket.h"

struct ssl_st;
struct ssl_ctx_st;

namespace tensormill::collectives {

// Messages in both directions, each in order. The caller owns their bytes, and keeps them until they have passed.
class Channel {
 public:
  // The preamble is sent in the clear, before the handshake.
  Channel(Descriptor socket, ssl_ctx_st* context, void (*take_side)(ssl_st*), std::string preamble);
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;

  // The first has a silent connection probed. The second has it fail once its bytes or probes have gone unanswered, or
  // unread, for so long.
  void probe_after(int seconds) const;
  void give_up_after(int milliseconds) const;

  // Each gives a ticket for has_sent() or has_received().
  uint64_t send(std::span<const std::byte> bytes) { return outgoing_.add(bytes); }
  uint64_t receive(std::span<std::byte> bytes) { return incoming_.add(bytes); }
  bool has_sent(uint64_t ticket) const { return sent_ >= ticket; }
  bool has_received(uint64_t ticket) const { return incoming_.finished >= ticket; }

  // Passes some of the bytes that can pass now, and gives what to poll before the next call. Throws kPermissionDenied
  // if the peer does not prove the key, and kUnavailable if the connection fails.
  pollfd advance();
  int advance_sending();  // The same in one direction. It gives the events.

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
  int write_records();

  Descriptor socket_;
  std::unique_ptr<ssl_st, void (*)(ssl_st*)> connection_;
  Line<const std::byte> outgoing_;
  Line<std::byte> incoming_;
  std::string records_;  // Encrypted, and gathered so that one system call writes many.
  size_t written_ = 0;   // Of those.
  uint64_t sent_ = 0;
  uint64_t sealed_records_ = 0;
};

// Makes channels that prove one key, and demand it. Any thread may call it.
class Credentials {
 public:
  explicit Credentials(const std::string& key_file);

  std::unique_ptr<Channel> answer(Descriptor socket) const;

  // As connect_to() does.
  std::unique_ptr<Channel> dial(const Address& address, int attempt, std::string preamble = "") const;

 private:
  std::unique_ptr<ssl_ctx_st, void (*)(ssl_ctx_st*)> context_;
};

}  // namespace tensormill::collectives
