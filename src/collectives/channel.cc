#include "collectives/channel.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/socket.h>
#include <unistd.h>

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

}  // namespace

Channel::Channel(SSL* connection) : connection_(connection, SSL_free) {}

template <typename Byte, typename Transfer>
int Channel::advance(Line<Byte>& line, Transfer transfer) {
  for (; !line.pending.empty(); line.pending.pop_front(), ++line.finished) {
    for (std::span<Byte>& rest = line.pending.front(); !rest.empty();) {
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

pollfd Channel::advance() {
  const int writing = advance(outgoing_, SSL_write_ex);
  const int events = writing | advance(incoming_, SSL_read_ex);
  return {.fd = events != 0 ? SSL_get_fd(connection_.get()) : -1, .events = static_cast<short>(events)};
}

Endpoint::Endpoint(const std::string& address, const std::string& key_file)
    : context_(SSL_CTX_new(TLS_method()), SSL_CTX_free) {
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

  int number = 0;
  const Addresses addresses(address, Code::kFailedPrecondition);
  for (const addrinfo* own : addresses.all) {
    socket_ = socket(own->ai_family, own->ai_socktype | kSocketFlags, own->ai_protocol);
    set_option(socket_, SOL_SOCKET, SO_REUSEADDR, 1);
    if (bind(socket_, own->ai_addr, own->ai_addrlen) == 0 && listen(socket_, SOMAXCONN) == 0) return;
    number = errno;
    close(socket_);
    if (number == EADDRINUSE) break;
  }
  throw failed_precondition("Cannot listen at {}: {}", address, system_reason(number));
}

Endpoint::~Endpoint() { close(socket_); }

std::unique_ptr<Channel> Endpoint::accept() {
  const int caller = accept4(socket_, nullptr, nullptr, kSocketFlags);
  return caller < 0 ? nullptr : secure(caller, SSL_set_accept_state);
}

std::unique_ptr<Channel> Endpoint::dial(const std::string& address, int attempt) {
  const Addresses addresses(address, Code::kUnavailable);
  const addrinfo* const peer = addresses.all[attempt % addresses.all.size()];
  const int line = socket(peer->ai_family, peer->ai_socktype | kSocketFlags, peer->ai_protocol);
  if (line < 0) throw unavailable("{}", system_reason(errno));
  std::unique_ptr<Channel> channel = secure(line, SSL_set_connect_state);
  if (connect(line, peer->ai_addr, peer->ai_addrlen) != 0 && errno != EINPROGRESS)
    throw unavailable("{}", system_reason(errno));
  return channel;
}

std::unique_ptr<Channel> Endpoint::secure(int socket, void (*take_side)(SSL*)) {
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, kSilentSeconds);
  set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, 1);
  set_option(socket, IPPROTO_TCP, TCP_KEEPCNT, kSilentSeconds);
  SSL* const connection = SSL_new(context_.get());
  auto channel = std::make_unique<Channel>(connection);
  BIO* const wire = connection != nullptr ? BIO_new_socket(socket, BIO_CLOSE) : nullptr;
  if (wire == nullptr) {
    close(socket);
    throw resource_exhausted("Cannot make a connection: {}", tls_reason());
  }
  SSL_set_bio(connection, wire, wire);
  take_side(connection);
  return channel;
}

}  // namespace tensormill::collectives
