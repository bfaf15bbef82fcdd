// TensorFlow 1's TensorArray, as stored graphs hold it. Ops change an array in place, and pass a meaningless `flow`
// number along to order themselves. An array is owned by its handles, so it ends with the step that made it.
#include <map>
#include <mutex>

#include "base/tensor_rows.h"
#include "graph/holding_kernels.h"
#include "graph/scope.h"
#include "ops/array/extents.h"
#include "ops/array/rows.h"
#include "ops/control_flow/tensor_list.h"
#include "ops/family.h"
#include "ops/queue/shared_objects.h"

namespace tensormill::ops {
namespace {

// An array and all its gradients. A gradient's elements add up when written, and are zeros until then.
struct Storage {
  std::mutex mutex;
  bool can_grow = false;
  bool has_one_shape = false;
  Shape element_shape;
  std::optional<TensorList> values;
  std::map<std::string, TensorList> gradients;
};

// A view of the values in a Storage, or of one of their gradients. Any thread may call it.
class TensorArray final : public Object {
 public:
  explicit TensorArray(std::shared_ptr<Storage> storage, std::string gradient = {})
      : storage_(std::move(storage)), gradient_(std::move(gradient)) {}

  static const TensorArray& in(const Tensor& handle) {
    return *object_in<TensorArray>(handle.size() == 2 ? copy_rows(handle.reshaped({2}), 0, 1) : handle,
                                   "a TensorArray");
  }

  // TensorFlow's has two elements, and stored graphs record that shape.
  Tensor handle() const {
    const Tensor handle(DType::kResource, {2});
    std::ranges::fill(handle.elements<Handle>(), std::make_shared<TensorArray>(*this));
    return handle;
  }

  TensorArray gradient(const std::string& source) const { return TensorArray(storage_, gradient_ + '\n' + source); }

  int64_t size() const {
    const std::scoped_lock lock(storage_->mutex);
    return storage_->values->size();
  }

  void write(KernelContext& op, const Dims& indices, std::span<const Tensor> elements) const {
    const std::scoped_lock lock(storage_->mutex);
    for (size_t i = 0; i < indices.size(); ++i) {
      check_dtype(elements[i].dtype());
      gradient_.empty() ? set(indices[i], elements[i]) : add(op, indices[i], elements[i]);
    }
  }

  // A list of those elements. `shape` is what the reader knows of them.
  TensorList read(const Dims& indices, DType dtype, const Shape& shape) const {
    const std::scoped_lock lock(storage_->mutex);
    check_dtype(dtype);
    const Shape known = merge(storage_->element_shape, shape);
    TensorList result(dtype, known, {});
    for (const int64_t index : indices) {
      check_index(index);
      const Tensor value = storage_->values->elements()[index];
      if (gradient_.empty() && !value && !known.is_known()) {
        throw invalid_argument("Element {} of the TensorArray was never written, and its shape is not known", index);
      }
      result =
          result.pushed((gradient_.empty() ? *storage_->values : totals()).get(index, value ? value.dims() : known));
    }
    return result;
  }

 private:
  void check_dtype(DType dtype) const {
    if (dtype == storage_->values->dtype()) return;
    throw invalid_argument("The TensorArray holds {}, not {}", to_string(storage_->values->dtype()), to_string(dtype));
  }

  void check_index(int64_t index) const {
    if (index >= 0 && index < storage_->values->size()) return;
    throw invalid_argument("Index {} is outside a TensorArray of {} elements", index, storage_->values->size());
  }

  void set(int64_t index, const Tensor& element) const {
    TensorList& values = *storage_->values;
    if (storage_->can_grow && index >= values.size()) values = values.resized(index + 1);
    check_index(index);
    if (values.elements()[index]) throw invalid_argument("Element {} of the TensorArray is written twice", index);
    const Shape shape = merge(storage_->element_shape, element.dims());
    if (storage_->has_one_shape) storage_->element_shape = shape;
    values = values.replaced(index, element);
  }

  void add(KernelContext& op, int64_t index, const Tensor& term) const {
    check_index(index);
    TensorList& sums = totals();
    sums = sums.plus(op, TensorList(sums.dtype(), {}, TensorSequence::unset(sums.size())).replaced(index, term));
  }

  // The values may have grown since the gradient was last used.
  TensorList& totals() const {
    const TensorList& values = *storage_->values;
    TensorList& sums =
        storage_->gradients.try_emplace(gradient_, values.dtype(), Shape(), TensorSequence()).first->second;
    return sums = sums.resized(values.size());
  }

  std::shared_ptr<Storage> storage_;
  std::string gradient_;  // Empty for the values themselves.
};

const TensorArray& array_of(const KernelContext& op) { return TensorArray::in(op.input(0)); }

// What the node that makes the op's array says of its elements, if the handle comes straight from it.
Shape declared_shape(const OpContext& op) {
  const Node* maker = op.node().input(0).node;
  while (maker->type() == "TensorArrayGradV3") maker = maker->input(0).node;
  return maker->type() == "TensorArrayV3" ? maker->attr<Shape>("element_shape") : Shape();
}

std::vector<Tensor> create(KernelContext& op) {
  const auto storage = std::make_shared<Storage>();
  storage->can_grow = op.attr<bool>("dynamic_size");
  storage->has_one_shape = op.attr<bool>("identical_element_shapes");
  storage->element_shape = op.attr<Shape>("element_shape");
  storage->values = TensorList(op.attr<DType>("dtype"), {}, {}).resized(op.input(0).integers().front());
  return {TensorArray(storage).handle(), Tensor::scalar(0.0F)};
}

Tensor write_rows(KernelContext& op, const Dims& indices, std::span<const Tensor> rows) {
  array_of(op).write(op, indices, rows);
  return op.inputs().back();
}

std::vector<Tensor> concatenate(KernelContext& op) {
  const Shape part = with_axis(op.attr<Shape>("element_shape_except0"), 0, kUnknown);
  const TensorList parts = array_of(op).read(first_rows(array_of(op).size()), op.attr<DType>("dtype"), part);
  const auto [whole, lengths] = parts.concatenate(part, {});
  return {whole, Tensor::of_integers(DType::kInt64, lengths)};
}

// Gradients. That of a read is a write to the gradient array, and the other way round.

// The handle of the gradient array and a flow, once `flow` is ready. Each call of gradients() has an array of its own,
// named by the scope that all its rules share.
std::vector<Output> gradient_array(const Backprop& op, Output flow) {
  const std::string& prefix = op.graph().scope().prefix;
  const std::string source = prefix.substr(0, prefix.rfind(op.node().name() + "_grad"));
  return apply_all("TensorArrayGradV3", {op.input(0), flow}, {{"source", source}});
}

// The gradients of a reading op's inputs. `arguments` are those of `writer`, between its handle and its flow.
std::vector<Output> write_back(const Backprop& op, std::string_view writer, std::vector<Output> arguments) {
  const std::vector<Output> array = gradient_array(op, op.input(op.input_count() - 1));
  arguments.insert(arguments.begin(), array[0]);
  arguments.push_back(array[1]);
  std::vector<Output> gradients(op.input_count());
  gradients.back() = tensormill::apply(writer, std::move(arguments));
  return gradients;
}

// The gradient of what a writing op wrote. It waits for the write, which gives unread elements their shapes.
Output read_back(Backprop& op, std::string_view reader, std::vector<Output> arguments, Attrs attrs = {}) {
  arguments.insert(arguments.begin(), gradient_array(op, op.output())[0]);
  arguments.push_back(op.grad());
  attrs.emplace("dtype", op.attr<DType>("T"));
  return tensormill::apply(reader, std::move(arguments), std::move(attrs));
}

Shape row_shape(const Backprop& op, int index) { return trailing(op.node().input(index).shape(), 1); }

OpDef& array_op(OpRegistry& registry, const std::string& name, std::initializer_list<std::string_view> inputs) {
  OpDef& op = registry.op("TensorArray" + name + "V3").input("handle: resource").stateful();
  for (const std::string_view input : inputs) op.input(input);
  return op.input("flow_in: float");
}

void define_writes(OpRegistry& registry) {
  const auto writer = [&](const std::string& name, std::initializer_list<std::string_view> inputs) -> OpDef& {
    return array_op(registry, name, inputs).output("flow_out: float").attr("T", kAllTypes);
  };
  writer("Write", {"index: int32", "value: T"})
      .shape([](const Inference& op) {
        merge(declared_shape(op), op.input(2));
        return merge(op.input(1).with_rank(0), op.input(3));
      })
      .kernel([](KernelContext& op) { return write_rows(op, op.input(1).integers(), op.inputs().subspan(2, 1)); },
              kHoldingKernel)
      .gradient([](Backprop& op) {
        return std::vector<Output>{{}, {}, read_back(op, "TensorArrayReadV3", {op.input(1)}), op.grad()};
      });

  writer("Scatter", {"indices: int32", "value: T"})
      .shape([](const Inference& op) {
        merge(op.input(1).with_rank(1)[0], op.input(2).with_rank_at_least(1)[0]);
        return op.input(3).with_rank(0);
      })
      .kernel([](KernelContext& op) { return write_rows(op, op.input(1).integers(), unstack(op.input(2))); },
              kHoldingKernel)
      .gradient([](Backprop& op) {
        const Output rows = read_back(op, "TensorArrayGatherV3", {op.input(1)}, {{"element_shape", row_shape(op, 2)}});
        return std::vector<Output>{{}, {}, rows, op.grad()};
      });

  writer("Split", {"value: T", "lengths: int64"})
      .shape([](const Inference& op) {
        op.input(1).with_rank_at_least(1);
        op.input(2).with_rank(1);
        return op.input(3).with_rank(0);
      })
      .kernel(
          [](KernelContext& op) {
            return write_rows(op, first_rows(op.input(2).size()), split_rows(op.input(1), op.input(2).integers()));
          },
          kHoldingKernel)
      .gradient([](Backprop& op) {
        const Output whole = read_back(op, "TensorArrayConcatV3", {}, {{"element_shape_except0", row_shape(op, 1)}});
        return std::vector<Output>{{}, whole, {}, op.grad()};
      });
}

void define_reads(OpRegistry& registry) {
  const auto reader = [&](const std::string& name, std::initializer_list<std::string_view> inputs) -> OpDef& {
    return array_op(registry, name, inputs).output("value: dtype").attr("dtype", kAllTypes);
  };
  reader("Read", {"index: int32"})
      .shape([](const Inference& op) {
        op.input(1).with_rank(0);
        return declared_shape(op);
      })
      .kernel(
          [](KernelContext& op) {
            return array_of(op).read(op.input(1).integers(), op.attr<DType>("dtype"), {}).get(0, {});
          },
          kHoldingKernel)
      .gradient([](Backprop& op) { return write_back(op, "TensorArrayWriteV3", {op.input(1), op.grad()}); });

  reader("Gather", {"indices: int32"})
      .attr("element_shape: shape", Shape())
      .shape([](const Inference& op) { return joined({op.input(1).with_rank(1), op.attr<Shape>("element_shape")}); })
      .kernel(
          [](KernelContext& op) {
            const auto& shape = op.attr<Shape>("element_shape");
            return array_of(op).read(op.input(1).integers(), op.attr<DType>("dtype"), shape).stack(shape);
          },
          kHoldingKernel)
      .gradient([](Backprop& op) { return write_back(op, "TensorArrayScatterV3", {op.input(1), op.grad()}); });

  reader("Concat", {})
      .output("lengths: int64")
      .attr("element_shape_except0: shape", Shape())
      .shape([](const Inference& op) {
        return std::vector{with_axis(op.attr<Shape>("element_shape_except0"), 0, kUnknown), Shape{kUnknown}};
      })
      .kernel(concatenate, kHoldingKernel)
      .gradient([](Backprop& op) { return write_back(op, "TensorArraySplitV3", {op.grad(), op.output(1)}); });

  array_op(registry, "Size", {})
      .output("size: int32")
      .shape(scalar_shape)
      .kernel([](KernelContext& op) { return Tensor::scalar(static_cast<int32_t>(array_of(op).size())); })
      .no_gradient();
}

void define_ops(OpRegistry& registry) {
  const auto handle_and_flow = [](const Inference& op) {
    return std::vector{Shape{2}, op.inputs().back().with_rank(0)};
  };

  // An element can always be read again, whatever clear_after_read says.
  registry.op("TensorArrayV3")
      .input("size: int32")
      .output("handle: resource")
      .output("flow: float")
      .attr("dtype", kAllTypes)
      .attr("element_shape: shape", Shape())
      .attr("dynamic_size: bool", false)
      .attr("clear_after_read: bool", true)
      .attr("identical_element_shapes: bool", false)
      .attr("tensor_array_name: string", "")
      .shape(handle_and_flow)
      .kernel(create)
      .stateful()
      .no_gradient();

  array_op(registry, "Grad", {})
      .output("grad_handle: resource")
      .output("flow_out: float")
      .attr("source: string")
      .shape(handle_and_flow)
      .kernel([](KernelContext& op) {
        return std::vector{array_of(op).gradient(op.attr<std::string>("source")).handle(), op.input(1)};
      })
      .no_gradient();

  registry.op("TensorArrayCloseV3").input("handle: resource").role(Role::kNoOp).stateful().no_gradient();

  define_writes(registry);
  define_reads(registry);
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
