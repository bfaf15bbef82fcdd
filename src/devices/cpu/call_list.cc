#include "devices/cpu/call_list.h"

#include <algorithm>
#include <array>
#include <variant>

#include "base/counters.h"
#include "base/memory.h"
#include "base/thread_pool.h"
#include "compiler/memory_planner.h"
#include "compiler/threading.h"
#include "devices/cpu/kernel_cache.h"
#include "devices/cpu/transposition.h"

namespace tensormill::cpu {
namespace {

using Table = CallList::Table;

// Beside this much work, reading the clock to poll for cancellation is free.
constexpr double kWorkWorthPolling = 1e6;

// A band's threads meet after this much, some tens of milliseconds, so that the caller can poll.
constexpr double kWorkOfRound = 4e9;

// The hardware prefetches past the end of one thread's memory, and would take cache lines from the next.
constexpr size_t kGapBetweenParts = 32 << 10;

constexpr int kArena = 0;

struct Location {
  int entry = kArena;
  size_t offset = 0;

  std::byte* in(Table table) const { return static_cast<std::byte*>(table[entry]) + offset; }
};

struct KernelCall {
  ir::KernelFunction function = nullptr;
  int parts = 1;
  std::vector<int64_t> geometries;  // One for each part.

  void operator()(Table table, const Monitor& /*monitor*/) const {
    if (parts == 1) return function(table, geometries.data());
    parallel_for(parts, [&](int64_t part) { function(table, &geometries[geometries.size() / parts * part]); });
  }
};

struct RoutineCall {
  Routine routine;
  Location first, second, result, scratch;

  void operator()(Table table, const Monitor& /*monitor*/) const {
    const auto& [contraction, arranges, kept] = routine;
    if (kept) return kept->refresh(*contraction, first.in(table));
    if (arranges) return contraction->arrange(first.in(table), result.in(table));
    contraction->run(first.in(table), second.in(table), result.in(table), scratch.in(table));
  }
};

struct CheckCall {
  ir::Complaint complaint;
  int origin = -1;
  std::vector<std::pair<Location, DType>> operands;

  void operator()(Table table, const Monitor& /*monitor*/) const {
    if (*operands.front().first.in(table) == std::byte{0}) return;
    std::vector<Tensor> witnesses;
    for (const auto& [location, dtype] : std::span(operands).subspan(1)) {
      witnesses.push_back(Tensor::borrow(dtype, {}, location.in(table)));
    }
    throw ir::InstructionError(complaint.with(witnesses), origin);
  }
};

// Sums the spans of several runs of the same steps, and lays the totals end to end from `now`.
void append_totals(std::span<const Monitor::Span> spans, size_t steps, Monitor::Clock::time_point& now,
                   std::vector<Monitor::Span>& totals) {
  for (size_t step = 0; step < steps; ++step) {
    Monitor::Span& total = totals.emplace_back(Monitor::Span{spans[step].origin, now, now});
    for (size_t i = step; i < spans.size(); i += steps) now = total.end += spans[i].end - spans[i].begin;
  }
}

void collect_kernels(const ir::Schedule& schedule, std::vector<const ir::Kernel*>& kernels) {
  for (const ir::Schedule::Step& step : schedule.steps) {
    if (const auto* nest = std::get_if<ir::LoopNest>(&step)) kernels.push_back(&nest->kernel);
    if (const auto* band = std::get_if<ir::Band>(&step)) {
      for (const ir::Schedule& body : band->bodies) collect_kernels(body, kernels);
    }
  }
}

}  // namespace

class CallList::BandCall {
 public:
  struct Link {
    Location location;
    int64_t unit_bytes;
    int64_t part_bytes;
  };

  int64_t units = 0;
  int64_t slices = 0;
  int parts = 0;
  int64_t slices_in_round = 0;  // For each part.
  std::vector<Link> links;      // The first is to the bodies' arena.
  std::vector<CallList> bodies;

  void operator()(Table table, const Monitor& monitor) const {
    const int64_t each = slices / parts;
    for (int64_t done = 0; done < each; done += slices_in_round) {
      if (done > 0) monitor.poll();
      // A trace follows the first part, and shows each step of a body once.
      std::array<std::vector<Monitor::Span>, 2> spans;
      Monitor::Clock::time_point now = monitor.spans != nullptr ? Monitor::Clock::now() : Monitor::Clock::time_point();
      parallel_for(parts, [&](int64_t part) {
        for (int64_t i = done; i < std::min(done + slices_in_round, each); ++i) {
          run_slice(table, part, part * each + i, part == 0 && monitor.spans != nullptr ? spans.data() : nullptr);
        }
      });
      for (size_t i = 0; i < bodies.size(); ++i) {
        if (!spans[i].empty()) append_totals(spans[i], bodies[i].step_count(), now, *monitor.spans);
      }
    }
  }

 private:
  void run_slice(Table table, int64_t part, int64_t slice, std::vector<Monitor::Span>* spans_of_bodies) const {
    const int64_t first = units * slice / slices;
    const int64_t body = units * (slice + 1) / slices - first - units / slices;
    absl::InlinedVector<void*, 512> inner;
    for (const Link& link : links) {
      inner.push_back(link.location.in(table) + first * link.unit_bytes + part * link.part_bytes);
    }
    bodies[body].run(inner.data(), {[] {}, spans_of_bodies != nullptr ? spans_of_bodies + body : nullptr});
  }
};

struct CallList::Step {
  std::variant<KernelCall, RoutineCall, CheckCall, BandCall> call;
  int origin = -1;
  bool polls = false;
};

size_t CallList::step_count() const { return steps_.size(); }

class CallList::Binder {
 public:
  // `function` moves on through the kernels, in the order that collect_kernels() gives.
  Binder(ir::Schedule& schedule, std::span<const Routine> routines, const ir::KernelFunction*& function)
      : schedule_(schedule), routines_(routines), function_(function) {}

  CallList bind(int input_count, int output_count) && {
    // Kernels are taken in order, and a band's arena has a size only once its bodies are bound.
    std::vector<const ir::KernelFunction*> functions;
    for (ir::Schedule::Step& step : schedule_.steps) {
      functions.push_back(std::holds_alternative<ir::LoopNest>(step) ? function_++ : nullptr);
      auto* band = std::get_if<ir::Band>(&step);
      list_.steps_.push_back(band != nullptr ? Step{bind_bodies(*band)} : Step{});
    }
    add_band_arenas();
    locate_buffers(input_count, output_count);

    bool has_updated = false;
    double work_since_poll = 0;
    for (size_t i = 0; i < schedule_.steps.size(); ++i) {
      const ir::Schedule::Step& step = schedule_.steps[i];
      Step& bound = list_.steps_[i];
      if (const auto* nest = std::get_if<ir::LoopNest>(&step)) {
        bound = {bind_nest(*nest, *functions[i]), nest->origin};
      } else if (const auto* call = std::get_if<ir::Call>(&step)) {
        bound = bind_call(*call);
      } else {
        bind_links(std::get<ir::Band>(step), std::get<BandCall>(bound.call));
      }
      has_updated |= updates_an_input(schedule_, step);
      work_since_poll += work_of(step);
      bound.polls = !has_updated && work_since_poll > kWorkWorthPolling;
      if (bound.polls) work_since_poll = 0;
    }
    counters().bound_calls += std::ssize(list_.steps_);
    return std::move(list_);
  }

 private:
  BandCall bind_bodies(ir::Band& band) {
    BandCall call;
    call.units = band.units;
    call.slices = band.slices;
    call.parts = band.parts;
    call.slices_in_round = 1 + static_cast<int64_t>(kWorkOfRound / (band.parts * work_of(band.bodies.front())));
    for (ir::Schedule& body : band.bodies) {
      call.bodies.push_back(Binder(body, routines_, function_).bind(static_cast<int>(band.links.size()), 0));
    }
    return call;
  }

  // Each band gains a last link, to an arena for each part. All bands share those, and nothing else does, so that their
  // cache lines stay with one core.
  void add_band_arenas() {
    const CallList* largest = nullptr;
    int parts = 0;
    for (const Step& step : list_.steps_) {
      const auto* band = std::get_if<BandCall>(&step.call);
      if (band == nullptr) continue;
      parts = std::max(parts, band->parts);
      for (const CallList& body : band->bodies) {
        if (largest == nullptr || body.arena_bytes() > largest->arena_bytes()) largest = &body;
      }
    }
    if (largest == nullptr) return;
    const auto pitch = static_cast<int64_t>(largest->arena_bytes() + kGapBetweenParts);
    const int arenas =
        schedule_.add({.dtype = DType::kUInt8, .size = parts * pitch, .origin = largest->hungriest_origin()});
    for (ir::Schedule::Step& step : schedule_.steps) {
      if (auto* band = std::get_if<ir::Band>(&step)) band->links.push_back({.buffer = arenas, .part_stride = pitch});
    }
  }

  void bind_links(const ir::Band& band, BandCall& call) const {
    for (const auto& [buffer, unit_stride, part_stride] : band.links) {
      const auto bytes = static_cast<int64_t>(size_of(schedule_.buffers[buffer].dtype));
      call.links.push_back({locations_[buffer], unit_stride * bytes, part_stride * bytes});
    }
    std::ranges::rotate(call.links, call.links.end() - 1);
  }

  void locate_buffers(int input_count, int output_count) {
    const ir::ArenaPlan plan = ir::plan_memory(schedule_);
    list_.arena_bytes_ = plan.bytes;
    size_t largest = 0;
    for (const ir::Buffer& buffer : schedule_.buffers) {
      switch (buffer.kind) {
        case ir::Buffer::Kind::kInput: locations_.push_back({1 + buffer.index}); break;
        case ir::Buffer::Kind::kOutput: locations_.push_back({1 + input_count + buffer.index}); break;
        case ir::Buffer::Kind::kConstant:
          list_.constants_.push_back(buffer.constant);
          locations_.push_back({input_count + output_count + static_cast<int>(list_.constants_.size())});
          break;
        case ir::Buffer::Kind::kTemporary:
          locations_.push_back({kArena, plan.offsets[locations_.size()]});
          if (buffer.bytes() > largest)
            std::tie(largest, list_.hungriest_origin_) = std::pair(buffer.bytes(), buffer.origin);
          break;
      }
    }
  }

  KernelCall bind_nest(const ir::LoopNest& nest, ir::KernelFunction function) const {
    const ir::KernelFunction transposition = transposition_for(nest);
    KernelCall call{transposition != nullptr ? transposition : function, nest.parts};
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

  Step bind_call(const ir::Call& call) const {
    const std::vector<int>& operands = call.operands;
    const int origin = call.instruction.origin;
    if (call.instruction.opcode != ir::Opcode::kCheck) {
      return {RoutineCall{routines_[call.routine], locations_[operands[0]], locations_[operands[operands.size() / 2]],
                          locations_[call.result], locations_[operands.back()]},
              origin};
    }
    CheckCall check{std::get<ir::Complaint>(call.instruction.detail), origin};
    for (int operand : operands) check.operands.emplace_back(locations_[operand], schedule_.buffers[operand].dtype);
    return {std::move(check), origin};
  }

  ir::Schedule& schedule_;
  std::span<const Routine> routines_;
  const ir::KernelFunction*& function_;
  std::vector<Location> locations_;  // Of each buffer.
  CallList list_;
};

CallList::CallList() = default;
CallList::CallList(CallList&&) noexcept = default;
CallList::~CallList() = default;

CallList CallList::bind(ir::Schedule schedule, int input_count, int output_count, std::span<const Routine> routines) {
  std::vector<const ir::Kernel*> kernels;
  collect_kernels(schedule, kernels);
  const std::vector<ir::KernelFunction> functions = compile_kernels(kernels);
  const ir::KernelFunction* next = functions.data();
  return Binder(schedule, routines, next).bind(input_count, output_count);
}

void CallList::run(Table table, const Monitor& monitor) const {
  for (const Step& step : steps_) {
    const bool is_timed = monitor.spans != nullptr && !std::holds_alternative<BandCall>(step.call);
    if (is_timed) monitor.spans->push_back({step.origin, Monitor::Clock::now()});
    std::visit([&](const auto& call) { call(table, monitor); }, step.call);
    if (is_timed) monitor.spans->back().end = Monitor::Clock::now();
    if (step.polls) monitor.poll();
  }
}

}  // namespace tensormill::cpu
