#include "stablehlo/lists.h"

#include <algorithm>
#include <string>

#include "compiler/builder.h"

namespace tensormill::stablehlo {
namespace {

using ir::Value;

int64_t known_size(const Contents& size) {
  const int64_t count = known_value(size.value).integers().at(0);
  if (count < 0) throw invalid_argument("A list cannot have {} elements", count);
  return count;
}

Shape element_shape(const Contents& extents) {
  if (extents.value.rank() != 1 || !extents.value.builder().is_static(extents.value)) return {};
  return known_value(extents.value).integers();
}

Dims row_dims(const Value& rows) {
  if (rows.rank() == 0) throw invalid_argument("A scalar has no rows");
  return {rows.dims().begin() + 1, rows.dims().end()};
}

Dims with_rows(int64_t count, Dims dims) {
  dims.insert(dims.begin(), count);
  return dims;
}

// A list, and what an op does to it. Elements that were never set are zeros.
class Rows {
 public:
  Rows(ir::Builder& builder, Contents contents) : builder_(builder), contents_(std::move(contents)) {
    if (!contents_.list) throw unimplemented("Its list is not one of a fixed length");
  }

  const Contents& contents() const { return contents_; }
  int64_t size() const { return contents_.list->size; }

  Rows& shaped(const Shape& element) {
    if (contents_.value) merge(element, row_dims(contents_.value));
    if (!contents_.value && element.is_known()) {
      contents_.value = full(builder_, contents_.list->dtype, with_rows(size(), element.dims()), 0);
    }
    return *this;
  }

  const Value& all() const {
    if (!contents_.value) throw unimplemented("The shape of the list's elements is not known");
    return contents_.value;
  }

  Contents get(const Contents& indices) const {
    return {is_every_index(indices.value) ? all() : gather(all(), checked(indices.value), 0)};
  }

  // One index takes one element, and a vector of them takes rows.
  Contents set(const Contents& indices, const Contents& elements) {
    const Value& x = elements.value;
    const bool is_one = indices.value.rank() == 0;
    const Dims element = is_one ? x.dims() : row_dims(x);
    if (contents_.value && row_dims(contents_.value) != element) {
      throw unimplemented("The list's elements differ in shape");
    }
    if (x.dtype() != contents_.list->dtype) throw invalid_argument("The list holds another dtype");
    const Value rows = reshape(x, with_rows(indices.value.size(), element));
    if (is_every_index(indices.value)) return {rows, contents_.list};
    return {scatter(ir::Fn::kCopy, shaped(element).all(), checked(indices.value), rows), contents_.list};
  }

  Contents joined() const {
    Dims dims = row_dims(all());
    if (dims.empty()) throw invalid_argument("Scalars cannot be concatenated");
    dims[0] *= size();
    return {reshape(all(), dims)};
  }

  Contents lengths() const { return {full(builder_, DType::kInt64, {size()}, all().dim(1))}; }

 private:
  bool is_every_index(const Value& indices) const {
    return indices.dims() == Dims{size()} && builder_.is_static(indices) &&
           std::ranges::equal(builder_.evaluate(indices).integers(), ir::Layout::dense({size()}).positions());
  }

  Value checked(const Value& indices) const { return checked_indices(indices, size()); }

  ir::Builder& builder_;
  Contents contents_;
};

}  // namespace

Tensor known_value(const Value& value) {
  if (!value.builder().is_static(value)) throw unimplemented("A size or a place in it depends on the data");
  return value.builder().evaluate(value);
}

std::optional<std::vector<Contents>> trace_list_op(const Node& node, ir::Builder& builder,
                                                   std::span<const Contents> inputs) {
  using Outputs = std::vector<Contents>;
  const std::string& type = node.type();
  const bool is_array = type.starts_with("TensorArray");
  if (!is_array && !type.starts_with("TensorList")) return std::nullopt;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const DType dtype = node.inputs()[i].dtype();
    const bool is_list =
        dtype == DType::kVariant || dtype == DType::kResource || (is_array && i > 0 && i + 1 == inputs.size());
    if (!is_list && (inputs[i].list || !inputs[i].value)) return std::nullopt;
  }

  const auto blank = [&](int64_t size) {
    return Rows(builder, {{}, List{node.attr<DType>(is_array ? "dtype" : "element_dtype"), size}});
  };
  const auto list = [&] { return Rows(builder, is_array ? inputs.back() : inputs.front()); };
  const auto shape_attr = [&] { return node.attr<Shape>("element_shape"); };

  if (type == "TensorArrayV3") {
    if (node.attr<bool>("dynamic_size")) throw unimplemented("Its length may change");
    return Outputs{{}, blank(known_size(inputs[0])).shaped(shape_attr()).contents()};
  }
  if (type == "TensorListReserve") {
    return Outputs{blank(known_size(inputs[1])).shaped(element_shape(inputs[0])).contents()};
  }
  if (type == "TensorListFromTensor") return Outputs{{inputs[0].value, blank(inputs[0].value.dim(0)).contents().list}};
  if (type == "TensorListLength" || type == "TensorArraySizeV3") {
    return Outputs{{full(builder, DType::kInt32, {}, list().size())}};
  }
  if (type == "TensorListGetItem" || type == "TensorListGather") {
    return Outputs{list().shaped(element_shape(inputs[2])).get(inputs[1])};
  }
  if (type == "TensorArrayReadV3") return Outputs{list().get(inputs[1])};
  if (type == "TensorArrayGatherV3") return Outputs{list().shaped(shape_attr()).get(inputs[1])};
  if (type == "TensorListStack") return Outputs{{list().shaped(element_shape(inputs[1])).all()}};
  if (type == "TensorListConcatV2" || type == "TensorListConcat" || type == "TensorArrayConcatV3") {
    return Outputs{list().joined(), list().lengths()};
  }
  if (type == "TensorListSetItem" && node.attr<bool>("resize_if_index_out_of_bounds")) {
    throw unimplemented("The length of its list may change");
  }
  if (type == "TensorListSetItem" || type == "TensorArrayWriteV3" || type == "TensorArrayScatterV3") {
    return Outputs{list().set(inputs[1], inputs[2])};
  }
  if (type == "TensorListScatterIntoExistingList") {
    // It makes its list longer to fit an index. One that depends on data is checked instead.
    const Value& indices = inputs[2].value;
    for (const int64_t index : builder.is_static(indices) ? known_value(indices).integers() : Dims()) {
      if (index >= list().size()) throw unimplemented("The length of its list changes");
    }
    return Outputs{list().set(inputs[2], inputs[1])};
  }
  return std::nullopt;
}

}  // namespace tensormill::stablehlo
