// Pooling over cells of random sizes, from Graham's "Fractional max-pooling". The cells change from run to run, which
// makes these kernels. They compute in float64.
#include <absl/functional/function_ref.h>

#include <algorithm>
#include <cmath>

#include "ops/nn/windows.h"
#include "ops/random/philox.h"

namespace tensormill::ops {
namespace {

using Cell = std::span<const int64_t>;  // Places in the flat images.

// Calls visit(place in the result, cell), given the boundaries of the rows and of the columns.
void for_each_cell(const KernelContext& op, const Dims& images, const Dims& rows, const Dims& columns,
                   absl::FunctionRef<void(int64_t, Cell)> visit) {
  for (const auto& [bounds, extent] : {std::pair{&rows, images[1]}, std::pair{&columns, images[2]}}) {
    if (bounds->front() < 0 || bounds->back() > extent ||
        std::ranges::adjacent_find(*bounds, std::greater_equal()) != bounds->end()) {
      throw invalid_argument("A pooling sequence must increase within [0, {}], but is {}", extent, to_string(*bounds));
    }
  }
  const int64_t overlap = op.attr<bool>("overlapping") ? 1 : 0;
  const Dims pooled{images[0], std::ssize(rows) - 1, std::ssize(columns) - 1, images[3]};
  const Dims strides = row_major_strides(pooled);
  std::vector<int64_t> cell;
  for (int64_t place = 0, count = element_count(pooled); place < count; ++place) {
    const int64_t image = place / strides[0];
    const int64_t row = place / strides[1] % pooled[1];
    const int64_t column = place / strides[2] % pooled[2];
    cell.clear();
    for (int64_t y = rows[row]; y < std::min(rows[row + 1] + overlap, images[1]); ++y) {
      for (int64_t x = columns[column]; x < std::min(columns[column + 1] + overlap, images[2]); ++x) {
        cell.push_back(((image * images[1] + y) * images[2] + x) * images[3] + place % images[3]);
      }
    }
    visit(place, cell);
  }
}

int64_t winner(const Tensor& images, Cell cell) {
  return std::ranges::max(cell, {}, [&](int64_t place) { return images.number(place); });
}

Tensor narrowed(const KernelContext& op, const Tensor& wide) {
  return ir::apply(Fn::kCast, op.attr<DType>("T"), {&wide, 1}).reshaped(wide.dims());
}

// Cuts `extent` into cells whose sizes differ by at most one: evenly mixed from a random phase, or in any order.
Dims cut(int64_t extent, int64_t cells, bool is_even, WordStream& words) {
  const int64_t phase = static_cast<int64_t>(words.next()) % cells;
  Dims sizes;
  for (int64_t i = 0; i < cells; ++i)
    sizes.push_back(((i + 1) * extent + phase) / cells - (i * extent + phase) / cells);
  for (int64_t i = 1; i < cells && !is_even; ++i) std::swap(sizes[i], sizes[words.next() % (i + 1)]);
  Dims bounds{0};
  for (const int64_t size : sizes) bounds.push_back(bounds.back() + size);
  return bounds;
}

std::vector<Tensor> pool(KernelContext& op, bool is_max) {
  const Tensor& images = op.input(0);
  const Dims& dims = op.output_shape(0).dims();
  const RandomState<uint64_t> fixed{static_cast<uint64_t>(op.attr<int64_t>("seed")),
                                    static_cast<uint64_t>(op.attr<int64_t>("seed2")), 0};
  const bool repeats = op.attr<bool>("deterministic") || fixed.seed != 0 || fixed.seed2 != 0;
  WordStream words(repeats ? fixed : op.reserve_random(dims[1] + dims[2]));
  const Dims rows = cut(images.dims()[1], dims[1], op.attr<bool>("pseudo_random"), words);
  const Dims columns = cut(images.dims()[2], dims[2], op.attr<bool>("pseudo_random"), words);

  const Tensor result(is_max ? images.dtype() : DType::kFloat64, dims);
  for_each_cell(op, images.dims(), rows, columns, [&](int64_t place, Cell cell) {
    if (is_max) return copy_elements(images, winner(images, cell), result, place, 1);
    double total = 0;
    for (const int64_t pixel : cell) total += images.number(pixel);
    result.data<double>()[place] = total / static_cast<double>(cell.size());
  });
  return {is_max ? result : narrowed(op, result), Tensor::of_integers(DType::kInt64, rows),
          Tensor::of_integers(DType::kInt64, columns)};
}

// A gradient op's last inputs are the gradient and the two boundaries.
Tensor unpool(KernelContext& op, bool is_max) {
  const std::span<const Tensor> inputs = op.inputs().last(3);
  const Tensor result = Tensor::filled(DType::kFloat64, op.output_shape(0).dims(), 0);
  for_each_cell(op, result.dims(), inputs[1].integers(), inputs[2].integers(), [&](int64_t place, Cell cell) {
    const int64_t best = is_max ? winner(op.input(0), cell) : 0;
    if (is_max) cell = {&best, 1};
    const double share = inputs[0].number(place) / static_cast<double>(cell.size());
    for (const int64_t pixel : cell) result.data<double>()[pixel] += share;
  });
  return narrowed(op, result);
}

int64_t boundary_count(int64_t cells) { return cells == kUnknown ? kUnknown : cells + 1; }

std::vector<Shape> pooled_shapes(const Inference& op) {
  const auto& ratios = op.attr<std::vector<float>>("pooling_ratio");
  if (ratios.size() != 4 || ratios[0] != 1 || ratios[3] != 1 || !(ratios[1] >= 1 && ratios[2] >= 1)) {
    throw invalid_argument("pooling_ratio must be [1, rows, columns, 1], with no ratio below 1");
  }
  Dims dims = op.input(0).with_rank(4).dims();
  for (const int axis : {1, 2}) {
    if (dims[axis] == kUnknown) continue;
    dims[axis] = std::min(dims[axis], static_cast<int64_t>(static_cast<float>(dims[axis]) / ratios[axis]));
    if (dims[axis] == 0) throw invalid_argument("The pooling ratio {} exceeds the size of the input", ratios[axis]);
  }
  return {dims, Shape{boundary_count(dims[1])}, Shape{boundary_count(dims[2])}};
}

Shape unpooled_shape(const Inference& op, const Shape& given) {
  Shape images = given.with_rank(4);
  const std::span<const Shape> inputs = op.inputs().last(3);
  const Shape pooled = merge(inputs[0], {images[0], kUnknown, kUnknown, images[3]});
  for (const int axis : {1, 2}) merge(inputs[axis], {boundary_count(pooled[axis])});
  return images;
}

void define_ops(OpRegistry& registry) {
  const DTypeSet types = kIndexTypes | DTypeSet{DType::kFloat32, DType::kFloat64};
  for (const bool is_max : {true, false}) {
    const std::string name = is_max ? "FractionalMaxPool" : "FractionalAvgPool";
    registry.op(name)
        .input("value: T")
        .output("output: T")
        .output("row_pooling_sequence: int64")
        .output("col_pooling_sequence: int64")
        .attr("T", types)
        .attr("pooling_ratio: list(float)")
        .attr("pseudo_random: bool", false)
        .attr("overlapping: bool", false)
        .attr("deterministic: bool", false)
        .attr("seed: int", int64_t{0})
        .attr("seed2: int", int64_t{0})
        .stateful()
        .shape(pooled_shapes)
        .kernel([is_max](KernelContext& op) { return pool(op, is_max); })
        .gradient([is_max, name](Backprop& op) {
          auto inputs =
              is_max ? std::vector{op.input(0), op.output()} : std::vector{shape_of(op.input(0), DType::kInt64)};
          inputs.insert(inputs.end(), {op.grad(), op.output(1), op.output(2)});
          return apply_alike(op, name + "Grad", std::move(inputs));
        });

    OpDef& backward = registry.op(name + "Grad");
    if (is_max) {
      backward.input("orig_input: T").input("orig_output: T");
    } else {
      backward.known_input("orig_input_tensor_shape: int64");
    }
    backward.input("out_backprop: T")
        .input("row_pooling_sequence: int64")
        .input("col_pooling_sequence: int64")
        .output("output: T")
        .attr("T", types)
        .attr("overlapping: bool", false)
        .shape([is_max](const Inference& op) { return unpooled_shape(op, is_max ? op.input(0) : op.shape_value(0)); })
        .kernel([is_max](KernelContext& op) { return unpool(op, is_max); });
  }
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
