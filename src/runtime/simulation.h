// Plays a step on the devices of a cluster, a piece of work at a time, and keeps account of their time and memory. A
// device does one thing at a time, and a value travels to a task once.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>

#include <span>
#include <vector>

#include "runtime/cost_model.h"

namespace tensormill {

// What has a clock and a memory of its own: a GPU, or all the CPU devices of a task.
struct Processor {
  int task;  // The session's own is 0.
  double memory_bytes;
};

// Vertices that run together, so that what passes between them is neither stored nor sent.
struct Piece {
  int last = kNoVertex;
  std::vector<int> reads;    // Values.
  std::vector<int> follows;  // The last vertices of the pieces that it waits for otherwise.
  double seconds = 0;
};

class Simulation {
 public:
  // `origins` has the processor of each value that is there from the start, and -1 for the others. The references must
  // outlast it.
  Simulation(const StepCosts& costs, std::span<const Processor> processors, std::span<const Piece> pieces,
             std::span<const int> origins);

  // When the piece would end there, and by how much it would take that processor's memory over its bound.
  struct Forecast {
    double end;
    double excess;
  };
  Forecast forecast(const Piece& piece, int processor) const;

  // Pieces are played in their order.
  void play(const Piece& piece, int processor);
  void fetch();

  int origin_of(int value) const { return values_[value].origin; }
  double end() const;
  double excess() const;  // The bytes by which the processors' peaks passed their bounds.
  double busy_seconds(int processor) const { return accounts_[processor].busy; }

 private:
  struct Account {
    double free_at = 0;
    double busy = 0;
    double held = 0;
    double peak = 0;
  };

  struct ValueState {
    int origin = -1;
    int readers_left = 0;
    double ready_at = 0;
    absl::InlinedVector<int, 2> copies;  // The processors that it was sent to.
  };

  bool must_travel(int value, int processor) const;
  double arrival(int value, int processor) const;
  double bring(int value, int processor);
  void hold(int processor, double bytes);
  void release(int value);

  const StepCosts& costs_;
  std::span<const Processor> processors_;
  std::vector<Account> accounts_;
  std::vector<ValueState> values_;
  std::vector<double> ends_;                                   // By vertex.
  absl::flat_hash_map<std::pair<int, int>, double> arrivals_;  // By value and task.
};

}  // namespace tensormill
