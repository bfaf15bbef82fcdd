#include "devices/gpu/executable.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "base/dump.h"
#include "base/memory.h"
#include "compiler/grid/biases.h"
#include "compiler/grid/library_forms.h"
#include "compiler/grid/scatters.h"
#include "compiler/recomputation.h"
#include "devices/gpu/launch_list.h"
#include "devices/gpu/product_library.h"

namespace tensormill::gpu {
namespace {

// Host inputs up to this size travel together.
constexpr size_t kLargestPackedInput = 4096;

constexpr size_t kLargestListed = 3;

using Tensors = std::span<const Tensor* const>;

class GpuProgram final : public Executable {
 public:
  GpuProgram(const ir::GridSchedule& schedule, ir::Report report, const ir::Program& program, Products products,
             Gpu& gpu)
      : gpu_(gpu),
        launches_(schedule, report, static_cast<int>(program.inputs.size()), std::move(products), gpu),
        report_(std::move(report)),
        arena_bytes_(schedule.arena.bytes),
        work_(schedule.work),
        uses_(program.inputs.size() + program.outputs.size()) {
    for (const ir::GridSchedule::Step& step : schedule.steps) {
      for (const int id : step.reads) note(schedule.buffers[id], program.inputs.size(), Use::kRead);
      for (const int id : step.writes) note(schedule.buffers[id], program.inputs.size(), Use::kWritten);
    }
    std::ranges::copy_if(schedule.buffers, std::back_inserter(largest_),
                         [](const ir::Buffer& buffer) { return buffer.kind == ir::Buffer::Kind::kTemporary; });
    std::ranges::sort(largest_, std::greater(), &ir::Buffer::bytes);
    largest_.resize(std::min(largest_.size(), kLargestListed));
    largest_.shrink_to_fit();
  }

  void run(Tensors inputs, Tensors outputs, const Monitor& monitor, int /*most_runs*/) const override {
    const Gpu::Lease mailbox = report_.entries.empty() ? nullptr : gpu_.take_mailbox(report_.bytes);
    queue(inputs, outputs, mailbox.get(), monitor);
    if (!mailbox) return;
    mailbox->delivered->wait();
    const auto reported = [&](int entry) { return mailbox->bytes + report_.entries[entry].offset; };
    for (const auto& [complaint, origin, entries] : report_.checks) {
      if (*reported(entries.front()) == std::byte{0}) continue;
      std::vector<Tensor> witnesses;
      for (const int entry : std::span(entries).subspan(1)) {
        witnesses.push_back(Tensor::borrow(report_.entries[entry].dtype, {}, reported(entry)));
      }
      throw ir::InstructionError(complaint.with(witnesses), origin);
    }
    for (const auto& [index, entry] : report_.outputs) {
      const Tensor& output = *outputs[index];
      copy_elements(Tensor::borrow(output.dtype(), output.dims(), reported(entry)), 0, output, 0, output.size());
    }
  }

 private:
  enum class Use : uint8_t { kNone, kRead, kWritten };

  // A tensor that kernels cannot use where it is, and so has a place after the arena's own buffers.
  struct Guest {
    const Tensor* tensor;
    size_t entry;
    bool is_input;

    bool is_packed() const { return is_input && tensor->memory() == nullptr && tensor->bytes() <= kLargestPackedInput; }
    size_t room() const { return align_up(tensor->bytes(), ir::kGridAlignment); }
  };

  void note(const ir::Buffer& buffer, size_t input_count, Use use) {
    const bool is_output = buffer.kind == ir::Buffer::Kind::kOutput && buffer.index >= 0;
    if (!is_output && buffer.kind != ir::Buffer::Kind::kInput) return;
    Use& most = uses_[buffer.index + (is_output ? input_count : 0)];
    most = std::max(most, use);
  }

  void queue(Tensors inputs, Tensors outputs, Gpu::Mailbox* mailbox, const Monitor& monitor) const {
    LaunchList::Table table(LaunchList::kFirstInput + uses_.size());
    absl::InlinedVector<Guest, 8> guests;
    size_t bytes = arena_bytes_;
    for (size_t i = 0; i < uses_.size(); ++i) {
      const Tensor* tensor = i < inputs.size() ? inputs[i] : outputs[i - inputs.size()];
      if (uses_[i] == Use::kNone || tensor->size() == 0) continue;
      if (tensor->memory() == &gpu_ && reinterpret_cast<uintptr_t>(tensor->data()) % ir::kGridAlignment == 0) {
        table[LaunchList::kFirstInput + i] = tensor->data();
      } else {
        bytes += guests.emplace_back(Guest{tensor, LaunchList::kFirstInput + i, i < inputs.size()}).room();
      }
    }
    const auto unpacked = std::ranges::partition(guests, &Guest::is_packed);

    Driver& driver = gpu_.driver();
    const auto lock = gpu_.lock_stream();
    const std::shared_ptr<void> arena = allocate_arena(bytes);
    table[LaunchList::kArena] = arena.get();
    table[LaunchList::kReport] = mailbox != nullptr ? mailbox->bytes : nullptr;
    std::byte* next = static_cast<std::byte*>(arena.get()) + arena_bytes_;
    for (const Guest& guest : guests) table[guest.entry] = std::exchange(next, next + guest.room());

    absl::InlinedVector<std::byte, kLargestPackedInput> pack;
    for (const Guest& guest : std::span(guests.begin(), unpacked.begin())) {
      pack.resize(pack.size() + guest.room());
      std::memcpy(pack.end() - guest.room(), guest.tensor->data(), guest.tensor->bytes());
    }
    for (const auto& [tensor, entry, is_input] : unpacked) {
      if (!is_input) continue;
      tensor->memory() == nullptr ? driver.upload(table[entry], tensor->data(), tensor->bytes())
                                  : driver.copy(table[entry], tensor->data(), tensor->bytes());
    }
    if (!pack.empty()) driver.upload(table[guests.front().entry], pack.data(), pack.size());

    if (monitor.spans != nullptr) {
      launches_.trace(table, *monitor.spans);
    } else {
      launches_.queue(table, mailbox != nullptr ? mailbox->delivered.get() : nullptr);
    }
    for (const auto& [tensor, entry, is_input] : guests) {
      if (uses_[entry - LaunchList::kFirstInput] != Use::kWritten) continue;
      tensor->memory() == nullptr ? driver.download(tensor->data(), table[entry], tensor->bytes())
                                  : driver.copy(tensor->data(), table[entry], tensor->bytes());
    }
    gpu_.keep_pace(work_);
  }

  std::shared_ptr<void> allocate_arena(size_t bytes) const {
    try {
      return bytes > 0 ? gpu_.allocator().allocate(bytes, Allocator::Fit::kAny) : nullptr;
    } catch (const Error& error) {
      if (error.code() != Code::kResourceExhausted || largest_.empty()) throw;
      std::vector<std::string> sizes;
      for (const ir::Buffer& buffer : largest_)
        sizes.push_back(fmt::format("{} {}", buffer.size, to_string(buffer.dtype)));
      throw ir::InstructionError(
          resource_exhausted("Out of memory for the tensors inside a step, the largest of {} elements. {}",
                             fmt::join(sizes, ", "), error.what()),
          largest_.front().origin);
    }
  }

  Gpu& gpu_;
  LaunchList launches_;
  ir::Report report_;
  size_t arena_bytes_;
  double work_;
  std::vector<Use> uses_;            // For each input and output.
  std::vector<ir::Buffer> largest_;  // Of the arena's.
};

}  // namespace

std::unique_ptr<const Executable> compile_for(Gpu& gpu, const ir::Program& program, const DeviceOptions& options) {
  ProductLibrary library(gpu.driver(), options.allows_tf32);
  const auto has_library = [&](const ir::Convolution& convolution, DType dtype) {
    return library.has(convolution, dtype);
  };
  const ir::Program formed = ir::use_library_forms(program, options.largest_looped_product, has_library);
  ir::Schedule schedule = ir::schedule(ir::recompute_cheap_values(ir::order_scatters(formed)));
  ir::fold_biases(schedule, [&](const ir::Dot& dot, DType dtype) { return library.has(BiasedDot{dot}, dtype); });
  ir::Report report = ir::add_reports(schedule, program.host_outputs);
  Products products = std::move(library).serve(schedule);
  const ir::GridSchedule grid = ir::schedule_on_grid(std::move(schedule), gpu.driver().properties().multiprocessors);
  dump("schedule", grid);
  return std::make_unique<GpuProgram>(grid, std::move(report), program, std::move(products), gpu);
}

}  // namespace tensormill::gpu
