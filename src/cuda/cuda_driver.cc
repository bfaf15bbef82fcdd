// gpu::Driver on NVIDIA's driver, and the function by which the engine finds one for each GPU.
#include <array>
#include <atomic>
#include <limits>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/file_system.h"
#include "compiler/codegen/gpu_compiler.h"
#include "cuda/context.h"
#include "cuda/convolutions.h"
#include "cuda/dots.h"
#include "cuda/installation.h"
#include "cuda/recorder.h"
#include "cuda/teams.h"
#include "cuda/transfers.h"
#include "devices/gpu/driver.h"

namespace tensormill::cuda {
namespace {

constexpr int kOldestCapability = 75;  // That CUDA 13 supports.

const std::string& libdevice() {
  static const auto* const bytes = new std::string(InputFile(libdevice_path()).read_all());
  return *bytes;
}

CUfunction load_ptx(const std::string& ptx) {
  const DriverApi& api = driver_api();
  std::array<char, 4096> log{};
  std::array options{CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  std::array<void*, 2> values{log.data(), reinterpret_cast<void*>(log.size() - 1)};
  CUmodule module = nullptr;
  try {
    api.cuModuleLoadDataEx(&module, ptx.c_str(), options.size(), options.data(), values.data());
  } catch (const Error& error) {
    if (log[0] == '\0') throw;
    throw Error(error.code(), fmt::format("{}\n{}", error.what(), log.data()));
  }
  CUfunction function = nullptr;
  api.cuModuleGetFunction(&function, module, std::string(codegen::kGridKernelSymbol).c_str());
  return function;
}

class CudaDriver final : public gpu::Driver {
 public:
  CudaDriver(int ordinal, CUdevice device, gpu::Properties properties)
      : ordinal_(ordinal), device_(device), properties_(std::move(properties)) {}

  const gpu::Properties& properties() const override { return properties_; }

  void* allocate(size_t bytes) override {
    const auto lock = lock_out_teams();
    return enter()->context.allocate(bytes);
  }

  void free(void* memory) override {
    if (memory == nullptr || !may_release()) return;
    const Entry gpu = enter();
    driver_api().cuStreamSynchronize(gpu->context.main_stream());
    const auto lock = lock_out_teams();
    gpu->context.free(memory);
  }

  void* allocate_shared(size_t bytes) override {
    const Entry gpu = enter();
    const auto lock = lock_out_teams();
    return allocate_pinned(bytes);
  }

  Function load(const ir::GridKernel& kernel) override {
    const std::string ptx = codegen::compile_ptx(kernel, properties_.capability, libdevice());
    const Entry gpu = enter();
    const auto lock = lock_out_teams();
    return load_ptx(ptx);
  }

  std::unique_ptr<const gpu::Product> prepare(const ir::Dot& dot, gpu::Precision precision) override {
    const auto lock = lock_out_teams();
    return enter()->dots.prepare(dot, false, precision);
  }

  std::unique_ptr<const gpu::Product> prepare(const gpu::BiasedDot& biased, gpu::Precision precision) override {
    const auto lock = lock_out_teams();
    return enter()->dots.prepare(biased.dot, true, precision);
  }

  std::unique_ptr<const gpu::Product> prepare(const ir::Convolution& convolution, gpu::Precision precision) override {
    const auto lock = lock_out_teams();
    return enter()->convolutions.prepare(convolution, precision);
  }

  std::unique_ptr<gpu::Event> make_event() override { return enter()->recorder.make_event(); }

  void launch(Function function, int64_t blocks, int threads, std::span<const std::byte> arguments) override {
    if (blocks == 0) return;
    if (blocks > std::numeric_limits<int32_t>::max())
      throw resource_exhausted("A grid of {} blocks is too large", blocks);
    const Entry gpu = enter();
    void* parameter = const_cast<std::byte*>(arguments.data());
    driver_api().cuLaunchKernel(static_cast<CUfunction>(const_cast<void*>(function)), blocks, 1, 1, threads, 1, 1, 0,
                                gpu->context.stream(), &parameter, nullptr);
  }

  void copy(void* to, const void* from, size_t bytes) override {
    const Entry gpu = enter();
    queue_copy(to, from, bytes, gpu->context.stream());
  }

  void copy_from(gpu::Driver& source, void* to, const void* from, size_t bytes) override {
    Context& peer = static_cast<CudaDriver&>(source).enter()->context;
    enter()->context.copy_from(peer, to, from, bytes);
  }

  void follow(const gpu::Event& event) override { enter()->recorder.follow(event); }

  std::unique_ptr<const gpu::Team> team_up(std::span<gpu::Driver* const> members) override {
    std::vector<const Context*> contexts;
    std::vector<int> ordinals;
    for (gpu::Driver* member : members) {
      auto& driver = static_cast<CudaDriver&>(*member);
      contexts.push_back(&driver.enter()->context);
      ordinals.push_back(driver.ordinal_);
    }
    return make_team(std::move(contexts), ordinals);
  }

  void upload(void* to, const void* from_host, size_t bytes) override {
    enter()->transfers.upload(to, from_host, bytes);
  }

  void download(void* to_host, const void* from, size_t bytes) override {
    enter()->transfers.download(to_host, from, bytes);
  }

  void record(gpu::Event& event) override { enter()->recorder.record(event); }

  std::unique_ptr<const gpu::Recording> record(std::span<const gpu::Job> jobs) override {
    return enter()->recorder.record(jobs);
  }

 private:
  // What exists once the GPU is in use.
  struct Parts {
    explicit Parts(CUdevice device) : context(device) {}

    Context context;
    Transfers transfers{context};
    Recorder recorder{context};
    Dots dots{context};
    Convolutions convolutions{context};
  };

  // The parts, with their context current for as long as this lasts.
  class Entry {
   public:
    explicit Entry(Parts& parts) : parts_(parts), scope_(parts.context) {}
    Parts* operator->() const { return &parts_; }

   private:
    Parts& parts_;
    Context::Scope scope_;
  };

  Entry enter() {
    if (!is_started_.load(std::memory_order_acquire)) {
      const std::lock_guard lock(start_mutex_);
      if (!parts_) parts_.emplace(device_);
      is_started_.store(true, std::memory_order_release);
    }
    return Entry(*parts_);
  }

  int ordinal_;
  CUdevice device_;
  gpu::Properties properties_;
  std::mutex start_mutex_;
  std::atomic<bool> is_started_ = false;
  std::optional<Parts> parts_;
};

gpu::Properties properties_of(CUdevice device) {
  const DriverApi& api = driver_api();
  const auto attribute = [&](CUdevice_attribute name) {
    int value = 0;
    api.cuDeviceGetAttribute(&value, name, device);
    return value;
  };
  std::array<char, 256> name{};
  api.cuDeviceGetName(name.data(), name.size() - 1, device);
  size_t memory_bytes = 0;
  api.cuDeviceTotalMem(&memory_bytes, device);
  return {.name = name.data(),
          .capability = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                        attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
          .multiprocessors = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
          .memory_bytes = memory_bytes};
}

std::vector<std::unique_ptr<CudaDriver>> find_gpus() {
  const DriverApi& api = driver_api();
  int count = 0;
  if (const CUresult status = api.cuInit.unchecked(0); status != CUDA_ERROR_NO_DEVICE) {
    api.cuInit.check(status);
    api.cuDeviceGetCount(&count);
  }
  std::string why_none = "NVIDIA's driver finds no GPU, or CUDA_VISIBLE_DEVICES hides them all";
  std::vector<std::unique_ptr<CudaDriver>> drivers;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    CUdevice device = 0;
    api.cuDeviceGet(&device, ordinal);
    const gpu::Properties properties = properties_of(device);
    if (properties.capability >= kOldestCapability) {
      drivers.push_back(std::make_unique<CudaDriver>(ordinal, device, properties));
    } else {
      why_none = fmt::format("{} is too old: its compute capability is {}.{}, and 7.5 is needed", properties.name,
                             properties.capability / 10, properties.capability % 10);
    }
  }
  if (drivers.empty()) throw Error(Code::kUnavailable, why_none);
  Library::require(kCublasLtLibrary);
  Library::require(kCudnnLibrary);
  libdevice_path();
  return drivers;
}

}  // namespace
}  // namespace tensormill::cuda

void tensormill_find_gpus(std::vector<tensormill::gpu::Driver*>& drivers) {
  try {
    for (auto& driver : tensormill::cuda::find_gpus()) drivers.push_back(driver.release());
  } catch (const tensormill::Error& error) {
    throw tensormill::Error(tensormill::Code::kUnavailable, error.what());
  }
}
