// Ops that go wrong in each way that a user's can. $DEFINITION picks a faulty definition to add to the good ones.
#include <tensormill/op_library.h>

#include <cstdlib>
#include <stdexcept>
#include <string>

#include "../../cpp/memory_store.h"

namespace {

using namespace tensormill;

Results<Tensor> misbehave(KernelContext& op) {
  const auto& fault = op.attr<std::string>("fault");
  if (fault == "error") throw out_of_range("Past the end");
  if (fault == "exception") throw std::runtime_error("Something broke");
  if (fault == "number") throw 7;
  if (fault == "shape") return Tensor::filled(DType::kFloat32, {1}, 0);
  if (fault == "dtype") return Tensor::filled(DType::kInt32, op.input(0).dims(), 0);
  if (fault == "empty") return Tensor();
  if (fault == "count") return {};
  return op.input(0);
}

Shape misbehaving_shape(const Inference& op) {
  if (op.attr<std::string>("fault") == "rule") throw std::runtime_error("No such shape");
  return op.input(0);
}

Tensor answer(KernelContext& op) { return Tensor::filled(op.input(0).dtype(), op.input(0).dims(), 42); }

void define_faulty(OpRegistry& registry, const std::string& definition) {
  if (definition == "duplicate") registry.op("MatMul");
  if (definition == "twice") registry.op("Misbehave");
  if (definition == "name") registry.op("no spaces");
  if (definition == "no type") registry.op("Faulty").input("x");
  if (definition == "no space") registry.op("Faulty").input("x:float");
  if (definition == "type") registry.op("Faulty").input("x: T");
  if (definition == "clash") registry.op("Faulty").input("x: float").attr("x: int");
  if (definition == "length") registry.op("Faulty").input("x: N * float");
  if (definition == "kind") registry.op("Faulty").attr("n: integer");
  if (definition == "default") registry.op("Faulty").attr("n: int", "one");
  if (definition == "role") registry.op("Faulty").role(Role::kMerge);
  if (definition == "variable") registry.op("Faulty").input("x: Ref(float)").kernel(answer);
  if (definition == "unknown op") registry.kernel("Absent", answer);
  if (definition == "second kernel") registry.kernel("StringJoin", answer);
  if (definition == "alias kernel") registry.kernel("Identity", answer);
  if (definition == "throw") throw std::runtime_error("Cannot define");
}

void define_ops(OpRegistry& registry) {
  MemoryStore::fresh();
  registry.op("Misbehave")
      .input("x: float")
      .output("y: float")
      .attr("fault: string", "")
      .shape(misbehaving_shape)
      .kernel(misbehave);
  registry.op("LowerBadly").input("x: float").output("y: float").shape(ops::same_as_input).lower([](Lowering& op) {
    return sum(op.input(0), {0});
  });
  registry.op("DoubleInPlace2D")
      .input("ref: Ref(float)")
      .output("output_ref: Ref(float)")
      .shape(ops::same_as_input)
      .role(Role::kUpdate)
      .lower([](Lowering& op) { return op.input(0) * 2; });

  const char* definition = std::getenv("DEFINITION");
  define_faulty(registry, definition == nullptr ? "" : definition);
}

void define_kernel(OpRegistry& registry) { registry.kernel("Softsign", answer); }

// Each copy of this library is loaded with its own $FAMILY.
const std::string kChosen = std::getenv("FAMILY") == nullptr ? "" : std::getenv("FAMILY");
const OpFamily kFamily(kChosen == "kernel" ? define_kernel : define_ops, kChosen == "old" ? "0.0.1" : kVersion);

}  // namespace
