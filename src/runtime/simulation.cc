#include "runtime/simulation.h"

#include <algorithm>

namespace tensormill {

Simulation::Simulation(const StepCosts& costs, std::span<const Processor> processors, std::span<const Piece> pieces,
                       std::span<const int> origins)
    : costs_(costs),
      processors_(processors),
      accounts_(processors.size()),
      values_(costs.values.size()),
      ends_(costs.work.size()) {
  for (const Piece& piece : pieces) {
    for (const int value : piece.reads) ++values_[value].readers_left;
  }
  for (size_t value = 0; value < values_.size(); ++value) {
    if (costs.values[value].is_fetched) ++values_[value].readers_left;
    values_[value].origin = origins[value];
    if (origins[value] >= 0) hold(origins[value], costs.values[value].bytes);
  }
}

bool Simulation::must_travel(int value, int processor) const {
  const int task = processors_[processor].task;
  return processors_[values_[value].origin].task != task && !arrivals_.contains({value, task});
}

double Simulation::arrival(int value, int processor) const {
  const double ready = values_[value].ready_at;
  if (must_travel(value, processor)) return ready + kLatencySeconds;
  const auto found = arrivals_.find({value, processors_[processor].task});
  return found != arrivals_.end() ? found->second : ready;
}

Simulation::Forecast Simulation::forecast(const Piece& piece, int processor) const {
  const Account& account = accounts_[processor];
  double start = account.free_at;
  double received = 0;
  for (const int earlier : piece.follows) start = std::max(start, ends_[earlier]);
  for (const int value : piece.reads) {
    start = std::max(start, arrival(value, processor));
    if (must_travel(value, processor)) received += costs_.values[value].bytes;
  }
  double held = account.held + received;
  for (const int value : costs_.work[piece.last].results) held += costs_.values[value].bytes;
  return {start + seconds_to_send(received) + piece.seconds, std::max(0.0, held - processors_[processor].memory_bytes)};
}

void Simulation::play(const Piece& piece, int processor) {
  const double end = ends_[piece.last] = forecast(piece, processor).end;
  for (const int value : piece.reads) bring(value, processor);
  // What takes no time, as a gate does, holds no other work up while it waits.
  if (piece.seconds > 0) accounts_[processor].free_at = end;
  accounts_[processor].busy += piece.seconds;
  for (const int value : costs_.work[piece.last].results) {
    values_[value].origin = processor;
    values_[value].ready_at = end;
    hold(processor, costs_.values[value].bytes);
  }
  for (const int value : piece.reads) release(value);
}

void Simulation::fetch() {
  double& free_at = accounts_.front().free_at;
  for (int value = 0; value < std::ssize(values_); ++value) {
    if (!costs_.values[value].is_fetched) continue;
    free_at = std::max(free_at, arrival(value, 0));
    free_at += bring(value, 0);
  }
}

// Gives the seconds that it takes.
double Simulation::bring(int value, int processor) {
  if (!must_travel(value, processor)) return 0;
  const double seconds = seconds_to_send(costs_.values[value].bytes);
  const double arrived = arrival(value, processor) + seconds;
  arrivals_[{value, processors_[processor].task}] = arrived;
  accounts_[values_[value].origin].busy += seconds;
  accounts_[processor].busy += seconds;
  values_[value].copies.push_back(processor);
  hold(processor, costs_.values[value].bytes);
  return seconds;
}

void Simulation::hold(int processor, double bytes) {
  Account& account = accounts_[processor];
  account.peak = std::max(account.peak, account.held += bytes);
}

void Simulation::release(int value) {
  ValueState& state = values_[value];
  if (--state.readers_left > 0) return;
  const StepCosts::Value& facts = costs_.values[value];
  for (const int processor : state.copies) accounts_[processor].held -= facts.bytes;
  if (facts.variable == nullptr) accounts_[state.origin].held -= facts.bytes;
}

// Sending overlaps a processor's waiting, but not its work.
double Simulation::end() const {
  double end = 0;
  for (const Account& account : accounts_) end = std::max({end, account.free_at, account.busy});
  return end;
}

double Simulation::excess() const {
  double bytes = 0;
  for (size_t i = 0; i < accounts_.size(); ++i) bytes += std::max(0.0, accounts_[i].peak - processors_[i].memory_bytes);
  return bytes;
}

}  // namespace tensormill
