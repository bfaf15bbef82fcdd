#include "gpu_simulator/simulator.h"

#include <absl/cleanup/cleanup.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <limits>
#include <map>
#include <mutex>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "base/switches.h"
#include "compiler/codegen/gpu_compiler.h"
#include "gpu_simulator/products.h"
#include "gpu_simulator/ptx_folder.h"
#include "gpu_simulator/retarget.h"
#include "gpu_simulator/stream.h"

namespace tensormill::simulator {
namespace {

constexpr int kGpus = 2;
constexpr size_t kMemoryBytes = 1 << 30;

// Uploads that nothing waits for hold their bytes on the host, up to this many.
constexpr size_t kMostStagedBytes = 256 << 20;

struct {
  std::atomic<int64_t> kernels, launches, recordings, replays, uploads, downloads, peer_copies, all_reduces, waits;
} counts;

int multiprocessors() {
  const char* const chosen = std::getenv("TENSORMILL_SIMULATOR_MULTIPROCESSORS");
  return chosen != nullptr ? std::max(std::atoi(chosen), 1) : 4;
}

class Simulator final : public gpu::Driver {
 public:
  explicit Simulator(int ordinal) : memory_(ordinal, kMemoryBytes) {}

  const gpu::Properties& properties() const override { return properties_; }

  void* allocate(size_t bytes) override {
    const std::lock_guard lock(mutex_);
    return memory_.allocate(bytes);
  }

  // Destructors call this, so a fault is left for the next wait.
  void free(void* memory) override {
    const std::lock_guard lock(mutex_);
    ++counts.waits;
    stream_.run_all();
    memory_.free(memory);
  }

  void* allocate_shared(size_t bytes) override {
    const std::lock_guard lock(mutex_);
    return memory_.allocate_shared(bytes);
  }

  Function load(const ir::GridKernel& kernel) override {
    ++counts.kernels;
    const std::string text = codegen::grid_kernel_ir(kernel);
    write_ptx_if_asked(kernel, text);
    return load_module(text);
  }

  std::unique_ptr<const gpu::Product> prepare(const ir::Dot& dot, gpu::Precision precision) override {
    return std::make_unique<Product>(*this, HostProduct(dot, precision.dtype));
  }

  std::unique_ptr<const gpu::Product> prepare(const gpu::BiasedDot& biased, gpu::Precision precision) override {
    return std::make_unique<Product>(*this, HostProduct(biased, precision.dtype));
  }

  std::unique_ptr<const gpu::Product> prepare(const ir::Convolution& convolution, gpu::Precision precision) override {
    return std::make_unique<Product>(*this, HostProduct(convolution, precision.dtype));
  }

  std::unique_ptr<gpu::Event> make_event() override { return std::make_unique<Event>(*this); }

  void launch(Function function, int64_t blocks, int threads, std::span<const std::byte> arguments) override {
    const auto* kernel = static_cast<const HostKernel*>(function);
    if (blocks < 1 || blocks > std::numeric_limits<int32_t>::max() || threads < 1 || threads > 1024) {
      throw internal_error("A GPU cannot launch {} blocks of {} threads", blocks, threads);
    }
    if (arguments.size() != kernel->argument_bytes) {
      throw internal_error("A kernel takes {} bytes, but is given {}", kernel->argument_bytes, arguments.size());
    }
    queue([=, this, bytes = std::vector(arguments.begin(), arguments.end())] {
      run_grid(*kernel, blocks, threads, bytes.data(), memory_);
    });
  }

  void copy(void* to, const void* from, size_t bytes) override {
    queue([=, this] {
      std::byte* const target = memory_.reach(to, bytes, Use::kWrite);
      const std::byte* const source = memory_.reach(from, bytes, Use::kRead);
      if (target < source + bytes && source < target + bytes) throw internal_error("A GPU's copy overlaps itself");
      std::copy_n(source, bytes, target);
    });
  }

  void copy_from(gpu::Driver& source, void* to, const void* from, size_t bytes) override {
    const auto lock = lock_outside_jobs();
    ++counts.peer_copies;
    stream_.push([=, this, &peer = static_cast<Simulator&>(source)] {
      std::copy_n(peer.memory_.reach(from, bytes, Use::kRead), bytes, memory_.reach(to, bytes, Use::kWrite));
    });
  }

  void follow(const gpu::Event& event) override {
    const auto lock = lock_outside_jobs();
    const auto& followed = static_cast<const Event&>(event);
    stream_.push([&stream = followed.gpu.stream_, place = *followed.place] { stream.run_to(place); });
  }

  std::unique_ptr<const gpu::Team> team_up(std::span<gpu::Driver* const> members) override {
    if (is_switched_on("TENSORMILL_SIMULATOR_NO_TEAMS")) throw Error(Code::kUnavailable, "The simulator has no teams");
    auto team = std::make_unique<Team>();
    for (gpu::Driver* member : members) team->gpus.push_back(static_cast<Simulator*>(member));
    return team;
  }

  void upload(void* to, const void* from_host, size_t bytes) override {
    const auto lock = lock_outside_jobs();
    ++counts.uploads;
    if (staged_bytes_ > kMostStagedBytes) stream_.run_all();
    staged_bytes_ += bytes;
    const auto* const from = static_cast<const std::byte*>(from_host);
    stream_.push([to, this, staged = std::vector(from, from + bytes)] {
      staged_bytes_ -= staged.size();
      std::ranges::copy(staged, memory_.reach(to, staged.size(), Use::kWrite));
    });
  }

  void download(void* to_host, const void* from, size_t bytes) override {
    const auto lock = lock_outside_jobs();
    ++counts.downloads;
    ++counts.waits;
    stream_.run_all();
    stream_.report_fault();
    std::copy_n(memory_.reach(from, bytes, Use::kRead), bytes, static_cast<std::byte*>(to_host));
  }

  void record(gpu::Event& event) override {
    const std::lock_guard lock(mutex_);
    const std::shared_ptr<Stream::Place>& place = static_cast<Event&>(event).place;
    if (unfinished_ != nullptr) {
      unfinished_->events.emplace_back(place, unfinished_->jobs->size() - 1);
    } else {
      *place = {stream_.push([] {})};
    }
  }

  std::unique_ptr<const gpu::Recording> record(std::span<const gpu::Job> jobs) override {
    ++counts.recordings;
    auto recording = std::make_unique<Recording>(*this);
    unfinished_ = recording.get();
    const absl::Cleanup finish = [this] { unfinished_ = nullptr; };
    for (const gpu::Job& job : jobs) {
      for (const int earlier : job.after) {
        if (earlier < 0 || earlier >= std::ssize(*recording->jobs)) {
          throw internal_error("Job {} of a recording cannot follow job {}", recording->jobs->size(), earlier);
        }
      }
      recording->jobs->push_back({.after = job.after});
      job.queue();
    }
    return recording;
  }

 private:
  struct Event final : gpu::Event {
    explicit Event(Simulator& gpu) : gpu(gpu) {}

    void wait() const override {
      const std::lock_guard lock(mutex_);
      ++counts.waits;
      gpu.stream_.run_to(*place);
      gpu.stream_.report_fault();
    }

    Simulator& gpu;
    std::shared_ptr<Stream::Place> place = std::make_shared<Stream::Place>();
  };

  struct Product final : gpu::Product {
    Product(Simulator& gpu, HostProduct product) : gpu(gpu), plan(std::make_shared<HostProduct>(std::move(product))) {}

    size_t scratch_bytes() const override { return plan->scratch_bytes(); }

    void launch(const void* first, const void* second, const void* bias, void* result, void* scratch) const override {
      gpu.queue([=, plan = plan, &memory = gpu.memory_] { plan->run(memory, first, second, bias, result, scratch); });
    }

    Simulator& gpu;
    std::shared_ptr<const HostProduct> plan;
  };

  // The first member to get there brings up the others, and does the work of all.
  struct Team final : gpu::Team {
    void all_reduce(ir::Fn fn, DType dtype, size_t count, std::span<const Part> given) const override {
      const std::lock_guard lock(mutex_);
      ++counts.all_reduces;
      std::vector<Stream::Place> arrivals;
      arrivals.reserve(gpus.size());
      for (Simulator* gpu : gpus) arrivals.push_back({gpu->stream_.push([] {})});
      const auto is_done = std::make_shared<bool>();
      const Stream::Work work = [=, this, parts = std::vector(given.begin(), given.end())] {
        if (std::exchange(*is_done, true)) return;
        const size_t bytes = count * size_of(dtype);
        Tensor total;
        for (size_t i = 0; i < gpus.size(); ++i) {
          gpus[i]->stream_.run_to(arrivals[i]);
          const Tensor term = Tensor::borrow(dtype, {static_cast<int64_t>(count)},
                                             gpus[i]->memory_.reach(parts[i].from, bytes, Use::kRead));
          total = i == 0 ? term : combine(fn, total, term);
        }
        for (size_t i = 0; i < gpus.size(); ++i) {
          std::copy_n(total.data<std::byte>(), bytes, gpus[i]->memory_.reach(parts[i].to, bytes, Use::kWrite));
        }
      };
      for (Simulator* gpu : gpus) gpu->stream_.push(work);
    }

    std::vector<Simulator*> gpus;
  };

  struct Recording final : gpu::Recording {
    explicit Recording(Simulator& gpu) : gpu(gpu) {}

    void launch() const override {
      const auto lock = gpu.lock_outside_jobs();
      ++counts.replays;
      const uint64_t batch = gpu.stream_.push(std::exchange(is_new, false) ? gpu.watched(jobs) : jobs);
      for (const auto& [event, job] : events) {
        const std::shared_ptr<Stream::Place> place = event.lock();
        if (place == nullptr) throw internal_error("A recording has outlived one of its events");
        *place = {batch, job};
      }
    }

    Simulator& gpu;
    std::shared_ptr<Stream::Jobs> jobs = std::make_shared<Stream::Jobs>();
    std::vector<std::pair<std::weak_ptr<Stream::Place>, int>> events;  // Each with its job.
    mutable bool is_new = true;
  };

  // The same jobs, failing if any two race. That is slow, so only a recording's first launch does it.
  std::shared_ptr<Stream::Jobs> watched(const std::shared_ptr<Stream::Jobs>& jobs) {
    const auto detector = std::make_shared<RaceDetector>();
    auto result = std::make_shared<Stream::Jobs>();
    for (int job = 0; job < std::ssize(*jobs); ++job) {
      const auto run = [=, this] {
        detector->begin(*jobs, job);
        memory_.set_detector(detector.get());
        const absl::Cleanup stop = [this] { memory_.set_detector(nullptr); };
        for (const Stream::Work& work : (*jobs)[job].work) work();
      };
      result->push_back({{run}, (*jobs)[job].after});
    }
    return result;
  }

  void queue(Stream::Work work) {
    const std::lock_guard lock(mutex_);
    if (unfinished_ != nullptr) return unfinished_->jobs->back().work.push_back(std::move(work));
    ++counts.launches;
    stream_.push(std::move(work));
  }

  std::unique_lock<std::mutex> lock_outside_jobs() {
    if (unfinished_ != nullptr) throw internal_error("A recording's job may only launch, copy and record events");
    return std::unique_lock(mutex_);
  }

  const gpu::Properties properties_{"Simulated GPU", 90, multiprocessors(), kMemoryBytes};
  Recording* unfinished_ = nullptr;

  // Guards the rest, and is held while work runs. The GPUs share it, since one's work may run another's.
  static inline std::mutex mutex_;
  Memory memory_;
  Stream stream_;
  size_t staged_bytes_ = 0;
};

}  // namespace

gpu::Driver::Function load_module(const std::string& text) {
  auto* const kernel = new HostKernel(retarget(text));
  // A GPU flushes only those of float32, and the host cannot do that beside float64.
  kernel->flushes_denormals = text.find("double") == std::string::npos;
  return kernel;
}

}  // namespace tensormill::simulator

void tensormill_find_gpus(std::vector<tensormill::gpu::Driver*>& drivers) {
  using namespace tensormill::simulator;
  for (int ordinal = 0; ordinal < kGpus; ++ordinal) drivers.push_back(new Simulator(ordinal));
}

int64_t tensormill_simulator_count(const char* name) {
  const auto& counts = tensormill::simulator::counts;
  const std::map<std::string_view, int64_t> by_name{
      {"kernels", counts.kernels}, {"launches", counts.launches},       {"recordings", counts.recordings},
      {"replays", counts.replays}, {"uploads", counts.uploads},         {"downloads", counts.downloads},
      {"waits", counts.waits},     {"all_reduces", counts.all_reduces}, {"peer_copies", counts.peer_copies}};
  const auto found = by_name.find(name);
  return found != by_name.end() ? found->second : -1;
}
