// Accumulators, which average the gradients of one global step and drop stale ones.
#include <map>

#include "ops/family.h"
#include "ops/queue/meeting_point.h"
#include "ops/queue/shared_objects.h"

namespace tensormill::ops {
namespace {

// A dense gradient is a sparse one of a single row.
struct Accumulator final : MeetingPoint {
  struct Row {
    std::vector<double> sum;
    int64_t count = 0;
  };

  void add(int64_t step, const Dims& indices, const Tensor& values, const Dims& dims) {
    if (values.dtype() != dtype)
      throw invalid_argument("The accumulator holds {}, not {}", to_string(dtype), to_string(values.dtype()));
    if (step < global_step) return;  // It is stale.
    if (count > 0 && dims != row_dims)
      throw invalid_argument("Shape mismatch: expected {}, got {}", to_string(row_dims), to_string(dims));
    row_dims = dims;
    const int64_t width = element_count(dims);
    const auto add_rows = [&](const auto* from) {
      for (const int64_t index : indices) {
        Row& row = rows[index];
        row.sum.resize(width);
        for (double& sum : row.sum) sum += *from++;
        ++row.count;
      }
    };
    dtype == DType::kFloat32 ? add_rows(values.data<float>()) : add_rows(values.data<double>());
    ++count;
  }

  // The indices, values and dense shape.
  std::vector<Tensor> take() {
    Dims indices;
    Dims dims = row_dims;
    dims.insert(dims.begin(), std::ssize(rows));
    const Tensor values(dtype, dims);
    const auto write_rows = [&]<typename T>(T* to) {
      for (const auto& [index, row] : rows) {
        indices.push_back(index);
        for (const double sum : row.sum) *to++ = static_cast<T>(is_mean ? sum / static_cast<double>(row.count) : sum);
      }
    };
    dtype == DType::kFloat32 ? write_rows(values.data<float>()) : write_rows(values.data<double>());
    dims.front() = shape.rank() > 0 ? shape[0] : kUnknown;
    rows.clear();
    count = 0;
    ++global_step;
    return {Tensor::of_integers(DType::kInt64, indices), values, Tensor::of_integers(DType::kInt64, dims)};
  }

  DType dtype = DType::kInvalid;
  Shape shape;
  bool is_mean = true;
  int64_t global_step = 0;
  int32_t count = 0;
  Dims row_dims;
  std::map<int64_t, Row> rows;
};

Accumulator& accumulator_input(const KernelContext& op) {
  return *object_in<Accumulator>(op.input(0), "an accumulator");
}

Tensor open_accumulator(KernelContext& op) {
  return handle_tensor(op.resource(object_key(op, op.node().type()), [&] {
    auto accumulator = std::make_shared<Accumulator>();
    accumulator->dtype = op.attr<DType>("dtype");
    accumulator->shape = op.attr<Shape>("shape");
    accumulator->is_mean = op.attr<std::string>("reduction_type") == "MEAN";
    return accumulator;
  }));
}

Results<Tensor> apply_gradient(KernelContext& op, bool is_sparse) {
  Accumulator& accumulator = accumulator_input(op);
  const Tensor& values = op.input(is_sparse ? 3 : 2);
  const Dims indices = is_sparse ? op.input(2).integers() : Dims{0};
  Dims dims = values.dims();
  if (is_sparse) dims.front() = kUnknown;
  if (!accumulator.shape.admits(dims))
    throw invalid_argument("Shape mismatch: expected {}, got {}", to_string(accumulator.shape),
                           to_string(values.dims()));
  if (is_sparse) {
    Shape whole = merge(accumulator.shape, Shape(dims));
    if (op.attr<bool>("has_known_shape")) whole = merge(whole, Shape(op.input(4).integers()));
    dims.erase(dims.begin());
    const int64_t limit = whole[0];
    for (const int64_t index : indices) {
      if (index < 0 || (limit != kUnknown && index >= limit))
        throw invalid_argument("Index {} is outside the gradient's shape {}", index, to_string(whole));
    }
  }
  accumulator.change([&] { accumulator.add(op.input(1).integers().front(), indices, values, dims); });
  return {};
}

void take_gradient(KernelContext& op, Completion complete, bool is_sparse) {
  Accumulator& accumulator = accumulator_input(op);
  const int64_t required = op.input(1).integers().front();
  if (required < 1) throw invalid_argument("Argument num_required must be positive, but was {}", required);
  accumulator.wait(op, std::move(complete), [=, &accumulator]() -> Outcome {
    if (accumulator.count < required) return {};
    const std::vector<Tensor> parts = accumulator.take();
    return is_sparse ? Results<Tensor>(parts) : parts[1].reshaped(accumulator.row_dims);
  });
}

void define_ops(OpRegistry& registry) {
  constexpr DTypeSet kTypes{DType::kFloat32, DType::kFloat64};
  // TensorFlow's sparse ops take the older kind of handle, a reference to a string. A GraphDef does not say which.
  for (const char* name : {"ResourceConditionalAccumulator", "SparseConditionalAccumulator"}) {
    shared_object_op(registry, name)
        .output("handle: resource")
        .attr("dtype", kTypes)
        .attr("shape: shape")
        .attr("reduction_type: {MEAN, SUM}", "MEAN")
        .shape(scalar_shape)
        .kernel(open_accumulator);
  }
  // The second input is a scalar.
  const auto define = [&](const std::string& name, std::string_view number, std::vector<Shape> outputs = {}) -> OpDef& {
    return registry.op(name)
        .input("handle: resource")
        .input(number)
        .stateful()
        .no_gradient()
        .shape([outputs = std::move(outputs)](const Inference& op) {
          op.input(1).with_rank(0);
          if (op.input_count() > 3) merge(op.input(2).with_rank(1)[0], op.input(3).with_rank_at_least(1)[0]);
          return outputs;
        });
  };
  define("ResourceAccumulatorApplyGradient", "local_step: int64")
      .input("gradient: dtype")
      .attr("dtype", kTypes)
      .kernel([](KernelContext& op) { return apply_gradient(op, false); });
  define("SparseAccumulatorApplyGradient", "local_step: int64")
      .input("gradient_indices: int64")
      .input("gradient_values: dtype")
      .input("gradient_shape: int64")
      .attr("dtype", kTypes)
      .attr("has_known_shape: bool")
      .kernel([](KernelContext& op) { return apply_gradient(op, true); });
  define("ResourceAccumulatorTakeGradient", "num_required: int32", {Shape()})
      .output("average: dtype")
      .attr("dtype", kTypes)
      .blocking_kernel([](KernelContext& op, Completion complete) { take_gradient(op, std::move(complete), false); });
  define("SparseAccumulatorTakeGradient", "num_required: int32", {Shape::of_rank(1), Shape(), Shape::of_rank(1)})
      .output("indices: int64")
      .output("values: dtype")
      .output("shape: int64")
      .attr("dtype", kTypes)
      .blocking_kernel([](KernelContext& op, Completion complete) { take_gradient(op, std::move(complete), true); });
  define("ResourceAccumulatorSetGlobalStep", "new_global_step: int64").kernel([](KernelContext& op) {
    Accumulator& accumulator = accumulator_input(op);
    accumulator.change([&] { accumulator.global_step = op.input(1).integers().front(); });
    return Results<Tensor>();
  });
  registry.op("ResourceAccumulatorNumAccumulated")
      .input("handle: resource")
      .output("num_accumulated: int32")
      .shape(scalar_shape)
      .kernel([](KernelContext& op) {
        Accumulator& accumulator = accumulator_input(op);
        int32_t count = 0;
        accumulator.change([&] { count = accumulator.count; });
        return Tensor::scalar(count);
      })
      .stateful()
      .no_gradient();
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
