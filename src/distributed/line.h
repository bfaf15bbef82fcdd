// A way for parcels between two tasks that is quicker than their gRPC stream. It does not notice silence; its link's
// heartbeats do.
#pragma once

#include <chrono>
#include <functional>
#include <memory>

#include "base/error.h"
#include "distributed/parcel.h"

namespace tensormill::distributed {

class Line {
 public:
  // Of the secret that a link's two tasks exchange over gRPC, and by which they know each other on its line.
  static constexpr int kTokenBytes = 16;

  // For so long its thread stays awake with nothing to do. An answer often comes sooner than a thread could wake.
  static constexpr std::chrono::microseconds kSpin{100};

  // The line's own thread calls these.
  struct Owner {
    std::function<void(Parcel)> deliver;
    std::function<void(const Error&)> fail;
  };

  virtual ~Line() = default;

  // Any thread may call it, once the line is connected. It keeps the parcel for as long as it needs its tensors.
  virtual void send(std::shared_ptr<const Parcel> parcel) = 0;
};

}  // namespace tensormill::distributed
