// Binds a schedule to a flat list of calls, in which every size and offset is already worked out.
#include "devices/cpu/cpu_device.h"

#include <algorithm>
#include <variant>

#include "base/counters.h"
#include "base/dump.h"
#include "base/memory.h"
#include "base/thread_pool.h"
#include "compiler/memory_planner.h"
#include "compiler/threading.h"
#include "devices/cpu/contractions.h"
#include "devices/cpu/kernel_cache.h"

namespace tensormill::cpu {
namespace {

// Beside this much work, reading the clock to poll for cancellation is free.
constexpr double kWorkWorthPolling = 1e6;

// Updates cannot poll, so a loop returns to its caller after this much: some milliseconds.
constexpr double kWorkOfBurst = 1e7;

// A run has a table of addresses: the arena, the inputs, the outputs and then the constants.
constexpr int kArena = 0;

struct Location {
  int entry = kArena;
  size_t offset = 0;

  void* in(void* const* table) const { return static_cast<std::byte*>(table[entry]) + offset; }
};

struct KernelCall {
  ir::KernelFunction function = nullptr;
  int parts = 1;
  std::vector<int64_t> geometries;  // One for each part.

  void operator()(void* const* table) const {
    if (parts == 1) return function(table, geometries.data());
    parallel_for(parts, [&](int64_t part) { function(table, &geometries[geometries.size() / parts * part]); });
  }
};

struct ContractionCall {
  std::unique_ptr<const Contraction> contraction;
  Location first, second, result, scratch;

  void operator()(void* const* table) const {
    contraction->run(first.in(table), second.in(table), result.in(table), scratch.in(table));
  }
};

struct CheckCall {
  ir::Complaint complaint;
  int origin = -1;
  std::vector<std::pair<Location, DType>> operands;

  void operator()(void* const* table) const {
    if (!*static_cast<const bool*>(operands.front().first.in(table))) return;
    std::vector<Tensor> witnesses;
    for (const auto& [location, dtype] : std::span(operands).subspan(1)) {
      witnesses.push_back(Tensor::borrow(dtype, {}, location.in(table)));
    }
    throw ir::InstructionError(complaint.with(witnesses), origin);
  }
};

class BoundProgram final : public Executable {
 public:
  BoundProgram(const ir::Program& program, ArenaPool& arenas) : arenas_(arenas) {
    ir::Schedule schedule = ir::split_among_threads(ir::schedule(program), thread_count());
    dump("schedule", schedule);
    std::vector<std::unique_ptr<const Contraction>> contractions = prepare_contractions(schedule);
    locate_buffers(schedule, static_cast<int>(program.inputs.size()), static_cast<int>(program.outputs.size()));
    const std::vector<ir::KernelFunction> functions = compile_nests(schedule);

    auto function = functions.begin();
    auto contraction = contractions.begin();
    bool has_updated = false;
    double work = 1;
    double work_at_last_poll = 0;
    for (const ir::Schedule::Step& step : schedule.steps) {
      if (const auto* nest = std::get_if<ir::LoopNest>(&step)) {
        has_updated |= updates_an_input(schedule, *nest);
        work += ir::work_of(*nest);
        const bool polls = !has_updated && work - work_at_last_poll > kWorkWorthPolling;
        if (polls) work_at_last_poll = work;
        steps_.push_back({bind(*nest, *function++), nest->origin, polls});
      } else if (const auto& call = std::get<ir::Call>(step); call.instruction.opcode == ir::Opcode::kCheck) {
        steps_.push_back({bind_check(schedule, call), call.instruction.origin, false});
      } else {
        const std::vector<int>& operands = call.operands;
        steps_.push_back({ContractionCall{std::move(*contraction++), locations_[operands[0]], locations_[operands[1]],
                                          locations_[call.result], locations_[operands.back()]},
                          call.instruction.origin, true});
      }
    }
    runs_in_burst_ = static_cast<int>(kWorkOfBurst / work);
    locations_ = {};
    counters().bound_calls += std::ssize(steps_);
  }

  void run(std::span<const Tensor* const> inputs, std::span<const Tensor* const> outputs, const Monitor& monitor,
           int most_runs) const override {
    const ArenaPool::Lease arena = lease_arena();
    absl::InlinedVector<void*, 256> table{arena.data()};
    for (const Tensor* input : inputs) table.push_back(input->data());
    for (const Tensor* output : outputs) table.push_back(output->data());
    for (const Tensor& constant : constants_) table.push_back(constant.data());
    most_runs = std::min(most_runs, runs_in_burst_);
    do {
      for (const Step& step : steps_) {
        if (monitor.spans != nullptr) monitor.spans->push_back({step.origin, Monitor::Clock::now()});
        std::visit([&](const auto& call) { call(table.data()); }, step.call);
        if (monitor.spans != nullptr) monitor.spans->back().end = Monitor::Clock::now();
        if (step.polls) monitor.poll();
      }
    } while (--most_runs > 0 && *outputs.front()->data<bool>());
  }

 private:
  struct Step {
    std::variant<KernelCall, ContractionCall, CheckCall> call;
    int origin;
    bool polls;
  };

  // Each contraction that needs scratch memory gains it as a last operand.
  static std::vector<std::unique_ptr<const Contraction>> prepare_contractions(ir::Schedule& schedule) {
    std::vector<std::unique_ptr<const Contraction>> result;
    for (ir::Schedule::Step& step : schedule.steps) {
      auto* call = std::get_if<ir::Call>(&step);
      if (call == nullptr || call->instruction.opcode == ir::Opcode::kCheck) continue;
      const ir::Instruction& instruction = call->instruction;
      const auto* dot = std::get_if<ir::Dot>(&instruction.detail);
      result.push_back(dot != nullptr ? prepare(*dot, instruction.dtype)
                                      : prepare(std::get<ir::Convolution>(instruction.detail), instruction.dtype));
      if (const auto bytes = static_cast<int64_t>(result.back()->scratch_bytes()); bytes > 0) {
        call->operands.push_back(schedule.add({.dtype = DType::kUInt8, .size = bytes, .origin = instruction.origin}));
      }
    }
    return result;
  }

  static std::vector<ir::KernelFunction> compile_nests(const ir::Schedule& schedule) {
    std::vector<const ir::Kernel*> kernels;
    for (const ir::Schedule::Step& step : schedule.steps) {
      if (const auto* nest = std::get_if<ir::LoopNest>(&step)) kernels.push_back(&nest->kernel);
    }
    return compile_kernels(kernels);
  }

  static bool updates_an_input(const ir::Schedule& schedule, const ir::LoopNest& nest) {
    return std::ranges::any_of(nest.accesses, [&](const ir::Access& access) {
      return nest.statement_of(access).kind == ir::Statement::Kind::kStore &&
             schedule.buffers[access.buffer].kind == ir::Buffer::Kind::kInput;
    });
  }

  void locate_buffers(const ir::Schedule& schedule, int input_count, int output_count) {
    const ir::ArenaPlan plan = ir::plan_memory(schedule);
    arena_bytes_ = plan.bytes;
    size_t largest = 0;
    for (const ir::Buffer& buffer : schedule.buffers) {
      switch (buffer.kind) {
        case ir::Buffer::Kind::kInput: locations_.push_back({1 + buffer.index}); break;
        case ir::Buffer::Kind::kOutput: locations_.push_back({1 + input_count + buffer.index}); break;
        case ir::Buffer::Kind::kConstant:
          constants_.push_back(buffer.constant);
          locations_.push_back({input_count + output_count + static_cast<int>(constants_.size())});
          break;
        case ir::Buffer::Kind::kTemporary:
          locations_.push_back({kArena, plan.offsets[locations_.size()]});
          if (buffer.bytes() > largest) std::tie(largest, hungriest_origin_) = std::pair(buffer.bytes(), buffer.origin);
          break;
      }
    }
  }

  KernelCall bind(const ir::LoopNest& nest, ir::KernelFunction function) const {
    KernelCall call{function, nest.parts};
    std::vector<int64_t>& geometry = call.geometries;
    geometry.reserve(nest.parts * (nest.accesses.size() + 1) * (nest.extents.size() + 2));
    for (int part = 0; part < nest.parts; ++part) {
      const auto [begin, end] = ir::range_of_part(nest, part);
      Dims extents = nest.extents;
      extents[nest.split_axis] = end - begin;
      geometry.insert(geometry.end(), extents.begin(), extents.end());
      for (const ir::Access& access : nest.accesses) {
        const int64_t first = access.base + begin * access.strides[nest.split_axis] + part * access.part_stride;
        if (access.buffer == ir::Access::kNoBuffer) {
          geometry.insert(geometry.end(), {0, first});
        } else {
          const auto [entry, offset] = locations_[access.buffer];
          geometry.insert(geometry.end(),
                          {entry, static_cast<int64_t>(offset + first * size_of(nest.statement_of(access).dtype))});
        }
        geometry.insert(geometry.end(), access.strides.begin(), access.strides.end());
      }
    }
    return call;
  }

  CheckCall bind_check(const ir::Schedule& schedule, const ir::Call& check) const {
    CheckCall call{std::get<ir::Complaint>(check.instruction.detail), check.instruction.origin};
    for (int operand : check.operands) call.operands.emplace_back(locations_[operand], schedule.buffers[operand].dtype);
    return call;
  }

  ArenaPool::Lease lease_arena() const {
    try {
      return {arenas_, arena_bytes_};
    } catch (const Error& error) {
      throw ir::InstructionError(error, hungriest_origin_);
    }
  }

  ArenaPool& arenas_;
  size_t arena_bytes_ = 0;
  int hungriest_origin_ = -1;
  int runs_in_burst_ = 0;
  std::vector<Location> locations_;  // Of each buffer, while binding.
  std::vector<Tensor> constants_;
  std::vector<Step> steps_;
};

}  // namespace

std::unique_ptr<const Executable> CpuDevice::compile(const ir::Program& program) {
  return std::make_unique<BoundProgram>(program, arenas_);
}

}  // namespace tensormill::cpu
