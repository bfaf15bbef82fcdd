// The stacks on which TensorFlow 1's loops keep values for their gradients. A stack is owned by its handles, so it ends
// with the step that made it. Control edges in the stored graph order the pushes and pops.
#include <mutex>

#include "graph/holding_kernels.h"
#include "ops/family.h"
#include "ops/queue/shared_objects.h"

namespace tensormill::ops {
namespace {

struct Stack final : Object {
  std::mutex mutex;
  int64_t capacity = -1;  // No limit, if negative.
  std::vector<Tensor> elements;
};

Tensor create(KernelContext& op) {
  const auto stack = std::make_shared<Stack>();
  stack->capacity = op.input(0).integers().front();
  return handle_tensor(stack);
}

Tensor push(KernelContext& op) {
  if (op.input(1).dtype() == DType::kResource && op.input(1).size() == 1 &&
      std::dynamic_pointer_cast<Stack>(*op.input(1).data<Handle>())) {
    throw invalid_argument("A stack cannot hold a stack");  // They could own each other for ever.
  }
  Stack& stack = *object_in<Stack>(op.input(0), "a stack");
  const std::scoped_lock lock(stack.mutex);
  if (std::ssize(stack.elements) == stack.capacity)
    throw invalid_argument("The stack is full, with {} elements", stack.capacity);
  return stack.elements.emplace_back(op.input(1).owned());
}

Tensor pop(KernelContext& op) {
  Stack& stack = *object_in<Stack>(op.input(0), "a stack");
  const std::scoped_lock lock(stack.mutex);
  if (stack.elements.empty()) throw invalid_argument("Trying to pop from an empty stack");
  Tensor top = std::move(stack.elements.back());
  stack.elements.pop_back();
  return top;
}

// As in TensorFlow, these have no gradients, so a stored loop's gradient cannot be differentiated again.
void define_ops(OpRegistry& registry) {
  registry.op("StackV2")
      .input("max_size: int32")
      .output("handle: resource")
      .attr("elem_type", kAllTypes)
      .attr("stack_name: string", "")
      .shape([](const Inference& op) {
        op.input(0).with_rank(0);
        return Shape();
      })
      .kernel(create)
      .stateful();

  const auto stack_op = [&](const std::string& name) -> OpDef& {
    return registry.op(name).input("handle: resource").stateful();
  };
  stack_op("StackPushV2")
      .input("elem: T")
      .output("output: T")
      .attr("T", kAllTypes)
      .attr("swap_memory: bool", false)
      .shape([](const Inference& op) { return op.input(1); })
      .kernel(push, kHoldingKernel);
  stack_op("StackPopV2").output("elem: elem_type").attr("elem_type", kAllTypes).kernel(pop, kHoldingKernel);
  stack_op("StackCloseV2").role(Role::kNoOp);
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
