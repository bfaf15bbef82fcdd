// A server's side of TLS 1.2 and 1.3, on GnuTLS, for either front end. Any thread may call it.
#pragma once

#include <memory>

#include "serving/config.h"

struct gnutls_certificate_credentials_st;
struct gnutls_session_int;

namespace tensormill::serving {

inline constexpr const char* kTlsPriorities = "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1";

class TlsIdentity {
 public:
  explicit TlsIdentity(const TlsOptions& options);  // Throws if a key or certificate cannot be used.

  // Before its handshake. The session presents the certificate, and verifies its client's if the options say so. This
  // must outlive it.
  void apply_to(gnutls_session_int* session) const;

 private:
  std::shared_ptr<gnutls_certificate_credentials_st> credentials_;
  bool verifies_clients_;
};

}  // namespace tensormill::serving
