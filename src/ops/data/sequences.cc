// Datasets that choose, repeat, combine and reorder the elements of others, without looking into them.
#include <cstdio>
#include <random>

#include "ops/data/read_ahead.h"
#include "ops/random/philox.h"

namespace tensormill::ops::data {
namespace {

constexpr int64_t kAutotunedPrefetch = 8;

// A negative count is no limit, here and below.
Tensor repeat(KernelContext& op) {
  return make_dataset([input = dataset_in(op.input(0)), count = scalar_input(op, "count")] {
    return Cursor([input, left = count, pass = Cursor(), is_empty = false](StepWatch& watch) mutable -> Next {
      while (true) {
        Next element = pass.next(watch);
        is_empty &= !element;
        if (element || left == 0 || (is_empty && left < 0)) return element;
        pass = input->open();
        is_empty = true;
        left -= left > 0 ? 1 : 0;
      }
    });
  });
}

Tensor take(KernelContext& op) {
  return make_dataset([input = dataset_in(op.input(0)), count = scalar_input(op, "count")] {
    return Cursor([cursor = input->open(), left = count](StepWatch& watch) mutable {
      Next element = left == 0 ? std::nullopt : cursor.next(watch);
      left -= left > 0 ? 1 : 0;
      return element;
    });
  });
}

// Drops `first` elements, and then `gap` after each that it gives.
Tensor thinned(const Dataset& input, int64_t first, int64_t gap) {
  return make_dataset([=] {
    return Cursor([gap, cursor = input->open(), to_drop = first](StepWatch& watch) mutable {
      while (to_drop > 0 && cursor.next(watch)) --to_drop;
      Next element = cursor.next(watch);
      to_drop = gap;
      return element;
    });
  });
}

Tensor skip(KernelContext& op) {
  const int64_t count = scalar_input(op, "count");
  return count < 0 ? dataset_of({}) : thinned(dataset_in(op.input(0)), count, 0);
}

Tensor shard(KernelContext& op) {
  const int64_t shards = scalar_input(op, "num_shards", 1);
  const int64_t index = scalar_input(op, "index", 0);
  if (index >= shards)
    throw invalid_argument("index must be less than num_shards, but they are {} and {}", index, shards);
  return thinned(dataset_in(op.input(0)), index, shards - 1);
}

Tensor concatenate(KernelContext& op) {
  return make_dataset([first = dataset_in(op.input(0)), second = dataset_in(op.input(1))] {
    return Cursor([head = first->open(), tail = second->open()](StepWatch& watch) mutable {
      Next element = head.next(watch);
      return element ? std::move(element) : tail.next(watch);
    });
  });
}

std::function<std::vector<Cursor>()> opener_of_all(const KernelContext& op) {
  std::vector<Dataset> inputs;
  for (const Tensor& input : op.inputs()) inputs.push_back(dataset_in(input));
  return [inputs] {
    std::vector<Cursor> cursors;
    for (const Dataset& input : inputs) cursors.push_back(input->open());
    return cursors;
  };
}

// When one input fails the others still advance, so that what follows stays paired.
Tensor zip(KernelContext& op) {
  if (op.inputs().empty()) throw invalid_argument("There must be a dataset to zip");
  return make_dataset([open_all = opener_of_all(op)] {
    return Cursor([cursors = open_all(), done = size_t{0}, zipped = Element(),
                   failure = std::exception_ptr()](StepWatch& watch) mutable -> Next {
      for (; done < cursors.size(); ++done) {
        try {
          Next part = cursors[done].next(watch);
          if (!part && !failure) return std::nullopt;
          if (part) std::ranges::move(*part, std::back_inserter(zipped));
        } catch (const Error& error) {
          if (is_interruption(error)) throw;
          if (!failure) failure = std::current_exception();
        }
      }
      done = 0;
      Element element = std::exchange(zipped, {});
      if (failure) std::rethrow_exception(std::exchange(failure, nullptr));
      return element;
    });
  });
}

// The first input says which of the others gives each element. Those that have ended are passed over.
Tensor directed_interleave(KernelContext& op) {
  return make_dataset([open_all = opener_of_all(op)] {
    return Cursor([cursors = open_all(), choices = Held()](StepWatch& watch) mutable -> Next {
      const std::span<Cursor> sources = std::span(cursors).subspan(1);
      while (!std::ranges::all_of(sources, &Cursor::has_ended) && choices.fetch(cursors.front(), watch)) {
        Next element = choices.use([&](const Element& choice) {
          const int64_t index = *only_result(choice, DType::kInt64).data<int64_t>();
          if (index < 0 || index >= std::ssize(sources))
            throw invalid_argument("Selector index {} is out of range for {} datasets", index, sources.size());
          return sources[index].next(watch);
        });
        if (element) return element;
      }
      return std::nullopt;
    });
  });
}

// Each pass has a stretch of the stream to itself, unless all are to be alike.
Tensor shuffle(KernelContext& op) {
  constexpr uint64_t kBlocksPerPass = uint64_t{1} << 40;
  const auto capacity = static_cast<size_t>(scalar_input(op, "buffer_size", 1));
  uint64_t seed = scalar_input(op, "seed");
  const uint64_t seed2 = scalar_input(op, "seed2");
  if (std::random_device entropy; seed == 0 && seed2 == 0) seed = (uint64_t{entropy()} << 32) | entropy();
  const uint64_t stride = op.attr<bool>("reshuffle_each_iteration") ? kBlocksPerPass : 0;
  return make_dataset([=, input = dataset_in(op.input(0)), position = std::make_shared<std::atomic<uint64_t>>()] {
    return Cursor([capacity, cursor = input->open(), words = WordStream({seed, seed2, position->fetch_add(stride)}),
                   buffer = std::vector<Element>()](StepWatch& watch) mutable -> Next {
      while (buffer.size() < capacity && !cursor.has_ended()) {
        if (Next element = cursor.next(watch)) buffer.push_back(*std::move(element));
      }
      if (buffer.empty()) return std::nullopt;
      buffer[words.next() % buffer.size()].swap(buffer.back());
      Element chosen = std::move(buffer.back());
      buffer.pop_back();
      return chosen;
    });
  });
}

// The thread starts at the first read, since what the input needs may be initialised later than the iterator.
Tensor prefetch(KernelContext& op) {
  const int64_t size = scalar_input(op, "buffer_size", kAutotune);
  if (size == 0) return op.input(0);
  return make_dataset([input = dataset_in(op.input(0)), size] {
    return Cursor([=, ahead = Cursor()](StepWatch& watch) mutable {
      if (ahead.has_ended()) ahead = read_ahead(input->open(), size == kAutotune ? kAutotunedPrefetch : size);
      return ahead.next(watch);
    });
  });
}

// It reports the 1st, 2nd, 4th, 8th... error of a pass, and at the end how many there were.
Tensor ignore_errors(KernelContext& op) {
  return make_dataset([input = dataset_in(op.input(0))] {
    return Cursor([cursor = input->open(), count = uint64_t{0}](StepWatch& watch) mutable {
      while (true) {
        try {
          Next element = cursor.next(watch);
          if (!element && count > 0) fmt::print(stderr, "ignore_errors: {} skipped in all\n", count);
          return element;
        } catch (const Error& error) {
          if (is_interruption(error)) throw;
          const std::string_view message = error.what();
          if (std::has_single_bit(++count))
            fmt::print(stderr, "ignore_errors: {} skipped so far: {}\n", count, message.substr(0, message.find('\n')));
        }
      }
    });
  });
}

void define_ops(OpRegistry& registry) {
  transformation_op(registry, "RepeatDataset").input("count: int64").kernel(repeat);
  transformation_op(registry, "TakeDataset").input("count: int64").kernel(take);
  transformation_op(registry, "SkipDataset").input("count: int64").kernel(skip);
  transformation_op(registry, "ShardDataset").input("num_shards: int64").input("index: int64").kernel(shard);
  transformation_op(registry, "ConcatenateDataset").input("another_dataset: variant").kernel(concatenate);
  transformation_op(registry, "PrefetchDataset").input("buffer_size: int64").kernel(prefetch);
  transformation_op(registry, "IgnoreErrorsDataset").kernel(ignore_errors);
  transformation_op(registry, "ShuffleDataset")
      .input("buffer_size: int64")
      .input("seed: int64")
      .input("seed2: int64")
      .attr("reshuffle_each_iteration: bool", true)
      .kernel(shuffle);
  described_op(registry, "ZipDataset").input("input_datasets: N * variant").attr("N: int").kernel(zip);
  described_op(registry, "DirectedInterleaveDataset")
      .input("selector_input_dataset: variant")
      .input("data_input_datasets: N * variant")
      .attr("N: int")
      .kernel(directed_interleave);

  // TensorFlow wraps a pipeline in these to tune it, which changes no element.
  const auto tuning = [&](const std::string& name) -> OpDef& {
    return transformation_op(registry, name).kernel([](KernelContext& op) { return op.input(0); });
  };
  tuning("OptionsDataset").attr("serialized_options: string");
  tuning("OptimizeDataset")
      .input("optimizations: string")
      .attr("optimization_configs: list(string)", std::vector<std::string>());
  tuning("ModelDataset").attr("algorithm: int", 0).attr("cpu_budget: int", 0).attr("ram_budget: int", 0);
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops::data
