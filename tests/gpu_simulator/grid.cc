// The fortified longjmp refuses to change stacks.
#undef _FORTIFY_SOURCE

#include "gpu_simulator/grid.h"

#include <setjmp.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <array>
#include <mutex>
#include <numeric>
#include <optional>
#include <random>

#include "base/denormals.h"
#include "base/error.h"

namespace tensormill::simulator {
namespace {

// The odd size keeps the tops of the stacks from sharing a few cache lines.
constexpr size_t kStackBytes = (1 << 20) + 320;

// A thread with a stack of its own. makecontext starts it once; after that it moves by _longjmp, which unlike
// swapcontext makes no system call.
struct Fiber {
  jmp_buf start;
  jmp_buf resume;
  bool is_made = false;
  const void* barrier = nullptr;  // The one that it waits at, or null if it has ended.
};

// Visits 0 to count - 1, either downwards or in long strides.
class Order {
 public:
  Order(int64_t count, std::minstd_rand& random) : count_(count), step_(count - 1) {
    if (random() % 2 == 0) return;
    first_ = random() % count;
    do step_ = 1 + random() % count;
    while (std::gcd(step_, count) != 1);
  }

  int32_t operator[](int64_t i) const { return static_cast<int32_t>((first_ + (i + 1) * step_) % count_); }

 private:
  int64_t count_;
  int64_t step_;
  int64_t first_ = 0;
};

// The launch that is running.
struct Launch {
  const HostKernel* kernel = nullptr;
  const std::byte* arguments = nullptr;
  const Memory* memory = nullptr;
  int32_t block = 0;
  int32_t thread = 0;
  std::vector<std::vector<std::byte>> shared_arrays;
  std::optional<Error> fault;
};

Launch launch;
std::array<Fiber, 1024> fibers;
jmp_buf scheduler;

[[noreturn]] void fiber_main() {
  if (_setjmp(fibers[launch.thread].start) != 0) {
    launch.kernel->thread(launch.arguments);
    fibers[launch.thread].barrier = nullptr;
  }
  _longjmp(scheduler, 1);
}

void make_fiber(Fiber& fiber, int thread) {
  static void* const stacks = mmap(nullptr, fibers.size() * kStackBytes, PROT_READ | PROT_WRITE,
                                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  if (stacks == MAP_FAILED) throw resource_exhausted("The host cannot map stacks for a simulated GPU");
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {.ss_sp = static_cast<std::byte*>(stacks) + thread * kStackBytes, .ss_size = kStackBytes};
  makecontext(&context, fiber_main, 0);
  if (_setjmp(scheduler) == 0) setcontext(&context);
  fiber.is_made = true;
}

// Runs one thread up to its next barrier, and returns that, or null at its end.
const void* advance(int thread, bool from_start) {
  launch.thread = thread;
  Fiber& fiber = fibers[thread];
  if (!fiber.is_made) make_fiber(fiber, thread);
  if (_setjmp(scheduler) == 0) _longjmp(from_start ? fiber.start : fiber.resume, 1);
  if (launch.fault) throw Error(*launch.fault);
  return fiber.barrier;
}

void run_block_in_fibers(int threads, std::minstd_rand& random) {
  const void* barrier = nullptr;
  do {
    const Order order(threads, random);
    const bool from_start = barrier == nullptr;
    barrier = advance(order[0], from_start);
    for (int i = 1; i < threads; ++i) {
      if (advance(order[i], from_start) != barrier) {
        throw internal_error("Threads {} and {} of block {} do not meet at the same barrier", order[0], order[i],
                             launch.block);
      }
    }
  } while (barrier != nullptr);
}

void run_block_in_a_loop(int threads, std::minstd_rand& random) {
  const Order order(threads, random);
  if (_setjmp(scheduler) != 0) throw Error(*launch.fault);
  for (int i = 0; i < threads; ++i) {
    launch.thread = order[i];
    launch.kernel->thread(launch.arguments);
  }
}

// An exception cannot pass through a kernel's frames, so a fault leaves them by a jump.
template <typename Reach>
void* reach_or_fault(Reach reach) {
  try {
    return reach();
  } catch (const Error& error) {
    launch.fault = internal_error("{}, in thread {} of block {}", error.what(), launch.thread, launch.block);
  }
  _longjmp(scheduler, 1);
}

}  // namespace

void run_grid(const HostKernel& kernel, int64_t blocks, int threads, const std::byte* arguments, const Memory& memory) {
  static std::mutex mutex;
  static std::minstd_rand random;
  const std::lock_guard lock(mutex);
  std::optional<FlushDenormals> flush;
  if (kernel.flushes_denormals) flush.emplace();
  launch = {.kernel = &kernel, .arguments = arguments, .memory = &memory};
  for (const size_t bytes : kernel.shared_array_bytes) launch.shared_arrays.emplace_back(bytes);
  const Order order(blocks, random);
  for (int64_t i = 0; i < blocks; ++i) {
    launch.block = order[i];
    for (std::vector<std::byte>& array : launch.shared_arrays) poison(array);
    (kernel.has_barrier ? run_block_in_fibers : run_block_in_a_loop)(threads, random);
  }
}

int32_t hardware::thread_index() { return launch.thread; }
int32_t hardware::block_index() { return launch.block; }

void hardware::barrier() {
  Fiber& fiber = fibers[launch.thread];
  fiber.barrier = __builtin_return_address(0);
  if (_setjmp(fiber.resume) == 0) _longjmp(scheduler, 1);
}

void* hardware::reach_global(const void* address, size_t bytes, size_t alignment, Use use) {
  return reach_or_fault([&] { return launch.memory->reach(address, bytes, use, alignment); });
}

void* hardware::reach_shared(uintptr_t address, size_t bytes, size_t alignment, Use /*use*/) {
  return reach_or_fault([&] {
    const size_t index = address / shared_array_address(0) - 1;
    const size_t offset = address % shared_array_address(0);
    if (index >= launch.shared_arrays.size() || offset + bytes > launch.shared_arrays[index].size() ||
        (offset & (alignment - 1)) != 0) {
      throw internal_error("The {} bytes at offset {} are misaligned in a block's shared array, or outside it", bytes,
                           static_cast<int32_t>(offset));
    }
    return launch.shared_arrays[index].data() + offset;
  });
}

}  // namespace tensormill::simulator
