// The gRPC front end. It answers the cheap methods as it reads them, queues the others, and refuses what the queue has
// no room for.
//
// It speaks gRPC's unary calls over nghttp2, which halves the cost of a small one beside gRPC's own library.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "serving/config.h"
#include "serving/front_end.h"
#include "serving/grpc/connection.h"

namespace tensormill::serving {

class Manager;

struct GrpcOptions {
  std::string host = "127.0.0.1";
  int port = 8500;  // Zero for none.
  std::string socket_path;
  std::optional<TlsOptions> tls;
  ConnectionLimits connections;
  QueueLimits queue;
  bool packs_tensors = false;
};

std::unique_ptr<FrontEnd> start_grpc_server(const GrpcOptions& options, Manager& manager);

}  // namespace tensormill::serving
