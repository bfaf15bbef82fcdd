// TensorFlow Serving's REST API, with routes for probes and for Prometheus.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "serving/config.h"
#include "serving/dispatcher.h"
#include "serving/front_end.h"
#include "serving/metrics.h"
#include "serving/service.h"

namespace tensormill::serving {

struct RestOptions {
  std::string host = "127.0.0.1";
  int port = 0;
  std::optional<TlsOptions> tls;
  QueueLimits queue;
  std::chrono::milliseconds timeout{30000};
  bool allows_cors = false;
  std::string metrics_path;  // Empty unless Prometheus is enabled.
};

// Throws if it cannot listen. Destroying it waits for the steps that it has started.
std::unique_ptr<FrontEnd> start_rest_server(const Service& service, Metrics& metrics, const RestOptions& options);

}  // namespace tensormill::serving
