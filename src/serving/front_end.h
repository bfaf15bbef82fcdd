// A transport that takes requests for a Service. It listens from its construction, which throws if it cannot. The
// service and the observer outlive it.
#pragma once

#include "serving/service.h"

namespace tensormill::serving {

class FrontEnd {
 public:
  virtual ~FrontEnd() = default;

  // Takes no more requests, and returns once those in flight are answered. At `deadline` it drops the rest.
  virtual void drain(Clock::time_point deadline) = 0;
};

inline Error overloaded() { return {Code::kUnavailable, "The server is overloaded"}; }

}  // namespace tensormill::serving
