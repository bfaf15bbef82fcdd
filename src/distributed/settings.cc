#include "distributed/settings.h"

#include <absl/strings/numbers.h>

#include <cstdlib>

#include "base/error.h"
#include "distributed/key_file.h"

namespace tensormill::distributed {
namespace {

std::string variable(const char* name) {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::string key_file_to_use() {
  const std::string insecure = variable("TENSORMILL_CLUSTER_INSECURE");
  if (insecure == "1") return "";
  if (!insecure.empty() && insecure != "0") {
    throw invalid_argument("TENSORMILL_CLUSTER_INSECURE must be 1 or 0, not '{}'", insecure);
  }
  // One that was handed out is never made here, since a new one would match no other task's.
  if (std::string chosen = variable("TENSORMILL_CLUSTER_KEY_FILE"); !chosen.empty()) return chosen;
  std::string folder = variable("XDG_CONFIG_HOME");
  if (!folder.starts_with('/')) {
    if (variable("HOME").empty()) {
      throw failed_precondition("There is no HOME to keep the cluster's key in. Set TENSORMILL_CLUSTER_KEY_FILE");
    }
    folder = variable("HOME") + "/.config";
  }
  const std::string path = folder + "/tensormill/cluster_key.pem";
  make_key_file_if_absent(path);
  return path;
}

}  // namespace

Settings Settings::from_environment() {
  Settings settings{.key_file = key_file_to_use(), .listen_host = variable("TENSORMILL_LISTEN_HOST")};
  if (const std::string name = variable("TENSORMILL_TRANSPORT"); name == "grpc") {
    settings.transport = Transport::kGrpc;
  } else if (name == "tls") {
    settings.transport = Transport::kTls;
  } else if (name == "tcp") {
    settings.transport = Transport::kTcp;
  } else if (!name.empty() && name != "auto") {
    throw invalid_argument("TENSORMILL_TRANSPORT must be auto, tls, grpc or tcp, not '{}'", name);
  }
  if (const std::string text = variable("TENSORMILL_PEER_TIMEOUT"); !text.empty()) {
    double seconds = 0;
    const bool is_valid = absl::SimpleAtod(text, &seconds) && seconds >= 1 && seconds <= 86'400;
    if (!is_valid) throw invalid_argument("TENSORMILL_PEER_TIMEOUT must be from 1 to 86400 seconds, not '{}'", text);
    settings.peer_timeout = std::chrono::milliseconds(static_cast<int64_t>(seconds * 1000));
  }
  return settings;
}

}  // namespace tensormill::distributed
