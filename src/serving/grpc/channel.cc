#include "serving/grpc/channel.h"

#include <gnutls/gnutls.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <cerrno>
#include <new>
#include <utility>

#include "base/error.h"

namespace tensormill::serving {
namespace {

size_t bytes_moved(ssize_t result, bool is_not_ready) {
  if (result > 0) return result;
  if (result < 0 && is_not_ready) return 0;
  throw Error(Code::kUnavailable, "The connection has ended");
}

int queued_bytes(const Descriptor& socket, unsigned long queue) {
  int bytes = 0;
  ioctl(socket.get(), queue, &bytes);
  return bytes;
}

}  // namespace

Channel::Channel(Descriptor socket, const TlsIdentity* tls) : socket_(std::move(socket)) {
  if (tls == nullptr) return;
  gnutls_session_t session = nullptr;
  if (gnutls_init(&session, GNUTLS_SERVER | GNUTLS_NONBLOCK | GNUTLS_NO_SIGNAL) < 0) throw std::bad_alloc();
  session_.reset(session, gnutls_deinit);
  unsigned char http2[] = {'h', '2'};
  const gnutls_datum_t protocol{http2, sizeof http2};
  gnutls_alpn_set_protocols(session, &protocol, 1, 0);
  gnutls_priority_set_direct(session, kTlsPriorities, nullptr);
  gnutls_transport_set_int(session, socket_.get());
  tls->apply_to(session);
}

bool Channel::shake_hands() {
  if (has_shaken_hands_) return true;
  const int result = gnutls_handshake(session_.get());
  if (result == GNUTLS_E_AGAIN) return false;
  if (result == GNUTLS_E_SUCCESS) return has_shaken_hands_ = true;
  gnutls_alert_send_appropriate(session_.get(), result);
  throw Error(Code::kUnavailable, gnutls_strerror(result));
}

size_t Channel::read(std::span<char> into) {
  if (!session_) {
    const ssize_t result = recv(socket_.get(), into.data(), into.size(), 0);
    return bytes_moved(result, errno == EAGAIN);
  }
  if (!shake_hands()) return 0;
  // GnuTLS also says to try again after a message of its own, such as a new key.
  ssize_t result = 0;
  do {
    result = gnutls_record_recv(session_.get(), into.data(), into.size());
  } while (result == GNUTLS_E_AGAIN && gnutls_record_get_direction(session_.get()) == 0 &&
           queued_bytes(socket_, SIOCINQ) > 0);
  return bytes_moved(result, result == GNUTLS_E_AGAIN);
}

size_t Channel::write(std::string_view bytes) {
  if (!session_) {
    const ssize_t result = send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    return bytes_moved(result, errno == EAGAIN);
  }
  if (!has_shaken_hands_) return 0;
  const ssize_t result = gnutls_record_send(session_.get(), bytes.data(), bytes.size());
  return bytes_moved(result, result == GNUTLS_E_AGAIN);
}

bool Channel::has_sent_everything() const { return queued_bytes(socket_, SIOCOUTQNSD) == 0; }

}  // namespace tensormill::serving
