#include "collectives/channel.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/socket.h>

#include <cerrno>
#include <system_error>

#include "base/error.h"

namespace tensormill::collectives {
namespace {

constexpr ErrorMaker<Code::kUnavailable> unavailable;

// Of a silent connection, a second apart.
constexpr int kProbes = 5;

// Several records at a time, but few enough to stay in cache.
constexpr size_t kWriteBytes = 128 << 10;
constexpr size_t kReadBytes = 128 << 10;

// RFC 8446 lets one AES-GCM key seal about 24 million records, which a day's training passes many times over. OpenSSL
// changes it only when told to.
constexpr uint64_t kRecordsForOneKey = 1 << 16;

std::string system_reason(int number) { return std::generic_category().message(number); }

std::string tls_reason() {
  const unsigned long error = ERR_peek_error();
  if (ERR_SYSTEM_ERROR(error)) return system_reason(ERR_GET_REASON(error));
  const char* const reason = ERR_reason_error_string(error);
  return reason != nullptr ? reason : "TLS failed";
}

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

}  // namespace

Channel::Channel(Descriptor socket, SSL_CTX* context, void (*take_side)(SSL*), std::string preamble)
    : socket_(std::move(socket)), connection_(SSL_new(context), SSL_free), records_(std::move(preamble)) {
  if (!connection_ || SSL_set_rfd(connection_.get(), socket_.get()) != 1) {
    throw resource_exhausted("Cannot make a connection: {}", tls_reason());
  }
  SSL_set0_wbio(connection_.get(), appender_to(records_));
  take_side(connection_.get());
}

void Channel::probe_after(int seconds) const {
  set_option(socket_, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(socket_, IPPROTO_TCP, TCP_KEEPIDLE, seconds);
  set_option(socket_, IPPROTO_TCP, TCP_KEEPINTVL, 1);
  set_option(socket_, IPPROTO_TCP, TCP_KEEPCNT, kProbes);
}

void Channel::give_up_after(int milliseconds) const {
  set_option(socket_, IPPROTO_TCP, TCP_USER_TIMEOUT, milliseconds);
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
          ::send(socket_.get(), records_.data() + written_, records_.size() - written_, MSG_NOSIGNAL);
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
    const ssize_t count = ::send(socket_.get(), records_.data() + written_, records_.size() - written_, MSG_NOSIGNAL);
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
  const int events = advance(outgoing_, [this](SSL* connection, const void* bytes, size_t size, size_t* count) {
    if (SSL_is_init_finished(connection) == 1 && ++sealed_records_ % kRecordsForOneKey == 0) {
      SSL_key_update(connection, SSL_KEY_UPDATE_NOT_REQUESTED);
    }
    return SSL_write_ex(connection, bytes, size, count);  // One record.
  });
  return events | write_records();
}

pollfd Channel::advance() {
  const bool was_open = SSL_is_init_finished(connection_.get()) == 1;
  int events = advance_sending();
  events |= advance(incoming_, SSL_read_ex);
  // Either direction may carry the handshake on, for which the other was waiting.
  if (!was_open && SSL_is_init_finished(connection_.get()) == 1) return advance();
  if (!was_open) events |= write_records();
  return {.fd = events != 0 ? socket_.get() : -1, .events = static_cast<short>(events)};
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

std::unique_ptr<Channel> Credentials::answer(Descriptor socket) const {
  return std::make_unique<Channel>(std::move(socket), context_.get(), SSL_set_accept_state, "");
}

std::unique_ptr<Channel> Credentials::dial(const Address& address, int attempt, std::string preamble) const {
  return std::make_unique<Channel>(connect_to(address, attempt), context_.get(), SSL_set_connect_state,
                                   std::move(preamble));
}

}  // namespace tensormill::collectives
