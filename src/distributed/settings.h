// What the environment says about clusters. docs/clusters.md lists the variables. Any thread may ask.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace tensormill::distributed {

// How tensors travel between tasks.
enum class Transport : uint8_t {
  kAuto,  // Shared memory within a machine; between machines RDMA if there is any, or else TLS.
  kGrpc,
  kTls,  // A connection of their own beside gRPC's. Without a key, gRPC.
  kTcp,  // UCX's own TCP, which is not encrypted.
};

struct Settings {
  // Throws kInvalidArgument for a value that means nothing.
  static Settings from_environment();

  std::string key_file;  // Empty to run without a key.
  Transport transport = Transport::kAuto;
  std::chrono::milliseconds peer_timeout{20'000};  // A task that is silent for so long is lost.
  std::string listen_host;                         // In place of the server's host in the cluster.
};

}  // namespace tensormill::distributed
