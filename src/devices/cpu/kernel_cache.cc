#include "devices/cpu/kernel_cache.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <pthread.h>

#include <mutex>
#include <string_view>
#include <type_traits>

#include "base/counters.h"
#include "base/thread_pool.h"
#include "compiler/codegen/cpu_compiler.h"
#include "devices/cpu/disk_cache.h"
#include "devices/cpu/jit.h"

namespace tensormill::cpu {
namespace {

std::string_view bytes_of(const std::vector<ir::Statement>& body) {
  static_assert(std::has_unique_object_representations_v<ir::Statement>);
  return {reinterpret_cast<const char*>(body.data()), body.size() * sizeof(ir::Statement)};
}

struct KernelHash {
  size_t operator()(const ir::Kernel& kernel) const { return absl::HashOf(kernel.rank, bytes_of(kernel.body)); }
};

std::string object_for(const ir::Kernel& kernel, const DiskCache& disk) {
  const codegen::CpuTarget& target = codegen::host_target();
  const std::string key =
      codegen::compiler_identity(target) + std::to_string(kernel.rank).append("\n").append(bytes_of(kernel.body));
  if (std::optional<std::string> cached = disk.find(key)) return std::move(*cached);
  std::string object = codegen::compile_object(kernel, target);
  ++counters().compiled_kernels;
  disk.insert(key, object);
  return object;
}

class KernelCache {
 public:
  // Never destroyed: other threads may still be running steps at exit.
  static KernelCache& instance() {
    static KernelCache* const cache = [] {
      // A fork waits for compilation to end, or the child would inherit our locks and LLVM's in a held state.
      const auto lock = [] { std::lock(instance().build_mutex_, instance().table_mutex_); };
      const auto unlock = [] {
        instance().table_mutex_.unlock();
        instance().build_mutex_.unlock();
      };
      pthread_atfork(lock, unlock, unlock);
      return new KernelCache;
    }();
    return *cache;
  }

  std::vector<ir::KernelFunction> get(std::span<const ir::Kernel* const> kernels) {
    std::vector<ir::KernelFunction> functions(kernels.size());
    if (look_up(kernels, functions).empty()) return functions;
    const std::lock_guard lock(build_mutex_);
    build(look_up(kernels, functions));  // Another thread may have built some meanwhile.
    look_up(kernels, functions);
    return functions;
  }

 private:
  // Fills in what it finds, and returns the distinct kernels that it does not.
  std::vector<ir::Kernel> look_up(std::span<const ir::Kernel* const> kernels, std::span<ir::KernelFunction> functions) {
    absl::flat_hash_set<ir::Kernel, KernelHash> missing;
    const std::lock_guard lock(table_mutex_);
    for (size_t i = 0; i < kernels.size(); ++i) {
      if (const auto entry = table_.find(*kernels[i]); entry != table_.end()) {
        functions[i] = entry->second;
      } else {
        missing.insert(*kernels[i]);
      }
    }
    return {missing.begin(), missing.end()};
  }

  void build(std::vector<ir::Kernel> kernels) {
    const DiskCache disk(kernel_cache_directory());
    std::vector<std::string> objects(kernels.size());
    parallel_for(std::ssize(kernels), [&](int64_t i) { objects[i] = object_for(kernels[i], disk); });
    const std::vector<ir::KernelFunction> functions = load_objects(objects);
    counters().kernels += std::ssize(kernels);

    const std::lock_guard lock(table_mutex_);
    for (size_t i = 0; i < kernels.size(); ++i) table_.emplace(std::move(kernels[i]), functions[i]);
  }

  std::mutex build_mutex_;  // Held while compiling, so that no kernel compiles twice. Hits do not wait for it.
  std::mutex table_mutex_;
  absl::flat_hash_map<ir::Kernel, ir::KernelFunction, KernelHash> table_;
};

}  // namespace

std::vector<ir::KernelFunction> compile_kernels(std::span<const ir::Kernel* const> kernels) {
  return KernelCache::instance().get(kernels);
}

}  // namespace tensormill::cpu
