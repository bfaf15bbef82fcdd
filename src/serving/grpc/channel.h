// The bytes of one accepted socket, as they are or through TLS. It never blocks. For one thread at a time.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>

#include "base/socket.h"
#include "serving/tls.h"

namespace tensormill::serving {

class Channel {
 public:
  Channel(Descriptor socket, const TlsIdentity* tls);  // Null for none.

  const Descriptor& socket() const { return socket_; }

  // These give the number of bytes, which is zero if the socket is not ready, and throw once the connection has ended.
  // After a write of zero bytes, the next must be given the same ones.
  size_t read(std::span<char> into);
  size_t write(std::string_view bytes);

  // Whether a read that falls short has taken all that had arrived.
  bool reads_greedily() const { return !session_; }

  // Until it has, closing the socket may lose what was written.
  bool has_sent_everything() const;

 private:
  bool shake_hands();

  Descriptor socket_;
  std::shared_ptr<gnutls_session_int> session_;
  bool has_shaken_hands_ = false;
};

}  // namespace tensormill::serving
