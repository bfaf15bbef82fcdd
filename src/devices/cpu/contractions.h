// Matrix products and convolutions on the CPU, split over the thread pool.
#pragma once

#include <array>
#include <cstddef>
#include <memory>

#include "base/dtype.h"
#include "base/shape.h"
#include "base/thread_pool.h"
#include "compiler/contraction.h"

namespace tensormill::cpu {

// How a product will be run.
struct Usage {
  int64_t threads = thread_count();

  // Whether one second operand serves many runs, so that it pays to put it in the algorithm's own form beforehand. The
  // weights of a batched product, and the second operand of a filter's gradient, are always taken as they are.
  bool reuses_weights = false;

  // For each operand, whether the threads write it between runs, so that each has only its share in its cache.
  std::array<bool, 2> is_fresh = {};

  int64_t slices = 1;  // It is one of this many slices of a larger product.

  // It is a depthwise forward pass that gives only some rows of one image. In place of scratch memory, run() takes the
  // number of the first, as an int64.
  bool starts_at_given_row = false;

  bool has_bfloat16_weights = false;  // The second operand is float32, but each element is a bfloat16 number.
};

// The algorithm's own form of the second operand. Products of equal `form` can share it, whatever their batch sizes.
struct Arrangement {
  size_t bytes = 0;  // Zero if the operand is taken as it is.
  Dims form;
};

// A product prepared for one geometry. It is immutable: several threads may run it at once, each with its own scratch.
class Contraction {
 public:
  virtual ~Contraction() = default;

  virtual size_t scratch_bytes() const = 0;

  // If there is an arrangement, run() takes what arrange() wrote in place of the second operand.
  virtual const Arrangement& arrangement() const = 0;
  virtual void arrange(const void* second, void* arranged) const = 0;

  // Overwrites `result`, which overlaps nothing else, without allocating. `scratch` holds garbage. It and an
  // arrangement are aligned to kAlignment, and the other arrays to their elements only. The bits depend on nothing but
  // the operands, the machine and the usage.
  virtual void run(const void* first, const void* second, void* result, void* scratch) const = 0;
};

// Large float32 convolutions with 3x3 or 5x5 filters may use Winograd's method, whose error is up to about 1e-5 of the
// result's largest values, also where the exact result is zero.
//
// For float32 and float64, and geometries with no zero extent. Preparing takes microseconds, even for a new batch size.
std::unique_ptr<const Contraction> prepare(const ir::Dot& dot, DType dtype, const Usage& usage = {});
std::unique_ptr<const Contraction> prepare(const ir::Convolution& convolution, DType dtype, const Usage& usage = {});

struct Weights {
  DType dtype;  // Float32 or bfloat16.
  int64_t size;
};

// A float32 product that always has an arrangement, in making which it rounds its weights to bfloat16.
std::unique_ptr<const Contraction> with_rounding(std::unique_ptr<const Contraction> contraction,
                                                 const Weights& weights);

}  // namespace tensormill::cpu
