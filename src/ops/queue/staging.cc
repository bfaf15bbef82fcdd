// Staging areas and mutexes.
#include <deque>

#include "ops/family.h"
#include "ops/queue/meeting_point.h"
#include "ops/queue/shared_objects.h"

namespace tensormill::ops {
namespace {

// Staging areas.

struct StagingArea final : MeetingPoint {
  std::deque<std::vector<Tensor>> tuples;
  int64_t bytes = 0;
};

StagingArea& staging_area(KernelContext& op) {
  return static_cast<StagingArea&>(
      *op.resource(object_key(op, "stage"), [] { return std::make_shared<StagingArea>(); }));
}

int64_t bytes_in(const std::vector<Tensor>& tuple) {
  int64_t bytes = 0;
  for (const Tensor& tensor : tuple) bytes += static_cast<int64_t>(tensor.bytes());
  return bytes;
}

void stage(KernelContext& op, Completion complete) {
  std::vector<Tensor> tuple;
  for (const Tensor& input : op.inputs()) tuple.push_back(input.owned());
  const int64_t bytes = bytes_in(tuple);
  const int64_t capacity = op.attr<int64_t>("capacity");
  const int64_t limit = op.attr<int64_t>("memory_limit");
  if (limit > 0 && bytes > limit)
    throw resource_exhausted("Cannot stage {} bytes in an area with a memory limit of {}", bytes, limit);
  StagingArea& area = staging_area(op);
  area.wait(op, std::move(complete), [=, &area]() -> Outcome {
    if ((capacity > 0 && std::ssize(area.tuples) >= capacity) || (limit > 0 && area.bytes + bytes > limit)) return {};
    area.tuples.push_back(tuple);
    area.bytes += bytes;
    return Results<Tensor>();
  });
}

// Peeks if there is an index, and otherwise takes the first.
void unstage(KernelContext& op, Completion complete) {
  const bool takes = op.input_count() == 0;
  const int64_t index = takes ? 0 : op.input(0).integers().front();
  if (index < 0) throw invalid_argument("The index must not be negative, but is {}", index);
  const int count = op.node().output_count();
  StagingArea& area = staging_area(op);
  area.wait(op, std::move(complete), [=, &area]() -> Outcome {
    if (index >= std::ssize(area.tuples)) return {};
    std::vector<Tensor> tuple = area.tuples[index];
    if (std::ssize(tuple) != count) {
      throw invalid_argument("{} tensors were staged together, but {} are asked for", tuple.size(), count);
    }
    if (takes) {
      area.tuples.pop_front();
      area.bytes -= bytes_in(tuple);
    }
    return tuple;
  });
}

void define_staging_ops(OpRegistry& registry) {
  const auto define = [&](const std::string& name) -> OpDef& {
    return shared_object_op(registry, name)
        .attr("capacity: int", int64_t{0})
        .attr("memory_limit: int", int64_t{0})
        .attr("dtypes: list(type)");
  };
  define("Stage").input("values: dtypes").blocking_kernel(stage);
  define("Unstage").output("values: dtypes").blocking_kernel(unstage);
  define("StagePeek")
      .input("index: int32")
      .output("values: dtypes")
      .shape([](const Inference& op) {
        op.input(0).with_rank(0);
        return std::vector<Shape>(op.node().output_count());
      })
      .blocking_kernel(unstage);
  define("StageSize").output("size: int32").shape(scalar_shape).kernel([](KernelContext& op) {
    StagingArea& area = staging_area(op);
    int32_t size = 0;
    area.change([&] { size = static_cast<int32_t>(area.tuples.size()); });
    return Tensor::scalar(size);
  });
  define("StageClear").kernel([](KernelContext& op) {
    StagingArea& area = staging_area(op);
    area.change([&] {
      area.tuples.clear();
      area.bytes = 0;
    });
    return Results<Tensor>();
  });
}

// Mutexes. One is held for as long as its Lock lives, so a step that fails lets go too.

struct Mutex final : MeetingPoint {
  bool is_held = false;
};

struct Lock final : Object {
  explicit Lock(std::shared_ptr<Mutex> held) : mutex(std::move(held)) {}
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;
  ~Lock() override {
    mutex->change([&] { mutex->is_held = false; });
  }

  std::shared_ptr<Mutex> mutex;
};

void lock_mutex(KernelContext& op, Completion complete) {
  const auto mutex = object_in<Mutex>(op.input(0), "a mutex");
  mutex->wait(op, std::move(complete), [mutex]() -> Outcome {
    if (mutex->is_held) return {};
    Tensor lock(DType::kVariant, {});
    *lock.data<Handle>() = std::make_shared<Lock>(mutex);
    mutex->is_held = true;
    return lock;
  });
}

void define_mutex_ops(OpRegistry& registry) {
  shared_object_op(registry, "MutexV2").output("resource: resource").shape(scalar_shape).kernel([](KernelContext& op) {
    return handle_tensor(op.resource(object_key(op, "mutex"), [] { return std::make_shared<Mutex>(); }));
  });
  registry.op("MutexLock")
      .input("mutex: resource")
      .output("mutex_lock: variant")
      .shape(scalar_shape)
      .blocking_kernel(lock_mutex)
      .stateful()
      .no_gradient();
  registry.op("ConsumeMutexLock")
      .input("mutex_lock: variant")
      .kernel([](KernelContext& /*op*/) { return Results<Tensor>(); })
      .stateful()
      .no_gradient();
}

const OpFamily kStagingFamily(define_staging_ops);
const OpFamily kMutexFamily(define_mutex_ops);

}  // namespace
}  // namespace tensormill::ops
