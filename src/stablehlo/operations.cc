#include "stablehlo/operations.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace tensormill::stablehlo {
namespace {

using ir::Fn;

// A TPU would otherwise round float32 operands to bfloat16.
constexpr const char* kFullPrecision =
    "precision_config = [#stablehlo<precision HIGHEST>, #stablehlo<precision HIGHEST>]";

bool is_complex(DType dtype) { return kComplexTypes.contains(dtype); }
DType part_type(DType complex) { return complex == DType::kComplex64 ? DType::kFloat32 : DType::kFloat64; }
Array part(const char* which, const Array& z) { return emit(which, {z}, {part_type(z.dtype()), z.dims()}); }

Array compare(const char* direction, const Array& x, const Array& y) {
  return emit("compare", {x, y}, {DType::kBool, x.dims()},
              fmt::format("comparison_direction = #stablehlo<comparison_direction {}>", direction));
}

// StableHLO leaves a float that is out of range to the device.
Array truncate(const Array& x, DType dtype) {
  if (dtype == DType::kUInt64) {
    return select(compare("GT", x, full_like(x, 0)), convert(x, dtype), convert(truncate(x, DType::kInt64), dtype));
  }
  const DType wide = size_of(dtype) < 4 || dtype == DType::kInt32 ? DType::kInt32 : DType::kInt64;
  const double limit = wide == DType::kInt32 ? 0x1p31 : 0x1p63;
  const Array whole = convert(x, wide);
  const Array fits = compare("LT", emit("abs", {x}, x.type()), full_like(x, limit));
  return convert(select(fits, whole, full_like(whole, -limit)), dtype);
}

Array cast(const Array& x, DType dtype) {
  if (dtype == DType::kBool) return compare("NE", x, full_like(x, 0));
  if (is_complex(x.dtype()) && !is_complex(dtype)) return cast(part("real", x), dtype);
  if (is_complex(dtype) && !is_complex(x.dtype())) {
    const Array real = convert(x, part_type(dtype));
    return emit("complex", {real, full_like(real, 0)}, {dtype, x.dims()});
  }
  return kFloatTypes.contains(x.dtype()) && kIntegerTypes.contains(dtype) ? truncate(x, dtype) : convert(x, dtype);
}

Array bitcast(const Array& x, DType dtype) {
  if (x.dtype() == dtype) return x;
  if (x.dtype() == DType::kBool || dtype == DType::kBool) return cast(x, dtype);
  if (is_complex(x.dtype())) {
    const Array column = reshape(x, {x.size(), 1});
    return bitcast(concatenate({part("real", column), part("imag", column)}, 1), dtype);
  }
  const auto count = static_cast<int64_t>(x.size() * size_of(x.dtype()) / size_of(dtype));
  if (is_complex(dtype)) {
    const Array pairs = reshape(bitcast(x, part_type(dtype)), {2 * count});
    const auto every_other = [&](int64_t first) {
      return emit("slice", {pairs}, {pairs.dtype(), {count}},
                  fmt::format("{}, {}, {}", integers("start_indices", {first}), integers("limit_indices", {2 * count}),
                              integers("strides", {2})));
    };
    return emit("complex", {every_other(0), every_other(1)}, {dtype, {count}});
  }
  if (count == x.size()) return emit("bitcast_convert", {x}, {dtype, x.dims()});
  // The narrower elements have one more axis.
  if (count < x.size()) return emit("bitcast_convert", {reshape(x, {count, x.size() / count})}, {dtype, {count}});
  return emit("bitcast_convert", {reshape(x, {x.size()})}, {dtype, {x.size(), count / x.size()}});
}

// The operation that is a function of floats. Those that StableHLO lacks are CHLO's, which its compilers expand.
std::string operation_for(Fn fn) {
  switch (fn) {
    case Fn::kNeg: return "stablehlo.negate";
    case Fn::kRound: return "stablehlo.round_nearest_even";
    case Fn::kExp: return "stablehlo.exponential";
    case Fn::kExpm1: return "stablehlo.exponential_minus_one";
    case Fn::kLog1p: return "stablehlo.log_plus_one";
    case Fn::kSigmoid: return "stablehlo.logistic";
    case Fn::kSin: return "stablehlo.sine";
    case Fn::kCos: return "stablehlo.cosine";
    case Fn::kSub: return "stablehlo.subtract";
    case Fn::kMul: return "stablehlo.multiply";
    case Fn::kDiv: return "stablehlo.divide";
    case Fn::kRem: return "stablehlo.remainder";
    case Fn::kPow: return "stablehlo.power";
    case Fn::kMin: return "stablehlo.minimum";
    case Fn::kMax: return "stablehlo.maximum";
    case Fn::kErf:
    case Fn::kErfc:
    case Fn::kLgamma:
    case Fn::kAsin:
    case Fn::kAcos:
    case Fn::kAtan:
    case Fn::kSinh:
    case Fn::kCosh:
    case Fn::kAsinh:
    case Fn::kAcosh:
    case Fn::kAtanh: return fmt::format("chlo.{}", name_of(fn));
    default: return fmt::format("stablehlo.{}", name_of(fn));
  }
}

Array shift(Fn fn, const Array& x, const Array& count) {
  const char* const right = kUnsignedTypes.contains(x.dtype()) ? "shift_right_logical" : "shift_right_arithmetic";
  const Array most = full_like(count, 8.0 * static_cast<double>(size_of(x.dtype())) - 1);
  const Array clamped = emit("clamp", {full_like(count, 0), count, most}, count.type());
  return emit(fn == Fn::kShiftLeft ? "shift_left" : right, {x, clamped}, x.type());
}

int64_t span_of(const ir::Window& window) { return (window.taps - 1) * window.dilation + 1; }

}  // namespace

std::string joined(const Dims& numbers) { return fmt::format("{}", fmt::join(numbers, ", ")); }

std::string integers(const char* name, const Dims& numbers) {
  return fmt::format("{} = array<i64{}{}>", name, numbers.empty() ? "" : ": ", joined(numbers));
}

Array emit(const std::string& name, std::vector<Array> operands, Type type, std::string attributes,
           const Block* region) {
  Module& module = operands.front().module();
  Operation operation{"stablehlo." + name, std::move(operands), {std::move(type)}, std::move(attributes)};
  if (region != nullptr) operation.regions = {region};
  return module.add(std::move(operation));
}

Array constant(Module& module, const Tensor& tensor) {
  // Versions of MLIR differ in how they pack bits.
  if (tensor.dtype() == DType::kBool && tensor.size() > 1) {
    const Tensor bytes = ir::apply(Fn::kCast, DType::kInt8, {&tensor, 1});
    return cast(constant(module, bytes.reshaped(tensor.dims())), DType::kBool);
  }
  return module.add({.name = "stablehlo.constant", .results = {{tensor.dtype(), tensor.dims()}}, .constant = tensor});
}

Array full_like(const Array& like, double number) {
  return broadcast(constant(like.module(), Tensor::filled(like.dtype(), {}, number)), like.dims(), {});
}

Array reshape(const Array& x, const Dims& dims) {
  if (x.dims() == dims) return x;
  const Operation& maker = *x.operation;
  if (maker.name == "stablehlo.reshape") return reshape(maker.operands.front(), dims);
  if (maker.constant && x.size() <= 1) return constant(x.module(), maker.constant.reshaped(dims));
  return emit("reshape", {x}, {x.dtype(), dims});
}

Array broadcast(const Array& x, const Dims& dims, const Dims& axes) {
  if (x.size() == element_count(dims)) return reshape(x, dims);
  return emit("broadcast_in_dim", {x}, {x.dtype(), dims}, integers("broadcast_dimensions", axes));
}

Array transpose(const Array& x, const Dims& permutation) {
  if (std::ranges::is_sorted(permutation)) return x;
  Dims dims;
  for (const int64_t axis : permutation) dims.push_back(x.dims()[axis]);
  return emit("transpose", {x}, {x.dtype(), dims}, integers("permutation", permutation));
}

Array reverse(const Array& x, const Dims& axes) {
  return axes.empty() ? x : emit("reverse", {x}, x.type(), integers("dimensions", axes));
}

Array convert(const Array& x, DType dtype) { return x.dtype() == dtype ? x : emit("convert", {x}, {dtype, x.dims()}); }

Array concatenate(const std::vector<Array>& parts, int axis) {
  Type type = parts.front().type();
  type.dims[axis] = 0;
  for (const Array& part : parts) type.dims[axis] += part.dims()[axis];
  return emit("concatenate", parts, type, fmt::format("dimension = {} : i64", axis));
}

Array map(Fn fn, DType dtype, const std::vector<Array>& operands) {
  const Array& x = operands.front();
  const Array& y = operands.back();
  switch (fn) {
    case Fn::kCopy: return y;
    case Fn::kCast: return cast(x, dtype);
    case Fn::kBitcast: return bitcast(x, dtype);
    case Fn::kEqual: return compare("EQ", x, y);
    case Fn::kNotEqual: return compare("NE", x, y);
    case Fn::kLess: return compare("LT", x, y);
    case Fn::kLessEqual: return compare("LE", x, y);
    case Fn::kShiftLeft:
    case Fn::kShiftRight: return shift(fn, x, y);
    default: break;
  }
  if (fn == Fn::kAbs && kUnsignedTypes.contains(dtype)) return x;
  const Array result = x.module().add({operation_for(fn), operands, {{dtype, x.dims()}}});
  if (!kIntegerTypes.contains(dtype) || (fn != Fn::kDiv && fn != Fn::kRem && fn != Fn::kPow)) return result;
  const Array zero = full_like(y, 0);
  return select(compare(fn == Fn::kPow ? "LT" : "EQ", y, zero), zero, result);
}

const Block* combiner(Module& module, Fn fn, DType dtype) {
  Block& block = module.add_block(module.function());
  const Array old = module.add_argument(block, {dtype, {}});
  block.results = {map(fn, old, module.add_argument(block, {dtype, {}}))};
  return &block;
}

Array dot(const Array& a, const Array& b, const ir::Dot& geometry) {
  const int64_t batch = geometry.batch;
  const int first = batch > 1 ? 1 : 0;
  const auto matrices = [&](int64_t rows, int64_t columns, bool is_transposed) {
    Dims dims = is_transposed ? Dims{columns, rows} : Dims{rows, columns};
    if (batch > 1) dims.insert(dims.begin(), batch);
    return dims;
  };
  return emit(
      "dot_general",
      {reshape(a, matrices(geometry.m, geometry.k, geometry.transpose_a)),
       reshape(b, matrices(geometry.k, geometry.n, geometry.transpose_b))},
      {a.dtype(), matrices(geometry.m, geometry.n, false)},
      fmt::format("dot_dimension_numbers = #stablehlo.dot<{}lhs_contracting_dimensions = [{}], "
                  "rhs_contracting_dimensions = [{}]>, {}",
                  batch > 1 ? "lhs_batching_dimensions = [0], rhs_batching_dimensions = [0], " : "",
                  first + (geometry.transpose_a ? 0 : 1), first + (geometry.transpose_b ? 1 : 0), kFullPrecision));
}

Array convolve(const Array& first, const Array& second, const ir::Convolution& geometry) {
  using Pass = ir::Convolution::Pass;
  const auto& [height, width] = geometry.windows;
  const int64_t groups = geometry.is_depthwise ? geometry.in_channels : 1;
  const Dims input{geometry.batch, height.input, width.input, geometry.in_channels};
  const Dims filter{height.taps, width.taps, geometry.in_channels / groups, geometry.out_channels};
  const Dims output{geometry.batch, height.output, width.output, geometry.out_channels};

  Dims padding;
  for (const ir::Window& window : geometry.windows) {
    const int64_t after = (window.output - 1) * window.stride + span_of(window) - window.input - window.padding;
    for (int64_t side : {window.padding, after}) {
      padding.push_back(geometry.pass == Pass::kInputGradient ? span_of(window) - 1 - side : side);
    }
    if (geometry.pass == Pass::kForward && after < 0 && -after < window.stride) padding.back() = 0;
  }
  const Dims strides{height.stride, width.stride};
  const Dims dilations{height.dilation, width.dilation};
  const auto convolution = [&](const Array& x, const Array& y, const Dims& dims, const char* axes, const Dims& steps,
                               const Dims& x_dilations, const Dims& y_dilations) {
    const bool groups_batch = geometry.pass == Pass::kFilterGradient;
    return emit("convolution", {x, y}, {x.dtype(), dims},
                fmt::format("dimension_numbers = #stablehlo.conv<{}>, {}, padding = dense<[[{}, {}], [{}, {}]]> : "
                            "tensor<2x2xi64>, {}, {}, feature_group_count = {} : i64, batch_group_count = {} : i64, {}",
                            axes, integers("window_strides", steps), padding[0], padding[1], padding[2], padding[3],
                            integers("lhs_dilation", x_dilations), integers("rhs_dilation", y_dilations),
                            groups_batch ? 1 : groups, groups_batch ? groups : 1, kFullPrecision));
  };
  constexpr const char* kForward = "[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]";
  if (geometry.pass == Pass::kForward) {
    return convolution(reshape(first, input), reshape(second, filter), output, kForward, strides, {1, 1}, dilations);
  }
  if (geometry.pass == Pass::kInputGradient) {
    return convolution(reshape(first, output), reverse(reshape(second, filter), {0, 1}), input,
                       geometry.is_depthwise ? kForward : "[b, 0, 1, f]x[0, 1, o, i]->[b, 0, 1, f]", {1, 1}, strides,
                       dilations);
  }
  return convolution(reshape(first, input), reshape(second, output), filter, "[f, 0, 1, b]x[i, 0, 1, o]->[0, 1, b, f]",
                     dilations, {1, 1}, strides);
}

}  // namespace tensormill::stablehlo
