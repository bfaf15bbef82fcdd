// Matrix products and convolutions on the CPU, split over the thread pool.
#pragma once

#include <cstddef>
#include <memory>

#include "base/dtype.h"
#include "compiler/contraction.h"

namespace tensormill::cpu {

// A product prepared for one geometry. It is immutable: several threads may run it at once, each with its own scratch.
class Contraction {
 public:
  virtual ~Contraction() = default;

  virtual size_t scratch_bytes() const = 0;

  // Overwrites `result`, which overlaps nothing else, without allocating. `scratch` is aligned to kAlignment and holds
  // garbage; the arrays are aligned to their elements only. The bits depend on nothing but the operands, the machine
  // and thread_count().
  virtual void run(const void* first, const void* second, void* result, void* scratch) const = 0;
};

// Large float32 convolutions with 3x3 or 5x5 filters may use Winograd's method, whose error is up to about 1e-5 of the
// result's largest values, also where the exact result is zero.
//
// For float32 and float64, and geometries with no zero extent. Preparing takes microseconds, even for a new batch size.
std::unique_ptr<const Contraction> prepare(const ir::Dot& dot, DType dtype);
std::unique_ptr<const Contraction> prepare(const ir::Convolution& convolution, DType dtype);

}  // namespace tensormill::cpu
