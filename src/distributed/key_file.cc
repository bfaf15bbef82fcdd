#include "distributed/key_file.h"

#include <absl/cleanup/cleanup.h>
#include <openssl/pem.h>
#include <openssl/rand.h>
#include <openssl/x509v3.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <system_error>

#include "base/error.h"
#include "base/file_system.h"

namespace tensormill::distributed {
namespace {

constexpr uint64_t kLargestKeyFile = 1 << 20;

using Buffer = std::unique_ptr<BIO, decltype(&BIO_free)>;
using Certificate = std::unique_ptr<X509, decltype(&X509_free)>;
using PrivateKey = std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)>;

void require(bool succeeded) {
  if (!succeeded) throw internal_error("OpenSSL could not make a key");
}

// It never expires, so that the machines' clocks do not matter.
Certificate self_signed(EVP_PKEY* key) {
  Certificate certificate(X509_new(), X509_free);
  require(certificate != nullptr);
  X509* const x = certificate.get();
  X509_NAME* const name = X509_get_subject_name(x);
  const auto* const text = reinterpret_cast<const unsigned char*>(kCertifiedName);
  require(X509_set_version(x, X509_VERSION_3) == 1 && ASN1_INTEGER_set(X509_get_serialNumber(x), 1) == 1 &&
          ASN1_TIME_set_string(X509_getm_notBefore(x), "700101000000Z") == 1 &&
          ASN1_TIME_set_string(X509_getm_notAfter(x), "99991231235959Z") == 1 &&
          X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC, text, -1, -1, 0) == 1 &&
          X509_set_issuer_name(x, name) == 1 && X509_set_pubkey(x, key) == 1 && X509_sign(x, key, EVP_sha256()) > 0);
  return certificate;
}

}  // namespace

std::string new_key() {
  const PrivateKey key(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"), EVP_PKEY_free);
  const Buffer pem(BIO_new(BIO_s_mem()), BIO_free);
  require(key && pem && PEM_write_bio_X509(pem.get(), self_signed(key.get()).get()) == 1 &&
          PEM_write_bio_PrivateKey(pem.get(), key.get(), nullptr, nullptr, 0, nullptr, nullptr) == 1);
  char* text = nullptr;
  const auto size = static_cast<size_t>(BIO_get_mem_data(pem.get(), &text));
  return {text, size};
}

void make_key_file_if_absent(const std::string& path) {
  if (access(path.c_str(), F_OK) == 0) return;
  const auto failure = [&] {
    return failed_precondition("{}: cannot make the cluster's key {}. TENSORMILL_CLUSTER_KEY_FILE can name another",
                               std::generic_category().message(errno), path);
  };
  const std::string key = new_key();
  std::error_code reported_below;
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(), reported_below);
  std::string draft = path + ".XXXXXX";
  const int file = mkstemp(draft.data());
  if (file < 0) throw failure();
  const absl::Cleanup remove_draft = [&] {
    close(file);
    unlink(draft.c_str());
  };
  if (write(file, key.data(), key.size()) != std::ssize(key) || fsync(file) != 0) throw failure();
  // Unlike a rename, a link never replaces the key that another task has just made.
  if (link(draft.c_str(), path.c_str()) != 0 && errno != EEXIST) throw failure();
}

std::string read_key_file(const std::string& path) {
  if (path.empty()) return "";
  const InputFile file(path);
  std::string pem = file.size() <= kLargestKeyFile ? file.read_all() : "";
  const auto text = [&] { return Buffer(BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free); };
  const auto no_password = [](char*, int, int, void*) { return 0; };
  const Certificate certificate(PEM_read_bio_X509(text().get(), nullptr, no_password, nullptr), X509_free);
  const PrivateKey key(PEM_read_bio_PrivateKey(text().get(), nullptr, no_password, nullptr), EVP_PKEY_free);
  if (!certificate || !key || X509_check_private_key(certificate.get(), key.get()) != 1) {
    throw invalid_argument("{} is not a cluster's key, which is a certificate and its private key in PEM form", path);
  }
  return pem;
}

std::string random_secret(int bytes) {
  std::string secret(bytes, '\0');
  require(RAND_bytes(reinterpret_cast<unsigned char*>(secret.data()), bytes) == 1);
  return secret;
}

}  // namespace tensormill::distributed
