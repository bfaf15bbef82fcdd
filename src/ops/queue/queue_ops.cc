// The kinds of queue, and the ops that work on any of them.
#include <algorithm>

#include "base/tensor_rows.h"
#include "ops/family.h"
#include "ops/queue/padding.h"
#include "ops/queue/shared_objects.h"
#include "ops/queue/stores.h"

namespace tensormill::ops {
namespace {

using Element = Queue::Element;

Shape queue_shape(const Inference& op) {
  const bool pads = op.node().type() == "PaddingFIFOQueueV2";
  const auto& dtypes = op.attr<std::vector<DType>>("component_types");
  const auto& shapes = op.attr<std::vector<Shape>>("shapes");
  if (dtypes.empty()) throw invalid_argument("A queue needs at least one component");
  if ((pads || !shapes.empty()) && shapes.size() != dtypes.size()) {
    throw invalid_argument("A queue of {} components cannot have {} shapes", dtypes.size(), shapes.size());
  }
  if (!std::ranges::all_of(shapes, pads ? &Shape::has_rank : &Shape::is_known))
    throw invalid_argument("All shapes must {}", pads ? "have a known rank" : "be fully defined");
  return Shape::scalar();
}

Queue::Spec spec_of(const OpContext& op, const std::string& kind) {
  return {kind, object_name(op), op.attr<std::vector<DType>>("component_types"), op.attr<std::vector<Shape>>("shapes"),
          std::max<int64_t>(op.attr<int64_t>("capacity"), -1)};
}

// The session's queue for this node, made on first use.
Tensor open_queue(KernelContext& op, const Queue::Spec& spec,
                  const std::function<std::unique_ptr<Queue::Store>()>& make_store) {
  Handle queue = op.resource(object_key(op, "queue"), [&] { return std::make_shared<Queue>(spec, make_store()); });
  if (dynamic_cast<Queue&>(*queue).spec() != spec) {
    throw invalid_argument("Shared queue '{}' exists with another kind, capacity, types or shapes", spec.name);
  }
  return handle_tensor(std::move(queue));
}

Tensor open_fifo_queue(KernelContext& op, const std::string& kind) {
  return open_queue(op, spec_of(op, kind), [] { return std::make_unique<FifoStore>(); });
}

// The attributes leave out the first component, which is the priority.
Tensor open_priority_queue(KernelContext& op) {
  Queue::Spec spec = spec_of(op, "PriorityQueue");
  spec.shapes.resize(spec.dtypes.size());
  spec.shapes.insert(spec.shapes.begin(), Shape::scalar());
  spec.dtypes.insert(spec.dtypes.begin(), DType::kInt64);
  return open_queue(op, spec, [] { return std::make_unique<PriorityStore>(); });
}

Tensor open_shuffle_queue(KernelContext& op) {
  const Queue::Spec spec = spec_of(op, "RandomShuffleQueue");
  const int64_t reserve = op.attr<int64_t>("min_after_dequeue");
  if (reserve < 0 || (spec.capacity >= 0 && reserve >= spec.capacity))
    throw invalid_argument("min_after_dequeue {} must be >= 0 and < capacity {}", reserve, spec.capacity);
  return open_queue(op, spec, [&] { return std::make_unique<ShuffleStore>(reserve, op.reserve_random(0)); });
}

Queue& queue_input(const KernelContext& op) { return *object_in<Queue>(op.input(0), "a queue"); }

// The queue, if its components have the types that the attribute lists.
Queue& queue_input(const KernelContext& op, std::string_view types_attr) {
  Queue& queue = queue_input(op);
  if (queue.spec().dtypes != op.attr<std::vector<DType>>(types_attr)) {
    throw invalid_argument("{} holds {}, not {}", queue.label(), to_string(Attr(queue.spec().dtypes)),
                           to_string(op.node().attr(types_attr)));
  }
  return queue;
}

void check_component(const Queue& queue, size_t index, const Dims& dims) {
  const std::vector<Shape>& shapes = queue.spec().shapes;
  if (!shapes.empty() && !shapes[index].admits(dims)) {
    throw invalid_argument("Shape mismatch in tuple component {}. Expected {}, got {}", index, to_string(shapes[index]),
                           to_string(dims));
  }
}

Queue::Done without_outputs(Completion complete) {
  return [complete = std::move(complete)](const std::vector<Element>& /*unsent*/, std::optional<Error> error) {
    complete({}, std::move(error));
  };
}

void enqueue(KernelContext& op, Completion complete) {
  Queue& queue = queue_input(op, "Tcomponents");
  Element element;
  for (const Tensor& component : op.inputs().subspan(1)) {
    check_component(queue, element.size(), component.dims());
    element.push_back(component.owned());
  }
  queue.enqueue({std::move(element)}, op.cancellation(), without_outputs(std::move(complete)));
}

Results<Shape> check_batches(const Inference& op) {
  int64_t count = kUnknown;
  for (const Shape& batch : op.inputs().subspan(1)) count = merge(count, batch.with_rank_at_least(1)[0]);
  return {};
}

void enqueue_many(KernelContext& op, Completion complete) {
  Queue& queue = queue_input(op, "Tcomponents");
  const std::span<const Tensor> batches = op.inputs().subspan(1);
  std::vector<Element> elements(batches.front().dims().front());
  for (size_t component = 0; component < batches.size(); ++component) {
    const Dims& dims = batches[component].dims();
    check_component(queue, component, Dims(dims.begin() + 1, dims.end()));
    std::vector<Tensor> rows = unstack(batches[component]);
    for (size_t i = 0; i < rows.size(); ++i) elements[i].push_back(std::move(rows[i]));
  }
  queue.enqueue(std::move(elements), op.cancellation(), without_outputs(std::move(complete)));
}

void dequeue(KernelContext& op, Completion complete) {
  auto done = [complete = std::move(complete)](const std::vector<Element>& taken, std::optional<Error> error) {
    complete(taken.empty() ? Element() : taken.front(), std::move(error));
  };
  queue_input(op, "component_types").dequeue(1, 1, op.cancellation(), std::move(done));
}

Results<Tensor> batch_of(const Queue::Spec& spec, const std::vector<Element>& elements) {
  Results<Tensor> batch;
  for (size_t component = 0; component < spec.dtypes.size(); ++component) {
    std::vector<Tensor> rows;
    for (const Element& element : elements) rows.push_back(element[component]);
    batch.push_back(stack_padded(spec.dtypes[component], spec.shapes[component].dims(), rows));
  }
  return batch;
}

void dequeue_batch(KernelContext& op, Completion complete, bool allow_fewer) {
  Queue& queue = queue_input(op, "component_types");
  const int64_t count = op.input(1).integers().front();
  if (queue.spec().shapes.empty() || !queue.spec().shapes.back().has_rank()) {
    throw invalid_argument("{} needs the shapes of its components to dequeue several elements", queue.label());
  }
  auto done = [&queue, complete = std::move(complete)](const std::vector<Element>& taken, std::optional<Error> error) {
    Results<Tensor> batch;
    try {
      if (!error) batch = batch_of(queue.spec(), taken);
    } catch (...) {  // This may be another step's thread.
      error = current_error();
    }
    complete(std::move(batch), std::move(error));
  };
  queue.dequeue(count, allow_fewer ? 1 : count, op.cancellation(), std::move(done));
}

Results<Shape> batch_shapes(const Inference& op) {
  op.input(1).with_rank(0);
  if (const auto count = op.integers(1); count && count->front() < 0) {
    throw invalid_argument("Cannot dequeue {} elements", count->front());
  }
  return std::vector<Shape>(op.node().output_count());
}

void define_ops(OpRegistry& registry) {
  const auto queue = [&](const std::string& name) -> OpDef& {
    const auto no_types = name == "PriorityQueueV2" ? std::optional<Attr>(std::vector<DType>()) : std::nullopt;
    return registry.op(name)
        .output("handle: resource")
        .attr("component_types: list(type)", no_types)
        .attr("shapes: list(shape)", no_types ? std::nullopt : std::optional<Attr>(std::vector<Shape>()))
        .attr("capacity: int", int64_t{-1})
        .attr("container: string", "")
        .attr("shared_name: string", "")
        .shape(queue_shape)
        .stateful()
        .no_gradient();
  };
  queue("FIFOQueueV2").kernel([](KernelContext& op) { return open_fifo_queue(op, "FIFOQueue"); });
  queue("PaddingFIFOQueueV2").kernel([](KernelContext& op) { return open_fifo_queue(op, "PaddingFIFOQueue"); });
  queue("PriorityQueueV2").kernel(open_priority_queue);
  queue("RandomShuffleQueueV2")
      .attr("min_after_dequeue: int", int64_t{0})
      .attr("seed: int", int64_t{0})
      .attr("seed2: int", int64_t{0})
      .kernel(open_shuffle_queue);

  const auto queue_op = [&](const std::string& name) -> OpDef& {
    return registry.op(name).input("handle: resource").stateful().no_gradient();
  };
  // As in TensorFlow, timeout_ms has no effect. A step has a timeout of its own.
  const auto writer = [&](const std::string& name) -> OpDef& {
    return queue_op(name)
        .input("components: Tcomponents")
        .attr("Tcomponents: list(type)")
        .attr("timeout_ms: int", int64_t{-1});
  };
  const auto reader = [&](const std::string& name) -> OpDef& {
    return queue_op(name)
        .output("components: component_types")
        .attr("component_types: list(type)")
        .attr("timeout_ms: int", int64_t{-1});
  };
  const auto batch_reader = [&](const std::string& name, bool allow_fewer) {
    reader(name)
        .known_input("n: int32")
        .shape(batch_shapes)
        .blocking_kernel(
            [=](KernelContext& op, Completion complete) { dequeue_batch(op, std::move(complete), allow_fewer); });
  };
  writer("QueueEnqueueV2").blocking_kernel(enqueue);
  writer("QueueEnqueueManyV2").shape(check_batches).blocking_kernel(enqueue_many);
  reader("QueueDequeueV2").blocking_kernel(dequeue);
  batch_reader("QueueDequeueManyV2", false);
  batch_reader("QueueDequeueUpToV2", true);

  queue_op("QueueCloseV2")
      .attr("cancel_pending_enqueues: bool", false)
      .blocking_kernel([](KernelContext& op, Completion complete) {
        queue_input(op).close(op.attr<bool>("cancel_pending_enqueues"), op.cancellation(),
                              without_outputs(std::move(complete)));
      });
  queue_op("QueueSizeV2").output("size: int32").shape(scalar_shape).kernel([](KernelContext& op) {
    return Tensor::scalar(static_cast<int32_t>(queue_input(op).size()));
  });
  queue_op("QueueIsClosedV2").output("is_closed: bool").shape(scalar_shape).kernel([](KernelContext& op) {
    return Tensor::scalar(queue_input(op).is_closed());
  });
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
