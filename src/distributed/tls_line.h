// Parcels between two machines, on a TLS connection of their own to the server's port. Tensors are encrypted straight
// from their buffers, in large writes, and a small parcel leaves on the thread that sends it.
#pragma once

#include <chrono>
#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "base/socket.h"
#include "collectives/channel.h"
#include "distributed/line.h"
#include "distributed/rpc.h"

namespace tensormill::distributed {

// What a server's lines share. Any thread may call it.
class TlsContext {
 public:
  // While it lasts, one call that begins with its text is expected.
  class Ticket {
   public:
    explicit Ticket(TlsContext& context);
    ~Ticket();
    Ticket(const Ticket&) = delete;
    Ticket& operator=(const Ticket&) = delete;

    const std::string& text() const { return text_; }
    std::unique_ptr<collectives::Channel> await_call(Poll poll);

   private:
    TlsContext& context_;
    std::string text_;
  };

  explicit TlsContext(const std::string& key_file) : credentials_(key_file) {}

  std::unique_ptr<collectives::Channel> dial(const Address& address, const std::string& ticket) const {
    return credentials_.dial(address.resolved(), 0, ticket);
  }

  // It hangs up unless the ticket is expected.
  void admit(Descriptor socket, const std::string& ticket);

 private:
  collectives::Credentials credentials_;
  std::mutex mutex_;
  std::condition_variable called_;
  std::map<std::string, std::optional<Descriptor>> sockets_;  // By ticket: none until the call has come.
};

// Returns once the peer has shown that it has both the key and the token. Throws kPermissionDenied if it has not.
std::unique_ptr<Line> open_tls_line(std::unique_ptr<collectives::Channel> channel, const std::string& token,
                                    Line::Owner owner, Poll poll);

}  // namespace tensormill::distributed
