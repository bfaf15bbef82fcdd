// Datasets that call a function on each element.
#include "base/thread_pool.h"
#include "ops/data/read_ahead.h"

namespace tensormill::ops::data {
namespace {

using SharedFunction = std::shared_ptr<const Callable>;

constexpr int64_t kMostThreads = 256;
constexpr int64_t kLongestCycle = 1 << 20;

int threads_input(const KernelContext& op) {
  const int64_t calls = scalar_input(op, "num_parallel_calls", kAutotune);
  if (calls == 0) throw invalid_argument("num_parallel_calls must be greater than zero");
  return calls == kAutotune ? thread_count() : static_cast<int>(std::min(calls, kMostThreads));
}

// Handing an element to another thread takes longer than a cheap function does. So a function without effects runs on
// the reader's thread until it has proved slow.
class Mapping {
 public:
  Mapping(Cursor input, SharedFunction function, int threads)
      : input_(std::move(input)), function_(std::move(function)), threads_(threads) {}

  Next operator()(StepWatch& watch) {
    if (threads_ > 0 && held_.is_empty() && (function_->is_stateful() || slow_calls_ >= kProof)) go_parallel();
    if (!function_) return input_.next(watch);
    if (!held_.fetch(input_, watch)) return std::nullopt;
    const auto begin = threads_ > 0 ? StepWatch::Clock::now() : StepWatch::Clock::time_point();
    Next result = held_.use([&](const Element& element) { return unless_out_of_range(*function_, element, watch); });
    if (threads_ > 0)
      slow_calls_ = StepWatch::Clock::now() - begin > kSlow ? slow_calls_ + 1 : std::max(slow_calls_ - 1, 0);
    return result;
  }

 private:
  static constexpr std::chrono::microseconds kSlow{40};
  static constexpr int kProof = 6;

  void go_parallel() {
    const int threads = std::exchange(threads_, 0);
    input_ = read_ahead(std::move(input_), int64_t{4} * threads, threads,
                        [function = std::exchange(function_, nullptr)](const Element& element, StepWatch& watch) {
                          return unless_out_of_range(*function, element, watch);
                        });
  }

  Cursor input_;  // Once there is no function here, its elements are mapped already.
  SharedFunction function_;
  int threads_;
  int slow_calls_ = 0;
  Held held_;
};

Tensor map(KernelContext& op, int threads) {
  return make_dataset([input = dataset_in(op.input(0)), function = function_of(op, "f"), threads] {
    return Cursor(Mapping(input->open(), function, threads));
  });
}

// An element that fails the test is dropped, or else ends the sequence.
Tensor filter(KernelContext& op, bool stops) {
  return make_dataset([input = dataset_in(op.input(0)), test = function_of(op, "predicate"), stops] {
    return Cursor([test, stops, cursor = input->open(), held = Held()](StepWatch& watch) mutable -> Next {
      while (held.fetch(cursor, watch)) {
        Next kept = held.use([&](Element& element) {
          const bool passes = *only_result((*test)(element, watch), DType::kBool).data<bool>();
          return passes ? Next(std::move(element)) : std::nullopt;
        });
        if (kept || stops) return kept;
      }
      return std::nullopt;
    });
  });
}

// The function takes and gives the state, followed by an element.
Tensor scan(KernelContext& op) {
  const Element initial = owned(inputs_named(op, "initial_state"));
  return make_dataset([initial, input = dataset_in(op.input(0)), function = function_of(op, "f")] {
    return Cursor([function, state = initial, cursor = input->open(), held = Held()](StepWatch& watch) mutable -> Next {
      if (!held.fetch(cursor, watch)) return std::nullopt;
      Next results = held.use(
          [&](const Element& element) { return unless_out_of_range(*function, joined(state, element), watch); });
      if (!results) return std::nullopt;
      if (results->size() < state.size()) throw invalid_argument("The function must return the state first");
      const auto end_of_state = results->begin() + std::ssize(state);
      std::move(results->begin(), end_of_state, state.begin());
      results->erase(results->begin(), end_of_state);
      return results;
    });
  });
}

// Takes a block from each of a cycle of datasets in turn. The place of one that has ended is filled on the next round;
// or, if they are read ahead, at once, which gives the same order.
class Interleaving {
 public:
  struct Spec {
    SharedFunction function;
    int64_t cycle_length = 1;
    int64_t block_length = 1;
    bool reads_ahead = false;
  };

  Interleaving(Cursor input, Spec spec)
      : input_(std::move(input)), spec_(std::move(spec)), cycle_(spec_.cycle_length) {}

  Next operator()(StepWatch& watch) {
    while (!input_.has_ended() || open_count_ > 0) {
      if (spec_.reads_ahead) fill_vacancies(watch);
      Cursor& current = cycle_[turn_];
      if (current.has_ended() && !open(current, watch)) {
        pass_turn();
        continue;
      }
      Next element = current.next(watch);
      if (!element) --open_count_;
      if (!element || ++taken_ == spec_.block_length) pass_turn();
      if (element) return element;
    }
    return std::nullopt;
  }

 private:
  static constexpr int64_t kLeastAhead = 16;

  bool open(Cursor& place, StepWatch& watch) {
    if (!held_.fetch(input_, watch)) return false;
    const Element results = held_.use([&](const Element& element) { return (*spec_.function)(element, watch); });
    Cursor cursor = dataset_in(only_result(results, DType::kVariant))->open();
    place = spec_.reads_ahead ? read_ahead(std::move(cursor), std::max(spec_.block_length, kLeastAhead))
                              : std::move(cursor);
    ++open_count_;
    return true;
  }

  void fill_vacancies(StepWatch& watch) {
    for (int64_t i = 0; open_count_ < spec_.cycle_length && !input_.has_ended(); ++i) {
      if (Cursor& place = cycle_[(turn_ + i) % spec_.cycle_length]; place.has_ended()) open(place, watch);
    }
  }

  void pass_turn() {
    turn_ = (turn_ + 1) % spec_.cycle_length;
    taken_ = 0;
  }

  Cursor input_;
  Spec spec_;
  Held held_;
  std::vector<Cursor> cycle_;
  int64_t open_count_ = 0;
  int64_t turn_ = 0;
  int64_t taken_ = 0;
};

Tensor interleaved(KernelContext& op, Interleaving::Spec spec) {
  spec.function = function_of(op, "f");
  return make_dataset([input = dataset_in(op.input(0)), spec] { return Cursor(Interleaving(input->open(), spec)); });
}

// Each open dataset has a thread, so a longer cycle than there may be threads is read without.
Tensor interleave(KernelContext& op, bool is_parallel) {
  int64_t cycle_length = scalar_input(op, "cycle_length", kAutotune);
  if (cycle_length == kAutotune) cycle_length = thread_count();
  if (cycle_length == 0 || cycle_length > kLongestCycle)
    throw invalid_argument("cycle_length must be from 1 to {}, but is {}", kLongestCycle, cycle_length);
  return interleaved(op, {.cycle_length = cycle_length,
                          .block_length = scalar_input(op, "block_length", 1),
                          .reads_ahead = is_parallel && cycle_length <= kMostThreads});
}

void define_ops(OpRegistry& registry) {
  function_op(registry, "MapDataset").kernel([](KernelContext& op) { return map(op, 0); });
  const auto parallel_map = [](KernelContext& op) { return map(op, threads_input(op)); };
  function_op(registry, "ParallelMapDataset").input("num_parallel_calls: int32").kernel(parallel_map);
  function_op(registry, "ParallelMapDatasetV2").input("num_parallel_calls: int64").kernel(parallel_map);
  function_op(registry, "FilterDataset", "predicate").kernel([](KernelContext& op) { return filter(op, false); });
  function_op(registry, "TakeWhileDataset", "predicate").kernel([](KernelContext& op) { return filter(op, true); });
  function_op(registry, "FlatMapDataset").kernel([](KernelContext& op) { return interleaved(op, {}); });
  const auto interleaving = [&](const std::string& name) -> OpDef& {
    return function_op(registry, name).input("cycle_length: int64").input("block_length: int64");
  };
  interleaving("InterleaveDataset").kernel([](KernelContext& op) { return interleave(op, false); });
  interleaving("ParallelInterleaveDatasetV2").input("num_parallel_calls: int64").kernel([](KernelContext& op) {
    return interleave(op, threads_input(op) > 1);
  });
  transformation_op(registry, "ScanDataset")
      .input("initial_state: Tstate")
      .input("other_arguments: Targuments")
      .attr("f: func")
      .attr("Tstate: list(type)")
      .attr("Targuments: list(type)")
      .kernel(scan);
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops::data
