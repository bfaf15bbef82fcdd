// How much host memory the process's tensors and arenas hold.
#include "base/counters.h"
#include "base/memory.h"
#include "ops/family.h"

namespace tensormill::ops {
namespace {

void define_ops(OpRegistry& registry) {
  const auto gauge = [&](const std::string& name, int64_t (*read)()) {
    registry.op(name)
        .output("out: int64")
        .shape(scalar_shape)
        .kernel([read](KernelContext& /*op*/) { return Tensor::scalar(read()); })
        .stateful()
        .no_gradient();
  };
  gauge("BytesInUse", [] { return counters().bytes_in_use.load(); });
  gauge("MaxBytesInUse", [] { return counters().peak_bytes.load(); });
  gauge("BytesLimit", [] { return static_cast<int64_t>(memory_limit()); });
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
