// The ops that read datasets: iterators, which keep a cursor from step to step, and reductions.
//
// They work on the step's own thread, which saves two hand-overs an element, and poll its watch as they work or wait.
#include "ops/data/dataset.h"
#include "ops/queue/shared_objects.h"

namespace tensormill::ops::data {
namespace {

// Any thread may call it.
class Iterator final : public Object {
 public:
  explicit Iterator(std::string key) : key_(std::move(key)) {}

  const std::string& key() const { return key_; }

  // Steps that are reading the former pass go on with it.
  void start(const Dataset& dataset, bool only_once = false) {
    auto pass = std::make_shared<Pass>();
    pass->cursor = dataset->open();
    const std::lock_guard lock(mutex_);
    if (!only_once || !pass_) pass_.swap(pass);
  }

  bool has_started() { return current() != nullptr; }

  Element next(StepWatch& watch) {
    const std::shared_ptr<Pass> pass = current();
    if (!pass) {
      throw failed_precondition(
          "GetNext() failed because the iterator has not been initialized. Run its initializer first");
    }
    std::unique_lock turn(pass->mutex, std::try_to_lock);
    while (!turn && !turn.try_lock_until(watch.next_poll())) watch.poll();
    Next element = pass->cursor.next(watch);
    if (!element) throw out_of_range("End of sequence");
    return *std::move(element);
  }

 private:
  struct Pass {
    std::timed_mutex mutex;
    Cursor cursor;
  };

  std::shared_ptr<Pass> current() {
    const std::lock_guard lock(mutex_);
    return pass_;
  }

  const std::string key_;
  std::mutex mutex_;
  std::shared_ptr<Pass> pass_;
};

Tensor open_iterator(KernelContext& op) {
  const std::string key = object_key(op, "iterator");
  return handle_tensor(op.resource(key, [&] { return std::make_shared<Iterator>(key); }));
}

Iterator& iterator_in(const Tensor& handle) { return *object_in<Iterator>(handle, "an iterator"); }

Tensor open_one_shot_iterator(KernelContext& op) {
  Tensor handle = open_iterator(op);
  if (Iterator& iterator = iterator_in(handle); !iterator.has_started()) {
    const Element results = Callable(op, "dataset_factory", {})({}, watch_of(op));
    iterator.start(dataset_in(only_result(results, DType::kVariant)), true);
  }
  return handle;
}

Tensor find_iterator(KernelContext& op) {
  const Tensor& key = op.input(0);
  if (key.rank() != 0) throw invalid_argument("string_handle must be a scalar");
  const auto missing = []() -> Handle {
    throw not_found("The string is not the handle of an iterator in this session");
  };
  if (!key.data<std::string>()->starts_with("iterator:")) missing();
  return handle_tensor(op.resource(*key.data<std::string>(), missing));
}

std::vector<Shape> stated_shapes(const Inference& op) {
  const auto& shapes = op.attr<std::vector<Shape>>("output_shapes");
  if (shapes.size() != op.node().output_count()) throw invalid_argument("There must be a shape for each type");
  return shapes;
}

// The element, if it is what the node was promised.
Results<Tensor> checked(const KernelContext& op, Element element) {
  if (element.size() != op.node().output_count())
    throw invalid_argument("Expected {} components, but got {}", op.node().output_count(), element.size());
  Results<Tensor> outputs;
  for (int i = 0; i < std::ssize(element); ++i) {
    if (!op.output_shape(i).admits(element[i].dims())) {
      throw invalid_argument("Component {} should have shape {}, but has {}", i, to_string(op.output_shape(i)),
                             to_string(element[i].dims()));
    }
    outputs.push_back(std::move(element[i]));
  }
  return outputs;
}

Results<Tensor> reduce(KernelContext& op) {
  StepWatch& watch = watch_of(op);
  const auto function = function_of(op, "f");
  Element state = owned(inputs_named(op, "initial_state"));
  Cursor cursor = dataset_in(op.input(0))->open();
  while (const Next element = cursor.next(watch)) state = (*function)(joined(std::move(state), *element), watch);
  return checked(op, std::move(state));
}

Results<Tensor> single_element(KernelContext& op) {
  Cursor cursor = dataset_in(op.input(0))->open();
  Next element = cursor.next(watch_of(op));
  if (!element) throw invalid_argument("Dataset was empty.");
  if (cursor.next(watch_of(op))) throw invalid_argument("Dataset had more than one element.");
  return checked(op, *std::move(element));
}

void define_ops(OpRegistry& registry) {
  const auto scalar = [](const Inference& /*op*/) { return Shape::scalar(); };
  const auto define = [&](const std::string& name) -> OpDef& { return registry.op(name).stateful().no_gradient(); };
  const auto iterator = [&](OpDef& definition) -> OpDef& {
    return definition.output("handle: resource")
        .attr("output_types: list(type)")
        .attr("output_shapes: list(shape)")
        .shape(scalar);
  };
  iterator(define("IteratorV2").attr("shared_name: string").attr("container: string")).kernel(open_iterator);
  iterator(shared_object_op(registry, "OneShotIterator")).attr("dataset_factory: func").kernel(open_one_shot_iterator);
  define("MakeIterator").input("dataset: variant").input("iterator: resource").kernel([](KernelContext& op) {
    iterator_in(op.input(1)).start(dataset_in(op.input(0)));
    return Results<Tensor>();
  });
  define("IteratorToStringHandle")
      .input("resource_handle: resource")
      .output("string_handle: string")
      .shape(scalar)
      .kernel([](KernelContext& op) { return Tensor::scalar(iterator_in(op.input(0)).key()); });
  define("IteratorFromStringHandleV2")
      .input("string_handle: string")
      .output("resource_handle: resource")
      .attr("output_types: list(type)", std::vector<DType>())
      .attr("output_shapes: list(shape)", std::vector<Shape>())
      .shape(scalar)
      .kernel(find_iterator);

  const auto reader = [&](const std::string& name, std::string_view input) -> OpDef& {
    return define(name)
        .input(input)
        .output("components: output_types")
        .attr("output_types: list(type)")
        .attr("output_shapes: list(shape)")
        .shape(stated_shapes);
  };
  reader("IteratorGetNext", "iterator: resource").kernel([](KernelContext& op) {
    return checked(op, iterator_in(op.input(0)).next(watch_of(op)));
  });
  reader("DatasetToSingleElement", "dataset: variant").kernel(single_element);
  reader("ReduceDataset", "input_dataset: variant")
      .input("initial_state: Tstate")
      .input("other_arguments: Targuments")
      .attr("f: func")
      .attr("Tstate: list(type)")
      .attr("Targuments: list(type)")
      .kernel(reduce);
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops::data
