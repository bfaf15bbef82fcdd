#include "collectives/channel.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <vector>

#include "base/error.h"

namespace tensormill::collectives {
namespace {

constexpr ErrorMaker<Code::kUnavailable> unavailable;

constexpr int kSocketFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;

// A host that has vanished closes no connection. Probes find that out after this long in silence, and as long again.
constexpr int kSilentSeconds = 5;

// Several records at a time, but few enough to stay in cache.
constexpr size_t kWriteBytes = 128 << 10;
constexpr size_t kReadBytes = 128 << 10;

std::string system_reason(int number) { return std::generic_category().message(number); }

std::string tls_reason() {
  const unsigned long error = ERR_peek_error();
  if (ERR_SYSTEM_ERROR(error)) return system_reason(ERR_GET_REASON(error));
  const char* const reason = ERR_reason_error_string(error);
  return reason != nullptr ? reason : "TLS failed";
}

void set_option(int socket, int level, int option, int value) {
  setsockopt(socket, level, option, &value, sizeof value);
}

class Addresses {
 public:
  Addresses(const std::string& address, Code if_unknown) {
    const size_t colon = address.rfind(':');
    if (colon == std::string::npos) throw invalid_argument("'{}' is not like host:port", address);
    std::string host = address.substr(0, colon);
    if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
    const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    addrinfo* first = nullptr;
    if (const int status = getaddrinfo(host.c_str(), address.c_str() + colon + 1, &hints, &first))
      throw Error(if_unknown, fmt::format("Cannot look up {}: {}", address, gai_strerror(status)));
    owner_.reset(first);
    for (const addrinfo* each = first; each != nullptr; each = each->ai_next) all.push_back(each);
  }

  std::vector<const addrinfo*> all;

 private:
  std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner_{nullptr, freeaddrinfo};
};

// What is written to it is appended to a string.
BIO* appender_to(std::string& text) {
  static const BIO_METHOD* const method = [] {
    BIO_METHOD* const made = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "appender");
    BIO_meth_set_write(made, [](BIO* self, const char* bytes, int count) {
      static_cast<std::string*>(BIO_get_data(self))->append(bytes, count);
      return count;
    });
    BIO_meth_set_ctrl(made, [](BIO*, int request, long, void*) { return request == BIO_CTRL_FLUSH ? 1L : 0L; });
    return made;
  }();
  BIO* const appender = BIO_new(method);
  if (appender == nullptr) throw resource_exhausted("Cannot make a connection: {}", tls_reason());
  BIO_set_data(appender, &text);
  BIO_set_init(appender, 1);
  return appender;
}

std::unique_ptr<Channel> with_probes(std::unique_ptr<Channel> channel) {
  channel->probe_after(kSilentSeconds);
  return channel;
}

}  // namespace

Channel::Channel(SSL* connection, std::string preamble)
    : connection_(connection, SSL_free), records_(std::move(preamble)) {
  SSL_set0_wbio(connection, appender_to(records_));
}

int Channel::socket() const { return SSL_get_rfd(connection_.get()); }

void Channel::probe_after(int seconds) const {
  set_option(socket(), SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(socket(), IPPROTO_TCP, TCP_KEEPIDLE, seconds);
  set_option(socket(), IPPROTO_TCP, TCP_KEEPINTVL, 1);
  set_option(socket(), IPPROTO_TCP, TCP_KEEPCNT, kSilentSeconds);
}

void Channel::give_up_after(int milliseconds) const {
  set_option(socket(), IPPROTO_TCP, TCP_USER_TIMEOUT, milliseconds);
}

template <typename Byte, typename Transfer>
int Channel::advance(Line<Byte>& line, Transfer transfer) {
  for (; !line.pending.empty(); line.pending.pop_front(), ++line.finished) {
    for (std::span<Byte>& rest = line.pending.front(); !rest.empty();) {
      if (std::is_const_v<Byte> && records_.size() >= kWriteBytes) return POLLOUT;
      ERR_clear_error();
      errno = 0;
      if (size_t count = 0; transfer(connection_.get(), rest.data(), rest.size(), &count) == 1) {
        rest = rest.subspan(count);
        continue;
      }
      const int number = errno;
      switch (SSL_get_error(connection_.get(), 0)) {
        case SSL_ERROR_WANT_READ: return POLLIN;
        case SSL_ERROR_WANT_WRITE: return POLLOUT;
        case SSL_ERROR_SSL:
          // The alert, from which the peer learns why.
          ::send(socket(), records_.data() + written_, records_.size() - written_, MSG_NOSIGNAL);
          if (const int reason = ERR_GET_REASON(ERR_peek_error()); reason == SSL_R_CERTIFICATE_VERIFY_FAILED ||
                                                                   reason == SSL_R_TLSV1_ALERT_UNKNOWN_CA ||
                                                                   reason == SSL_R_PEER_DID_NOT_RETURN_A_CERTIFICATE) {
            throw Error(Code::kPermissionDenied, "it does not have this task's cluster key");
          }
          throw unavailable("{}", tls_reason());
        default: throw unavailable("{}", number != 0 ? system_reason(number) : "it closed the connection");
      }
    }
  }
  return 0;
}

int Channel::write_records() {
  while (written_ < records_.size()) {
    const ssize_t count = ::send(socket(), records_.data() + written_, records_.size() - written_, MSG_NOSIGNAL);
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) return POLLOUT;
    if (count < 0) throw unavailable("{}", system_reason(errno));
    written_ += count;
  }
  records_.clear();
  written_ = 0;
  sent_ = outgoing_.finished;
  return 0;
}

int Channel::advance_sending() {
  const int events = advance(outgoing_, SSL_write_ex);
  return events | write_records();
}

pollfd Channel::advance() {
  const bool was_open = SSL_is_init_finished(connection_.get()) == 1;
  int events = advance_sending();
  events |= advance(incoming_, SSL_read_ex);
  // Either direction may carry the handshake on, for which the other was waiting.
  if (!was_open && SSL_is_init_finished(connection_.get()) == 1) return advance();
  if (!was_open) events |= write_records();
  return {.fd = events != 0 ? socket() : -1, .events = static_cast<short>(events)};
}

Credentials::Credentials(const std::string& key_file) : context_(SSL_CTX_new(TLS_method()), SSL_CTX_free) {
  SSL_CTX* const context = context_.get();
  ERR_clear_error();
  // The file's certificate is the only one that either side trusts.
  if (context == nullptr || SSL_CTX_use_certificate_chain_file(context, key_file.c_str()) != 1 ||
      SSL_CTX_use_PrivateKey_file(context, key_file.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_load_verify_file(context, key_file.c_str()) != 1) {
    throw failed_precondition("{} is not a cluster key: {}", key_file, tls_reason());
  }
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION);
  SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256");
  SSL_CTX_set_num_tickets(context, 0);
  SSL_CTX_set_options(context, SSL_OP_IGNORE_UNEXPECTED_EOF);  // Each message has a known length.
  SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE);
  SSL_CTX_set_read_ahead(context, 1);
  SSL_CTX_set_default_read_buffer_len(context, kReadBytes);
}

int listen_at(const std::string& address) {
  int number = 0;
  const Addresses addresses(address, Code::kFailedPrecondition);
  for (const addrinfo* own : addresses.all) {
    const int port = socket(own->ai_family, own->ai_socktype | kSocketFlags, own->ai_protocol);
    set_option(port, SOL_SOCKET, SO_REUSEADDR, 1);
    if (bind(port, own->ai_addr, own->ai_addrlen) == 0 && listen(port, SOMAXCONN) == 0) return port;
    number = errno;
    close(port);
    if (number == EADDRINUSE) break;
  }
  throw failed_precondition("Cannot listen at {}: {}", address, system_reason(number));
}

Endpoint::~Endpoint() { close(socket_); }

std::unique_ptr<Channel> Endpoint::accept() {
  const int caller = accept4(socket_, nullptr, nullptr, kSocketFlags);
  return caller < 0 ? nullptr : with_probes(credentials_.answer(caller));
}

std::unique_ptr<Channel> Endpoint::dial(const std::string& address, int attempt) {
  return with_probes(credentials_.dial(address, attempt));
}

std::unique_ptr<Channel> Credentials::answer(int socket) const { return secure(socket, SSL_set_accept_state, ""); }

std::unique_ptr<Channel> Credentials::dial(const std::string& address, int attempt, std::string preamble) const {
  const Addresses addresses(address, Code::kUnavailable);
  const addrinfo* const peer = addresses.all[attempt % addresses.all.size()];
  const int line = socket(peer->ai_family, peer->ai_socktype | kSocketFlags, peer->ai_protocol);
  if (line < 0) throw unavailable("{}", system_reason(errno));
  std::unique_ptr<Channel> channel = secure(line, SSL_set_connect_state, std::move(preamble));
  if (connect(line, peer->ai_addr, peer->ai_addrlen) != 0 && errno != EINPROGRESS)
    throw unavailable("{}", system_reason(errno));
  return channel;
}

std::unique_ptr<Channel> Credentials::secure(int socket, void (*take_side)(SSL*), std::string preamble) const {
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  SSL* const connection = SSL_new(context_.get());
  BIO* const wire = connection != nullptr ? BIO_new_socket(socket, BIO_CLOSE) : nullptr;
  if (wire == nullptr) {
    SSL_free(connection);
    close(socket);
    throw resource_exhausted("Cannot make a connection: {}", tls_reason());
  }
  SSL_set0_rbio(connection, wire);
  take_side(connection);
  return std::make_unique<Channel>(connection, std::move(preamble));
}

}  // namespace tensormill::collectives
