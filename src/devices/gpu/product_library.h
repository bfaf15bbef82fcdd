// The plans of a GPU's libraries for one program. It asks for each distinct product once.
#pragma once

#include <memory>
#include <utility>
#include <variant>
#include <vector>

#include "compiler/schedule.h"
#include "devices/gpu/driver.h"

namespace tensormill::gpu {

using Products = std::vector<std::unique_ptr<const Product>>;  // By each call's routine.

class ProductLibrary {
 public:
  using Geometry = std::variant<ir::Dot, BiasedDot, ir::Convolution>;

  ProductLibrary(Driver& driver, bool allows_tf32) : driver_(driver), allows_tf32_(allows_tf32) {}

  bool has(const Geometry& geometry, DType dtype);

  // Gives each call its routine, and scratch memory.
  Products serve(ir::Schedule& schedule) &&;

 private:
  int find(const Geometry& geometry, DType dtype);

  Driver& driver_;
  bool allows_tf32_;
  std::vector<std::pair<Geometry, DType>> keys_;
  Products products_;
};

}  // namespace tensormill::gpu
