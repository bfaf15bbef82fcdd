// Datasets that gather elements into batches and windows.
#include <deque>
#include <map>

#include "ops/data/dataset.h"
#include "ops/queue/padding.h"

namespace tensormill::ops::data {
namespace {

// Makes one component of a batch from its rows.
using Stacker = std::function<Tensor(size_t component, std::span<const Tensor> rows)>;

Tensor batched(const KernelContext& op, const Stacker& stack) {
  const auto size = static_cast<size_t>(scalar_input(op, "batch_size", 1));
  const size_t least = op.node().type().ends_with("V2") && scalar_input(op, "drop_remainder") != 0 ? size : 1;
  return make_dataset([=, input = dataset_in(op.input(0))] {
    return Cursor([=, cursor = input->open(), gathered = std::vector<Element>()](StepWatch& watch) mutable -> Next {
      try {
        while (gathered.size() < size && !cursor.has_ended()) {
          if (Next element = cursor.next(watch)) gathered.push_back(*std::move(element));
        }
      } catch (const Error& error) {
        if (!is_interruption(error)) gathered.clear();  // The batch fails as a whole.
        throw;
      }
      std::vector<Element> elements = std::exchange(gathered, {});
      if (elements.size() < least) return std::nullopt;
      gathered.reserve(elements.size());
      Element batch;
      std::vector<Tensor> rows(elements.size());
      for (size_t component = 0; component < elements.front().size(); ++component) {
        for (size_t i = 0; i < rows.size(); ++i) rows[i] = std::move(elements[i].at(component));
        batch.push_back(stack(component, rows));
      }
      return batch;
    });
  });
}

Tensor stack_alike(size_t component, std::span<const Tensor> rows) {
  for (size_t i = 1; i < rows.size(); ++i) {
    if (rows[i].dims() == rows[0].dims()) continue;
    throw invalid_argument(
        "Cannot batch tensors with different shapes in component {}. First element had shape {} and element {} had "
        "shape {}. padded_batch() can",
        component, to_string(rows[0].dims()), i, to_string(rows[i].dims()));
  }
  return stack_padded(rows[0].dtype(), rows[0].dims(), rows);
}

Tensor padded_batch(KernelContext& op) {
  const Element paddings = owned(inputs_named(op, "padding_values"));
  std::vector<Dims> shapes;
  for (const Tensor& extents : inputs_named(op, "padded_shapes")) {
    shapes.push_back(extents.integers());
    if (extents.rank() != 1 || std::ranges::any_of(shapes.back(), [](int64_t extent) { return extent < kUnknown; }))
      throw invalid_argument("{} is no padded shape", to_string(extents));
  }
  if (shapes.size() != paddings.size() || std::ranges::any_of(paddings, &Tensor::rank))
    throw invalid_argument("Each padded shape needs one scalar padding value");
  return batched(op, [=](size_t component, std::span<const Tensor> rows) {
    if (component >= shapes.size()) throw invalid_argument("Component {} has no padded shape", component);
    return stack_padded(paddings[component].dtype(), shapes[component], rows, paddings[component]);
  });
}

// A window is a dataset for each component.
Tensor window(KernelContext& op) {
  const int64_t size = scalar_input(op, "size", 1);
  const int64_t shift = scalar_input(op, "shift", 1);
  const int64_t stride = scalar_input(op, "stride", 1);
  const int64_t span = element_count({size - 1, stride});  // From its first element to its last.
  const int64_t least = scalar_input(op, "drop_remainder") != 0 ? span : 0;
  return make_dataset([=, input = dataset_in(op.input(0))] {
    return Cursor([=, cursor = input->open(), recent = std::deque<Element>(),
                   to_drop = int64_t{0}](StepWatch& watch) mutable -> Next {
      for (; to_drop > 0 && !recent.empty(); --to_drop) recent.pop_front();
      while (to_drop > 0 && cursor.next(watch)) --to_drop;
      while (std::ssize(recent) <= span && !cursor.has_ended()) {
        if (Next element = cursor.next(watch)) recent.push_back(*std::move(element));
      }
      if (std::ssize(recent) <= least) return std::nullopt;
      to_drop = shift;
      Element datasets;
      for (size_t component = 0; component < recent.front().size(); ++component) {
        std::vector<Element> column;
        for (size_t i = 0; i < recent.size(); i += stride) column.push_back({recent[i].at(component)});
        datasets.push_back(dataset_of(std::move(column)));
      }
      return datasets;
    });
  });
}

// Sorts elements by key. A group that is full is reduced to a dataset, and at the end so is each of the rest.
class Grouping {
 public:
  struct Functions {
    std::shared_ptr<const Callable> key;
    std::shared_ptr<const Callable> reduce;
    std::shared_ptr<const Callable> size;
  };

  Grouping(Cursor input, Functions functions) : input_(std::move(input)), functions_(std::move(functions)) {}

  Next operator()(StepWatch& watch) {
    while (true) {
      if (Next element = reduced_.next(watch)) return element;
      if (!full_.is_empty()) {
        const Element results = full_.use([&](const Element& group) { return (*functions_.reduce)(group, watch); });
        reduced_ = dataset_in(only_result(results, DType::kVariant))->open();
      } else if (held_.fetch(input_, watch)) {
        held_.use([&](Element& element) { add(element, watch); });
      } else if (groups_.empty()) {
        return std::nullopt;
      } else {
        finish(groups_.begin()->first);
      }
    }
  }

 private:
  struct Group {
    int64_t size;
    std::vector<Element> elements;
  };

  static int64_t integer(const Element& results) { return *only_result(results, DType::kInt64).data<int64_t>(); }

  void add(Element& element, StepWatch& watch) {
    const int64_t key = integer((*functions_.key)(element, watch));
    if (!groups_.contains(key)) {
      const int64_t size = integer((*functions_.size)({Tensor::scalar(key)}, watch));
      if (size < 1) throw invalid_argument("Window size must be greater than zero, but got {}", size);
      groups_[key].size = size;
    }
    Group& group = groups_[key];
    group.elements.push_back(std::move(element));
    if (std::ssize(group.elements) == group.size) finish(key);
  }

  void finish(int64_t key) {
    full_.hold({Tensor::scalar(key), dataset_of(std::move(groups_.extract(key).mapped().elements))});
  }

  Cursor input_;
  Functions functions_;
  Held held_;
  std::map<int64_t, Group> groups_;
  Held full_;  // A key and its group.
  Cursor reduced_;
};

Tensor group_by_window(KernelContext& op) {
  const Grouping::Functions functions{function_of(op, "key_func", "key_func_other_arguments"),
                                      function_of(op, "reduce_func", "reduce_func_other_arguments"),
                                      function_of(op, "window_size_func", "window_size_func_other_arguments")};
  return make_dataset([=, input = dataset_in(op.input(0))] { return Cursor(Grouping(input->open(), functions)); });
}

void define_ops(OpRegistry& registry) {
  for (const std::string version : {"", "V2"}) {
    OpDef& alike =
        transformation_op(registry, "BatchDataset" + version).input("batch_size: int64").kernel([](KernelContext& op) {
          return batched(op, stack_alike);
        });
    OpDef& padded = dataset_op(registry, "PaddedBatchDataset" + version)
                        .input("input_dataset: variant")
                        .input("batch_size: int64")
                        .input("padded_shapes: N * int64")
                        .input("padding_values: Toutput_types")
                        .attr("Toutput_types: list(type)")
                        .attr("output_shapes: list(shape)")
                        .attr("N: int")
                        .kernel(padded_batch);
    if (version.empty()) continue;
    for (OpDef* op : {&alike, &padded}) op->input("drop_remainder: bool");
  }
  transformation_op(registry, "WindowDataset")
      .input("size: int64")
      .input("shift: int64")
      .input("stride: int64")
      .input("drop_remainder: bool")
      .kernel(window);
  OpDef& grouping = transformation_op(registry, "GroupByWindowDataset").kernel(group_by_window);
  for (const char* function : {"key_func", "reduce_func", "window_size_func"}) {
    grouping.input(fmt::format("{0}_other_arguments: T{0}_other_arguments", function))
        .attr(fmt::format("{}: func", function))
        .attr(fmt::format("T{}_other_arguments: list(type)", function));
  }
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops::data
