// The gRPC front end.
//
// Its threads all wait on one completion queue, and a request runs on the thread that read it. One thread more than may
// run requests is always left to read: it answers the cheap methods, queues the others, and refuses what the queue has
// no room for.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "serving/config.h"
#include "serving/front_end.h"
#include "serving/rpc.h"

namespace tensormill::serving {

struct GrpcOptions {
  std::string host = "127.0.0.1";
  int port = 8500;  // Zero for none.
  std::string socket_path;
  std::vector<std::pair<std::string, std::string>> channel_arguments;
  std::optional<TlsOptions> tls;
  int threads = 1;  // The requests that may run at once.
  size_t most_queued_requests = 1024;
  bool packs_tensors = false;
};

std::unique_ptr<FrontEnd> start_grpc_server(const GrpcOptions& options, Manager& manager);

}  // namespace tensormill::serving
