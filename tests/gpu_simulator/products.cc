#include "gpu_simulator/products.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "compiler/evaluator.h"

namespace tensormill::simulator {
namespace {

constexpr size_t kProductAlignment = 256;

void check_basics(DType dtype, std::initializer_list<int64_t> sizes) {
  if (!kFloatTypes.contains(dtype)) throw internal_error("A GPU's product must be of floats");
  if (std::min(sizes) <= 0) throw internal_error("A GPU's product must have no size of zero");
}

bool overlap(std::span<const std::byte> a, std::span<const std::byte> b) {
  return !a.empty() && !b.empty() && a.data() < b.data() + b.size() && b.data() < a.data() + a.size();
}

Tensor cast(const Tensor& x, DType dtype) { return x.dtype() == dtype ? x : ir::apply(ir::Fn::kCast, dtype, {&x, 1}); }

// The 16-bit dtypes convert only to and from float32.
Tensor convert(const Tensor& x, DType dtype) {
  return cast(kHalfTypes.contains(x.dtype()) || kHalfTypes.contains(dtype) ? cast(x, DType::kFloat32) : x, dtype);
}

}  // namespace

Tensor combine(ir::Fn fn, const Tensor& x, const Tensor& y) {
  const DType wide = kHalfTypes.contains(x.dtype()) ? DType::kFloat32 : x.dtype();
  return cast(ir::apply(fn, wide, std::array{cast(x, wide), cast(y, wide)}), x.dtype());
}

HostProduct::HostProduct(const ir::Dot& dot, DType dtype)
    : dtype_(dtype),
      layouts_{ir::Layout::dense({dot.batch * dot.m * dot.k}), ir::Layout::dense({dot.batch * dot.k * dot.n}),
               ir::Layout::dense({dot.batch * dot.m * dot.n})} {
  check_basics(dtype, {dot.batch, dot.m, dot.n, dot.k});
  contraction_ = cpu::prepare(dot, DType::kFloat64, {.threads = 1});
}

HostProduct::HostProduct(const gpu::BiasedDot& biased, DType dtype) : HostProduct(biased.dot, dtype) {
  if (dtype == DType::kFloat64) throw unimplemented("The simulator has no algorithm for a bias in float64");
  bias_size_ = biased.dot.n;
}

HostProduct::HostProduct(const ir::Convolution& convolution, DType dtype) : dtype_(dtype) {
  check_basics(dtype, {convolution.batch, convolution.in_channels, convolution.out_channels});
  for (const auto& [input, output, taps, stride, dilation, padding] : convolution.windows) {
    check_basics(dtype, {input, output, taps, stride, dilation});
    const int64_t slack = input + 2 * padding - (taps - 1) * dilation - 1;
    if (padding < 0 || slack < 0 || output != slack / stride + 1) {
      throw internal_error("A GPU's convolution must have the same padding at both ends");
    }
  }
  const auto& [height, width] = convolution.windows;
  const auto input = ir::Layout::dense({convolution.batch * height.input * width.input * convolution.in_channels});
  const auto output = ir::Layout::dense({convolution.batch * height.output * width.output * convolution.out_channels});
  const int64_t depth = height.taps * width.taps * (convolution.is_depthwise ? 1 : convolution.in_channels);
  const ir::Layout filter{{depth, convolution.out_channels}, {1, depth}};
  switch (convolution.pass) {
    case ir::Convolution::Pass::kForward: layouts_ = {input, filter, output}; break;
    case ir::Convolution::Pass::kInputGradient: layouts_ = {output, filter, input}; break;
    case ir::Convolution::Pass::kFilterGradient: layouts_ = {input, output, filter}; break;
  }
  contraction_ = cpu::prepare(convolution, DType::kFloat64, {.threads = 1});
}

void HostProduct::run(const Memory& memory, const void* first, const void* second, const void* bias, void* result,
                      void* scratch) const {
  const auto reach = [&](const void* address, size_t bytes, Use use = Use::kRead) {
    return std::span(bytes > 0 ? memory.reach(address, bytes, use, kProductAlignment) : nullptr, bytes);
  };
  const auto bytes_of = [&](int array) { return layouts_[array].size() * size_of(dtype_); };
  const std::array arrays{reach(first, bytes_of(0)), reach(second, bytes_of(1)),
                          reach(result, bytes_of(2), Use::kWrite), reach(scratch, scratch_bytes(), Use::kWrite)};
  const std::span biases = reach(bias, bias_size_ * size_of(dtype_));
  for (const int written : {2, 3}) {
    if (overlap(arrays[written], biases)) throw internal_error("A GPU's product overwrites its bias");
    for (int other = 0; other < written; ++other) {
      if (overlap(arrays[written], arrays[other])) throw internal_error("A GPU's product overwrites its own arrays");
    }
  }

  const auto operand = [&](int array) {
    const int64_t size = layouts_[array].size();
    const Tensor stored = Tensor::borrow(dtype_, {size}, arrays[array].data());
    const ir::Instruction read{.opcode = ir::Opcode::kRead, .dtype = dtype_, .size = size, .detail = layouts_[array]};
    return convert(layouts_[array].rank() == 1 ? stored : ir::evaluate(read, {&stored, 1}), DType::kFloat64);
  };
  const int64_t size = layouts_[2].size();
  const Tensor sums(DType::kFloat64, {size});
  const Tensor own_scratch(DType::kUInt8, {static_cast<int64_t>(contraction_->scratch_bytes())});
  contraction_->run(operand(0).data(), operand(1).data(), sums.data(), own_scratch.data());
  if (bias_size_ > 0) {
    const Tensor row = convert(Tensor::borrow(dtype_, {bias_size_}, biases.data()), DType::kFloat64);
    for (int64_t i = 0; i < size; ++i) sums.data<double>()[i] += row.data<double>()[i % bias_size_];
  }

  const ir::Instruction write{.opcode = ir::Opcode::kWrite, .dtype = dtype_, .size = size, .detail = layouts_[2]};
  const Tensor stored = ir::evaluate(write, std::array{Tensor(dtype_, {size}), convert(sums, dtype_)});
  std::memcpy(arrays[2].data(), stored.data(), arrays[2].size());
  poison(arrays[3]);
}

}  // namespace tensormill::simulator
