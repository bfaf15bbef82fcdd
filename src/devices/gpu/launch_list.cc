#include "devices/gpu/launch_list.h"

#include <algorithm>
#include <bit>

#include "base/counters.h"
#include "compiler/grid/biases.h"

namespace tensormill::gpu {
namespace {

// Fewer are launched as quickly one by one.
constexpr size_t kLeastRecordedSteps = 3;

// A loop that keeps its history has other addresses in each iteration, and the same ones again in the next step.
constexpr size_t kMostRecordedSteps = 20'000;
constexpr size_t kLeastRecordingsKept = 8;

}  // namespace

LaunchList::LaunchList(const ir::GridSchedule& schedule, const ir::Report& report, int input_count, Products products,
                       Gpu& gpu)
    : driver_(gpu.driver()), products_(std::move(products)) {
  absl::flat_hash_map<int, Location> placed;
  for (const ir::Report::Entry& entry : report.entries) placed[entry.buffer] = {kReport, entry.offset};
  const auto locate = [&](int id) -> Location {
    if (const auto known = placed.find(id); known != placed.end()) return known->second;
    const ir::Buffer& buffer = schedule.buffers[id];
    switch (buffer.kind) {
      case ir::Buffer::Kind::kTemporary: return {kArena, schedule.arena.offsets[id]};
      case ir::Buffer::Kind::kInput: return {kFirstInput + buffer.index};
      case ir::Buffer::Kind::kOutput: return {kFirstInput + input_count + buffer.index};
      case ir::Buffer::Kind::kConstant: break;
    }
    constants_.push_back(gpu.resident(buffer.constant));
    return placed[id] = {.offset = reinterpret_cast<uintptr_t>(constants_.back()->data())};
  };

  std::vector<ir::GridKernel> kernels;
  for (const ir::GridSchedule::Step& planned : schedule.steps) {
    Step& step = steps_.emplace_back(Step{.after = planned.after, .origin = planned.origin});
    if (const auto* convoy = std::get_if<ir::Convoy>(&planned.work)) {
      ir::Launch launch = convoy->launch(schedule.buffers);
      step.blocks = launch.blocks;
      step.arguments = std::move(launch.arguments);
      for (const auto& [word, buffer] : launch.addresses) step.addresses.emplace_back(word, locate(buffer));
      kernels.push_back(std::move(launch.kernel));
    } else {
      const auto& call = std::get<ir::Call>(planned.work);
      const auto& [instruction, operands, result, routine] = call;
      step.product = products_[routine].get();
      step.arguments.resize(5);
      step.addresses = {{0, locate(operands[0])}, {1, locate(operands[1])}, {3, locate(result)}};
      if (has_bias(call)) step.addresses.emplace_back(2, locate(operands[2]));
      if (operands.size() > ir::input_count(call)) step.addresses.emplace_back(4, locate(operands.back()));
    }
    if (std::ranges::any_of(step.addresses, [](const auto& address) { return address.second.entry == kReport; })) {
      reporters_.push_back(static_cast<int>(steps_.size() - 1));
    }
  }

  const std::vector<Driver::Function> functions = gpu.compile(kernels);
  auto next = functions.begin();
  for (Step& step : steps_) {
    if (step.product == nullptr) step.function = *next++;
  }
  counters().bound_calls += std::ssize(steps_);
}

void LaunchList::queue(const Step& step, const Table& table) const {
  absl::InlinedVector<int64_t, 256> words(step.arguments.begin(), step.arguments.end());
  for (const auto& [word, location] : step.addresses) words[word] += static_cast<int64_t>(location.in(table));
  if (step.function != nullptr) {
    return driver_.launch(step.function, step.blocks, ir::kBlockThreads, std::as_bytes(std::span(words)));
  }
  const auto address = [&](int word) { return std::bit_cast<void*>(words[word]); };
  step.product->launch(address(0), address(1), address(2), address(3), address(4));
}

void LaunchList::queue(const Table& table, Event* reported) const {
  if (steps_.size() >= kLeastRecordedSteps) {
    if (const auto seen = recordings_.find(table); seen != recordings_.end()) {
      if (!seen->second) seen->second = record(table, reported);
      return seen->second->launch();
    }
    if (recordings_.size() >= std::max(kMostRecordedSteps / steps_.size(), kLeastRecordingsKept)) recordings_.clear();
    recordings_.try_emplace(table);
  }
  for (int i = 0; i < std::ssize(steps_); ++i) {
    queue(steps_[i], table);
    if (reported != nullptr && i == reporters_.back()) driver_.record(*reported);
  }
}

std::unique_ptr<const Recording> LaunchList::record(const Table& table, Event* reported) const {
  std::vector<Job> jobs;
  jobs.reserve(steps_.size() + 1);
  for (const Step& step : steps_) jobs.push_back({[&] { queue(step, table); }, step.after});
  if (reported != nullptr) jobs.push_back({[&] { driver_.record(*reported); }, reporters_});
  return driver_.record(jobs);
}

void LaunchList::trace(const Table& table, std::vector<Monitor::Span>& spans) const {
  const std::unique_ptr<Event> event = driver_.make_event();
  const auto when_idle = [&] {
    driver_.record(*event);
    event->wait();
    return Monitor::Clock::now();
  };
  Monitor::Clock::time_point now = when_idle();
  for (const Step& step : steps_) {
    queue(step, table);
    now = spans.emplace_back(Monitor::Span{step.origin, now, when_idle()}).end;
  }
}

}  // namespace tensormill::gpu
