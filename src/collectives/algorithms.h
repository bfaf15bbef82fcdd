// Gloo's collectives on a mesh. Gloo's own transports would take any caller, so its algorithms run over our channels.
// For one thread at a time. After an error the mesh is out of step, and of no more use.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "base/tensor.h"
#include "collectives/mesh.h"

namespace tensormill::collectives {

inline constexpr DTypeSet kSummableTypes{DType::kFloat32, DType::kFloat64, DType::kInt32, DType::kInt64};

struct Collective {
  enum class Kind : uint8_t {
    kSum,        // Of every worker's tensor. Each gets the same bits.
    kGather,     // Joins them along the first axis, whose extents may differ.
    kBroadcast,  // The root's.
  };

  Kind kind = Kind::kSum;
  std::string name;  // The same in every worker.
  int root = 0;
  Tensor tensor;  // It may be overwritten.
};

class Algorithms {
 public:
  explicit Algorithms(Mesh& mesh);

  // Throws kFailedPrecondition if another worker runs a different one.
  Tensor run(const Collective& collective);

 private:
  class Context;

  Tensor gather(const Tensor& part);

  std::shared_ptr<Context> context_;
};

}  // namespace tensormill::collectives
