// A cluster's key: a private key and a certificate that it signed, in one PEM text. Every task presents that
// certificate and trusts no other, so TLS proves to each that the other has the file. Any thread may call these.
#pragma once

#include <string>

namespace tensormill::distributed {

inline constexpr const char* kCertifiedName = "tensormill";

std::string new_key();

// Only its owner can read it. Of several processes that try at once, all end up with the same.
void make_key_file_if_absent(const std::string& path);

// Throws, naming the file, if it is not a key. The empty path gives the empty key.
std::string read_key_file(const std::string& path);

std::string random_secret(int bytes);

}  // namespace tensormill::distributed
