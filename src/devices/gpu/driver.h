// What the engine needs of one GPU: memory, one ordered stream of work, and libraries for products. A library that is
// loaded on first use supplies it: src/cuda on NVIDIA's driver, or the tests' simulator on the host.
//
// A driver lasts as long as the process. Any thread may call it, but the caller makes the calls under "The stream" one
// at a time. Failures throw Error.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/dtype.h"
#include "compiler/contraction.h"
#include "compiler/scalar_function.h"

namespace tensormill::ir {
struct GridKernel;
}

namespace tensormill::gpu {

struct Properties {
  std::string name;
  int capability = 0;  // 90 for 9.0.
  int multiprocessors = 0;
  size_t memory_bytes = 0;
};

// A place in the stream. One that was never recorded has been reached.
class Event {
 public:
  virtual ~Event() = default;
  virtual void wait() const = 0;
};

// A library's plan for one product. Its bits are the same in every run.
class Product {
 public:
  virtual ~Product() = default;
  virtual size_t scratch_bytes() const = 0;

  // Queues it, as a call under "The stream". Each address is a multiple of 256. Only a BiasedDot reads `bias`.
  virtual void launch(const void* first, const void* second, const void* bias, void* result, void* scratch) const = 0;
};

// A dot that adds a vector of `n` elements to each row of its result.
struct BiasedDot {
  ir::Dot dot;

  bool operator==(const BiasedDot&) const = default;
};

// Operands and result have one float dtype. Sums of the 16-bit ones are kept in float32.
struct Precision {
  DType dtype = DType::kFloat32;
  bool allows_tf32 = false;  // If not, float32 operands are never rounded to fewer bits.
};

// One node of a recording. It makes calls of launch(), copy() and record(), which run in that order.
struct Job {
  std::function<void()> queue;
  std::vector<int> after;  // Earlier jobs.
};

// Jobs that can be queued again and again, at the cost of one call. It may be destroyed while it is queued.
class Recording {
 public:
  virtual ~Recording() = default;
  virtual void launch() const = 0;  // A call under "The stream".
};

// Several GPUs that reduce together. It lasts as long as the process.
class Team {
 public:
  struct Part {
    const void* from;
    void* to;
  };

  virtual ~Team() = default;

  // A call under "The stream" of every member, with a part for each. `fn` is kAdd, kMul, or for integers kMin or kMax.
  // The dtype is one of kTeamTypes, and the count is not zero.
  virtual void all_reduce(ir::Fn fn, DType dtype, size_t count, std::span<const Part> parts) const = 0;
};

inline constexpr DTypeSet kTeamTypes =
    kFloatTypes | kIndexTypes | DTypeSet{DType::kInt8, DType::kUInt8, DType::kUInt32, DType::kUInt64};

class Driver {
 public:
  using Function = const void*;

  virtual ~Driver() = default;

  // This alone starts nothing on the GPU.
  virtual const Properties& properties() const = 0;

  // At a multiple of 256, or null if there is no room. Freeing first waits for the stream.
  virtual void* allocate(size_t bytes) = 0;
  virtual void free(void* memory) = 0;

  // Host memory that kernels can reach at the same address. It is never freed.
  virtual void* allocate_shared(size_t bytes) = 0;

  // Compiles a kernel for the life of the process. Several threads may do so at once.
  virtual Function load(const ir::GridKernel& kernel) = 0;

  // No size is zero. Each throws kUnimplemented if the library has no algorithm.
  virtual std::unique_ptr<const Product> prepare(const ir::Dot& dot, Precision precision) = 0;
  virtual std::unique_ptr<const Product> prepare(const BiasedDot& biased, Precision precision) = 0;

  // Here the filter is [out_channels, taps, taps, in_channels], or [channels, taps, taps] if it is depthwise. Each axis
  // has the same padding at both ends: output = (input + 2 * padding - (taps - 1) * dilation - 1) / stride + 1.
  virtual std::unique_ptr<const Product> prepare(const ir::Convolution& convolution, Precision precision) = 0;

  virtual std::unique_ptr<Event> make_event() = 0;

  // The stream.

  // The kernel takes `arguments` as its one parameter, by value.
  virtual void launch(Function function, int64_t blocks, int threads, std::span<const std::byte> arguments) = 0;
  virtual void copy(void* to, const void* from, size_t bytes) = 0;

  // From another GPU, whose stream's caller this is too. Only follow() orders it with that stream.
  virtual void copy_from(Driver& source, void* to, const void* from, size_t bytes) = 0;

  // Later work waits until another GPU's event is reached, at the place that it has now. The host does not wait.
  virtual void follow(const Event& event) = 0;

  // Distinct GPUs, of which this is the first and whose streams' caller this is too. Throws kUnavailable if the library
  // for it is missing or cannot start.
  virtual std::unique_ptr<const Team> team_up(std::span<Driver* const> members) = 0;

  // Any host memory will do, and it may change as soon as this returns. The transfer may overlap earlier work.
  virtual void upload(void* to, const void* from_host, size_t bytes) = 0;

  // It returns once the bytes have arrived.
  virtual void download(void* to_host, const void* from, size_t bytes) = 0;

  // In a job, the event moves each time that the recording is launched, and is reached once that job has run.
  virtual void record(Event& event) = 0;

  // Runs nothing. Jobs that do not follow one another may run at once.
  virtual std::unique_ptr<const Recording> record(std::span<const Job> jobs) = 0;
};

}  // namespace tensormill::gpu

// What a driver library defines. It appends a driver for each GPU, or throws kUnavailable with a line that says what is
// missing. It is called once.
extern "C" void tensormill_find_gpus(std::vector<tensormill::gpu::Driver*>& drivers);
