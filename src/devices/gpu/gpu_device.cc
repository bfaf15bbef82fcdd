#include "devices/gpu/gpu_device.h"

#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>

#include "base/engine_path.h"
#include "base/switches.h"
#include "devices/gpu/executable.h"

namespace tensormill::gpu {
namespace {

struct Machine {
  Inventory inventory;
  std::vector<Gpu*> gpus;
  pid_t process = getpid();
};

std::string driver_library() {
  if (const char* chosen = std::getenv("TENSORMILL_GPU_LIBRARY")) return chosen;
  if (!is_switched_on("TENSORMILL_GPU")) {
    throw Error(Code::kUnavailable,
                "TENSORMILL_GPU=1 tries the GPU back end, which has so far run only in simulation.");
  }
  return beside_engine("libtensormill_cuda.so");
}

Machine find_gpus() {
  Machine machine;
  try {
    void* const library = dlopen(driver_library().c_str(), RTLD_NOW | RTLD_LOCAL);
    void* const find = library != nullptr ? dlsym(library, "tensormill_find_gpus") : nullptr;
    if (find == nullptr) throw Error(Code::kUnavailable, dlerror());
    std::vector<Driver*> drivers;
    reinterpret_cast<decltype(&tensormill_find_gpus)>(find)(drivers);
    for (Driver* driver : drivers) {
      machine.inventory.gpus.push_back(driver->properties());
      machine.gpus.push_back(new Gpu(*driver));
    }
  } catch (const Error& error) {
    machine.inventory.why_none = error.what();
  }
  return machine;
}

// Never destroyed: other threads may still be running steps at exit.
const Machine& machine() {
  static const Machine* const found = new Machine(find_gpus());
  return *found;
}

bool is_forked() { return machine().process != getpid(); }

}  // namespace

const Inventory& inventory() {
  static const Inventory* const after_fork = new Inventory{{}, "A process cannot use a GPU that it was forked with"};
  return !machine().gpus.empty() && is_forked() ? *after_fork : machine().inventory;
}

GpuDevice::GpuDevice(DeviceName name, int ordinal, DeviceOptions options)
    : Device(std::move(name), machine().gpus.at(ordinal)), gpu_(*machine().gpus[ordinal]), options_(options) {
  const auto bytes = static_cast<double>(gpu_.driver().properties().memory_bytes);
  gpu_.allocator().limit_to(static_cast<size_t>(bytes * std::min(options.memory_fraction, 1.0)));
}

GpuDevice::~GpuDevice() {
  try {
    if (!is_forked()) gpu_.allocator().trim();
  } catch (const Error& error) {
    fmt::print(stderr, "Tensormill: the GPU failed in a step that nothing waited for. {}\n", error.what());
  }
}

std::unique_ptr<const Executable> GpuDevice::compile(const ir::Program& program) {
  return compile_for(gpu_, program, options_);
}

}  // namespace tensormill::gpu
