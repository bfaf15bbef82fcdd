// Optionals, in which TensorFlow 2 passes a branch's intermediates to its gradient, and the sums of variants.
#include <array>

#include "base/dtype_dispatch.h"
#include "graph/holding_kernels.h"
#include "ops/control_flow/tensor_list.h"
#include "ops/control_flow/variant_sums.h"
#include "ops/family.h"
#include "ops/queue/shared_objects.h"
#include "runtime/device_formula.h"

namespace tensormill::ops {
namespace {

// Some tensors, or none at all. It never changes.
struct Optional final : Object {
  using Components = std::optional<std::vector<Tensor>>;

  explicit Optional(Components components) : components(std::move(components)) {}

  const Components components;
};

Tensor optional_of(Optional::Components components) {
  return handle_tensor(std::make_shared<Optional>(std::move(components)), DType::kVariant);
}

const Optional::Components& components_in(const Tensor& variant) {
  return object_in<Optional>(variant, "an optional")->components;
}

const Object* object_of(const Tensor& variant) {
  if (variant.size() != 1) throw invalid_argument("Expected one variant, not {}", to_string(variant.dims()));
  return variant.data<Handle>()->get();
}

bool is_optional(const Tensor& variant) { return dynamic_cast<const Optional*>(object_of(variant)) != nullptr; }

// An empty optional, or an element that a list of variants never had. As a gradient, it is zero.
bool is_nothing(const Tensor& variant) {
  return object_of(variant) == nullptr || (is_optional(variant) && !components_in(variant));
}

Tensor add_variants(KernelContext& op, const Tensor& a, const Tensor& b) {
  if (is_nothing(a) || is_nothing(b)) return is_nothing(a) ? b.owned() : a.owned();
  if (!is_optional(a)) return TensorList::in(a).plus(op, TensorList::in(b)).handle();
  std::vector<Tensor> sums = components_in(a).value_or(std::vector<Tensor>());
  const std::vector<Tensor> terms = components_in(b).value_or(std::vector<Tensor>());
  if (sums.size() != terms.size()) {
    throw invalid_argument("Cannot add optionals of {} and {} tensors", sums.size(), terms.size());
  }
  for (size_t i = 0; i < sums.size(); ++i) sums[i] = added(op, sums[i], terms[i]);
  return optional_of(std::move(sums));
}

Results<Tensor> get_value(KernelContext& op) {
  const Optional::Components& components = components_in(op.input(0));
  if (!components) throw invalid_argument("The given optional does not have a value");
  if (std::ssize(*components) != op.node().output_count()) {
    throw invalid_argument("The optional has {} tensors, not {}", components->size(), op.node().output_count());
  }
  for (int i = 0; i < op.node().output_count(); ++i) merge(op.output_shape(i), (*components)[i].dims());
  return *components;
}

Shape scalar_from_scalar(const Inference& op) { return op.input(0).with_rank(0); }

void define_optionals(OpRegistry& registry) {
  registry.op("OptionalNone")
      .output("optional: variant")
      .shape(scalar_shape)
      .kernel([](KernelContext& /*op*/) { return optional_of(std::nullopt); })
      .no_gradient();

  registry.op("OptionalFromValue")
      .input("components: Toutput_types")
      .output("optional: variant")
      .attr("Toutput_types: list(type)")
      .shape(scalar_shape)
      .kernel(
          [](KernelContext& op) {
            std::vector<Tensor> components;
            for (const Tensor& input : op.inputs()) components.push_back(input.owned());
            return optional_of(std::move(components));
          },
          kHoldingKernel)
      .gradient([](Backprop& op) {
        std::vector<Shape> shapes;
        for (const Output& input : op.node().inputs()) shapes.push_back(input.shape());
        return apply_all("OptionalGetValue", {op.grad()},
                         {{"output_types", op.node().attr("Toutput_types")}, {"output_shapes", std::move(shapes)}});
      });

  registry.op("OptionalHasValue")
      .input("optional: variant")
      .output("has_value: bool")
      .shape(scalar_from_scalar)
      .kernel([](KernelContext& op) { return Tensor::scalar(components_in(op.input(0)).has_value()); })
      .no_gradient();

  registry.op("OptionalGetValue")
      .input("optional: variant")
      .output("components: output_types")
      .attr("output_types: list(type)")
      .attr("output_shapes: list(shape)")
      .shape([](const Inference& op) {
        scalar_from_scalar(op);
        const auto& shapes = op.attr<std::vector<Shape>>("output_shapes");
        if (std::ssize(shapes) != op.node().output_count()) throw invalid_argument("Each output type needs a shape");
        return shapes;
      })
      .kernel(get_value, kHoldingKernel)
      .gradient([](Backprop& op) {
        std::vector<Output> gradients(op.node().output_count());
        for (int i = 0; i < std::ssize(gradients); ++i) gradients[i] = op.grad(i);
        return tensormill::apply("OptionalFromValue", std::move(gradients));
      });
}

// What TensorFlow's ZerosLike and AddN do to variants. Ours are lowered, so they take only numbers.
void define_arithmetic(OpRegistry& registry) {
  registry.op("_TensorListZerosLike")
      .input("x: variant")
      .output("y: variant")
      .shape(same_as_input)
      .kernel([](KernelContext& op) { return zeroed(op.input(0)); })
      .no_gradient();

  registry.op("_TensorListAddN")
      .input("inputs: N * variant")
      .output("sum: variant")
      .attr("N: int")
      .shape([](const Inference& op) {
        if (op.inputs().empty()) throw invalid_argument("There must be a list to add");
        return scalar_from_scalar(op);
      })
      .kernel([](KernelContext& op) {
        Tensor total = op.input(0);
        for (const Tensor& term : op.inputs().subspan(1)) total = added(op, total, term);
        return total;
      })
      .gradient([](Backprop& op) { return std::vector(op.input_count(), op.grad()); });
}

void define_ops(OpRegistry& registry) {
  define_optionals(registry);
  define_arithmetic(registry);
}

const OpFamily kFamily(define_ops);

}  // namespace

Tensor zeroed(const Tensor& x) {
  if (kPlainTypes.contains(x.dtype())) return Tensor::filled(x.dtype(), x.dims(), 0);
  if (x.dtype() != DType::kVariant) return {x.dtype(), x.dims()};
  if (is_nothing(x)) return x.owned();
  if (!is_optional(x)) return TensorList::in(x).zeros().handle();
  std::vector<Tensor> components = components_in(x).value_or(std::vector<Tensor>());
  for (Tensor& component : components) component = zeroed(component);
  return optional_of(std::move(components));
}

Tensor added(KernelContext& op, const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype()) throw invalid_argument("Cannot add {} to {}", to_string(a.dtype()), to_string(b.dtype()));
  if (a.dtype() == DType::kVariant) return add_variants(op, a, b);
  const Dims dims = merge(Shape(a.dims()), b.dims()).dims();
  if (!kFloatTypes.contains(a.dtype()) && !kComplexTypes.contains(a.dtype()) && a.size() > 0) {
    throw invalid_argument("Lists of {} cannot be added", to_string(a.dtype()));
  }
  if (a.memory() != nullptr || b.memory() != nullptr) {
    return compute_on_device(op, "sum", std::array{a, b}, dims, a.dtype(),
                             [](auto terms) { return terms[0] + terms[1]; });
  }
  Tensor sum(a.dtype(), dims);
  dispatch(a.dtype(), [&]<typename T>(std::type_identity<T>) {
    for (int64_t i = 0; i < sum.size(); ++i) {
      if constexpr (HalfPrecision<T>) {
        sum.data<T>()[i] = T(static_cast<float>(a.data<T>()[i]) + static_cast<float>(b.data<T>()[i]));
      } else if constexpr (std::is_floating_point_v<T> || Complex<T>) {
        sum.data<T>()[i] = a.data<T>()[i] + b.data<T>()[i];
      }
    }
  });
  return sum;
}

}  // namespace tensormill::ops
