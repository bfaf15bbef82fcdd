// Events, and recordings as CUDA graphs. All but make_event() are calls under "The stream", and each needs a Scope.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "cuda/context.h"
#include "devices/gpu/driver.h"

namespace tensormill::cuda {

class Recorder {
 public:
  explicit Recorder(Context& context) : context_(context) {}

  std::unique_ptr<gpu::Event> make_event() const;
  void record(gpu::Event& event);
  void follow(const gpu::Event& event) const;
  std::unique_ptr<const gpu::Recording> record(std::span<const gpu::Job> jobs);

 private:
  Context& context_;
  std::vector<std::shared_ptr<CUevent_st>> events_;  // Those that the recording in progress must keep alive.
};

}  // namespace tensormill::cuda
