// TensorFlow Serving's REST API, with routes for probes and for Prometheus.
#pragma once

#include <memory>

#include "serving/front_end.h"
#include "serving/metrics.h"
#include "serving/service.h"

namespace tensormill::serving {

// Throws if it cannot listen. Destroying it waits for the steps that it has started.
std::unique_ptr<FrontEnd> start_rest_server(const Service& service, Metrics& metrics, const RestOptions& options);

}  // namespace tensormill::serving
