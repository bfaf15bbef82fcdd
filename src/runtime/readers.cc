#include "runtime/readers.h"

#include "runtime/plan.h"

namespace tensormill {
namespace {

// Sending this much along with each run costs a GPU less than one wait costs the host.
constexpr size_t kLargestResentBytes = 16 << 10;

}  // namespace

Readers Readers::of(const Vertex& consumer, size_t input, const Readers& of_result) {
  using enum Vertex::Kind;
  if (consumer.kind == kMerge) return of_result;
  if (consumer.kind == kLoop) return consumer.loop->body->readers[input];
  if (!consumer.held.empty() && consumer.held[input]) return {.is_open = true};
  if (!consumer.is_compiled()) return {.on_host = true};
  const ArgDef::Use use = consumer.inputs[input].use;
  if (use == ArgDef::Use::kMeasured) return {};
  if (use == ArgDef::Use::kKnown || !consumer.is_compiled_for_gpu()) return {.on_host = true};
  return {.gpu = consumer.device->memory()};
}

Readers& Readers::operator|=(const Readers& other) {
  on_host |= other.on_host;
  is_open |= other.is_open;
  if (gpu == nullptr) gpu = other.gpu;
  return *this;
}

Tensor Readers::settled(const Tensor& tensor) const {
  if (on_host) return are_all_on_host() || tensor.bytes() <= kLargestResentBytes ? tensor.on_host() : tensor;
  return gpu != nullptr ? tensor.in(gpu) : tensor;
}

}  // namespace tensormill
