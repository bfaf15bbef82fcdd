// A transport that takes requests for a Service. It listens from its construction, which throws if it cannot. The
// service and the observer outlive it.
#pragma once

#include <chrono>
#include <string>

#include "serving/service.h"

namespace tensormill::serving {

class FrontEnd {
 public:
  virtual ~FrontEnd() = default;

  // Takes no more requests, and returns once those in flight are answered. At `deadline` it drops the rest.
  virtual void drain(Clock::time_point deadline) = 0;
};

// From the flags and the monitoring config.
struct RestOptions {
  std::string host = "127.0.0.1";
  int port = 0;
  int threads = 0;  // Zero for the front end's choice.
  std::chrono::milliseconds timeout{30000};
  bool allows_cors = false;
  std::string metrics_path;  // Empty unless Prometheus is enabled.
};

}  // namespace tensormill::serving
