// What the runtime needs of a device. A session owns its devices, and any thread may call them.
#pragma once

#include <absl/functional/function_ref.h>

#include <chrono>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "base/tensor.h"
#include "compiler/program.h"
#include "graph/device_name.h"

namespace tensormill {

// How the caller follows a run.
struct Monitor {
  using Clock = std::chrono::system_clock;

  struct Span {
    int origin;
    Clock::time_point begin;
    Clock::time_point end;
  };

  // May be called between long calls that come before the first update. It throws to end the run.
  absl::FunctionRef<void()> poll;

  // If given, it gains a span for each call.
  std::vector<Span>* spans = nullptr;
};

// A program made ready for one device. It is immutable, and several threads may run it at once.
class Executable {
 public:
  virtual ~Executable() = default;

  // Fills the outputs, which the caller has allocated, and updates inputs in place. Failures throw
  // ir::InstructionError. With `most_runs` above one, it may run again while the first output, a bool, is true.
  virtual void run(std::span<const Tensor* const> inputs, std::span<const Tensor* const> outputs,
                   const Monitor& monitor, int most_runs = 1) const = 0;
};

class Device {
 public:
  explicit Device(DeviceName name, DeviceMemory* memory = nullptr) : name_(std::move(name)), memory_(memory) {}
  virtual ~Device() = default;

  // It has every part. Its type chooses among an op's kernels.
  const DeviceName& name() const { return name_; }

  // Null if it works in the host's.
  DeviceMemory* memory() const { return memory_; }

  // The program has only real and bool dtypes. The executable must not outlive the device.
  virtual std::unique_ptr<const Executable> compile(const ir::Program& program) = 0;

 private:
  DeviceName name_;
  DeviceMemory* memory_;
};

}  // namespace tensormill
