#include "serving/tls.h"

#include <gnutls/gnutls.h>
#include <gnutls/x509.h>

#include <new>
#include <string>

#include "base/error.h"

namespace tensormill::serving {
namespace {

unsigned char* bytes_of(const char* text) { return reinterpret_cast<unsigned char*>(const_cast<char*>(text)); }

gnutls_datum_t datum_of(const std::string& text) { return {bytes_of(text.data()), static_cast<unsigned>(text.size())}; }

}  // namespace

TlsIdentity::TlsIdentity(const TlsOptions& options) : verifies_clients_(options.verifies_clients) {
  gnutls_certificate_credentials_t credentials = nullptr;
  if (gnutls_certificate_allocate_credentials(&credentials) < 0) throw std::bad_alloc();
  credentials_.reset(credentials, gnutls_certificate_free_credentials);

  const gnutls_datum_t key = datum_of(options.key);
  const gnutls_datum_t certificate = datum_of(options.certificate);
  if (const int error = gnutls_certificate_set_x509_key_mem(credentials, &certificate, &key, GNUTLS_X509_FMT_PEM);
      error < 0) {
    throw invalid_argument("server_key and server_cert must be the PEM text of a key and its certificate ({})",
                           gnutls_strerror(error));
  }
  const gnutls_datum_t authority = datum_of(options.client_authority);
  if (verifies_clients_ && gnutls_certificate_set_x509_trust_mem(credentials, &authority, GNUTLS_X509_FMT_PEM) < 1) {
    throw invalid_argument("custom_ca must be the PEM text of one or more certificates");
  }
}

void TlsIdentity::apply_to(gnutls_session_t session) const {
  static gnutls_typed_vdata_st purpose{GNUTLS_DT_KEY_PURPOSE_OID, bytes_of(GNUTLS_KP_TLS_WWW_CLIENT), 0};
  gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE, credentials_.get());
  if (!verifies_clients_) return;
  gnutls_certificate_server_set_request(session, GNUTLS_CERT_REQUIRE);
  gnutls_session_set_verify_cert2(session, &purpose, 1, 0);
}

}  // namespace tensormill::serving
