// A sparse tensor as three strings or variants, so that whatever holds and batches dense tensors can do so for it.
#include "formats/tensor_proto.h"
#include "ops/array/extents.h"
#include "ops/sparse/entries.h"

namespace tensormill::ops {
namespace {

constexpr DTypeSet kPackedTypes{DType::kString, DType::kVariant};

struct PackedPart final : Object {
  explicit PackedPart(Tensor tensor) : tensor(std::move(tensor)) {}
  Tensor tensor;
};

void pack(const Sparse& x, const Tensor& packed, int64_t row) {
  int64_t at = 3 * row;
  for (const Tensor& part : x.parts()) {
    if (packed.dtype() == DType::kString) {
      packed.data<std::string>()[at++] = serialize_tensor(part);
    } else {
      packed.data<Handle>()[at++] = std::make_shared<PackedPart>(part.owned());
    }
  }
}

Tensor unpack_part(const Tensor& packed, int64_t at) {
  if (packed.dtype() == DType::kString) return parse_tensor(packed.data<std::string>()[at]);
  const auto* part = dynamic_cast<const PackedPart*>(packed.data<Handle>()[at].get());
  if (part == nullptr) throw invalid_argument("Element {} is not part of a sparse tensor", at);
  return part->tensor;
}

Sparse unpack(const Tensor& packed, int64_t row, DType dtype) {
  const Tensor indices = unpack_part(packed, 3 * row);
  const Tensor values = unpack_part(packed, 3 * row + 1);
  const Tensor shape = unpack_part(packed, 3 * row + 2);
  if (values.dtype() != dtype) {
    throw invalid_argument("Sparse tensor {} holds {}, not {}", row, to_string(values.dtype()), to_string(dtype));
  }
  if (indices.dtype() != DType::kInt64 || shape.dtype() != DType::kInt64 || values.rank() != 1 || shape.rank() != 1 ||
      indices.dims() != Dims{values.size(), shape.size()}) {
    throw invalid_argument("The parts of sparse tensor {} do not fit together", row);
  }
  return {indices, values, shape.integers()};
}

Tensor serialize_whole(KernelContext& op) {
  Tensor packed(op.attr<DType>("out_type"), {3});
  pack(Sparse::of(op), packed, 0);
  return packed;
}

Tensor serialize_rows(KernelContext& op) {
  const Sparse x = Sparse::of(op);
  check_points(x.shape, x.indices);
  Tensor packed(op.attr<DType>("out_type"), op.output_shape(0).dims());
  std::vector<Dims> members(x.shape[0]);
  for (int64_t entry = 0; entry < x.count(); ++entry) members[x[entry][0]].push_back(entry);
  for (int64_t row = 0; row < x.shape[0]; ++row) {
    const Dims& entries = members[row];
    const Sparse part{Tensor(DType::kInt64, {std::ssize(entries), x.rank() - 1}), take_rows(x.values, entries),
                      Dims(x.shape.begin() + 1, x.shape.end())};
    auto* coordinate = part.indices.data<int64_t>();
    for (const int64_t entry : entries) coordinate = std::ranges::copy(x[entry].subspan(1), coordinate).out;
    pack(part, packed, row);
  }
  return packed;
}

// The leading axes of the input become those of the result. Each other axis takes its greatest extent.
std::vector<Tensor> deserialize(KernelContext& op) {
  const Tensor& packed = op.input(0);
  const DType dtype = op.attr<DType>("dtype");
  if (packed.size() == 0) throw invalid_argument("There must be at least one serialized sparse tensor");
  const Dims batch(packed.dims().begin(), packed.dims().end() - 1);
  const Dims strides = row_major_strides(batch);
  Dims shape = batch;
  std::vector<Sparse> parts;
  for (int64_t row = 0; row < packed.size() / 3; ++row) {
    const Sparse x = unpack(packed, row, dtype);
    if (row == 0) shape.resize(batch.size() + x.rank());
    if (shape.size() != batch.size() + x.rank()) {
      throw invalid_argument("Sparse tensor {} has rank {}, unlike the first", row, x.rank());
    }
    std::transform(x.shape.begin(), x.shape.end(), shape.end() - x.rank(), shape.end() - x.rank(), std::ranges::max);
    const Tensor points(DType::kInt64, {x.count(), std::ssize(shape)});
    auto* coordinate = points.data<int64_t>();
    for (int64_t entry = 0; entry < x.count(); ++entry) {
      for (size_t axis = 0; axis < batch.size(); ++axis) *coordinate++ = row / strides[axis] % batch[axis];
      coordinate = std::ranges::copy(x[entry], coordinate).out;
    }
    parts.push_back({points, x.values});
  }
  return all_entries(parts, dtype, shape).parts();
}

void define_ops(OpRegistry& registry) {
  const auto serializer = [&](const char* name) -> OpDef& {
    return registry.op(name)
        .input("sparse_indices: int64")
        .input("sparse_values: T")
        .known_input("sparse_shape: int64")
        .output("serialized_sparse: out_type")
        .attr("T", kAllTypes)
        .attr("out_type", kPackedTypes, DType::kString)
        .no_gradient();
  };
  serializer("SerializeSparse")
      .shape([](const Inference& op) {
        SparseShape::of(op);
        return Shape{3};
      })
      .kernel(serialize_whole);
  serializer("SerializeManySparse")
      .shape([](const Inference& op) {
        SparseShape::of(op);
        return Shape{op.shape_value(2).with_rank_at_least(2)[0], 3};
      })
      .kernel(serialize_rows);

  const auto deserializer = [&](const char* name, std::string_view input) -> OpDef& {
    return registry.op(name)
        .input(input)
        .output("sparse_indices: int64")
        .output("sparse_values: dtype")
        .output("sparse_shape: int64")
        .attr("dtype", kAllTypes)
        .kernel(deserialize)
        .no_gradient();
  };
  deserializer("DeserializeSparse", "serialized_sparse: Tserialized")
      .attr("Tserialized", kPackedTypes, DType::kString)
      .shape([](const Inference& op) {
        merge(op.input(0).with_rank_at_least(1)[-1], 3);
        return SparseShape().parts();
      });
  deserializer("DeserializeManySparse", "serialized_sparse: string").shape([](const Inference& op) {
    merge(op.input(0), {kUnknown, 3});
    return SparseShape().parts();
  });
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
