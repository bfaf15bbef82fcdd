// A simulated GPU's products. They are the CPU's in float64, which never use Winograd's method, behind the filter
// layout and the restrictions of gpu::Driver.
#pragma once

#include <array>
#include <memory>

#include "base/dtype.h"
#include "base/tensor.h"
#include "compiler/contraction.h"
#include "compiler/layout.h"
#include "compiler/scalar_function.h"
#include "devices/cpu/contractions.h"
#include "devices/gpu/driver.h"
#include "gpu_simulator/memory.h"

namespace tensormill::simulator {

// fn(x, y), rounded to the dtype of both.
Tensor combine(ir::Fn fn, const Tensor& x, const Tensor& y);

class HostProduct {
 public:
  // These throw on what a driver need not take.
  HostProduct(const ir::Dot& dot, DType dtype);
  HostProduct(const gpu::BiasedDot& biased, DType dtype);  // It refuses float64, as a library may refuse any.
  HostProduct(const ir::Convolution& convolution, DType dtype);

  // Products of some sizes ask for none, as the libraries' do.
  size_t scratch_bytes() const { return layouts_[2].size() % 3 * 1000; }

  // Throws if an array is misaligned or out of bounds, or if one that it writes overlaps another.
  void run(const Memory& memory, const void* first, const void* second, const void* bias, void* result,
           void* scratch) const;

 private:
  DType dtype_;
  int64_t bias_size_ = 0;
  std::array<ir::Layout, 3> layouts_;  // Where the CPU's first, second and result elements lie in the GPU's arrays.
  std::unique_ptr<const cpu::Contraction> contraction_;
};

}  // namespace tensormill::simulator
