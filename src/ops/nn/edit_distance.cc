// Levenshtein distances between the sequences along the last axis of two sparse tensors.
#include <algorithm>
#include <map>
#include <numeric>

#include "ops/family.h"

namespace tensormill::ops {
namespace {

using Sequence = std::vector<std::string_view>;  // The bytes of each element.

// Calls add(place in the result, element) for the sparse tensor whose three inputs start at `first`.
void read_sequences(const KernelContext& op, int first, const auto& add) {
  const Tensor& values = op.input(first + 1);
  const Dims shape = op.input(first + 2).integers();
  const Dims strides = row_major_strides(op.output_shape(0).dims());
  const size_t width = size_of(values.dtype());
  std::span<const int64_t> previous;
  for (int64_t i = 0; i < values.size(); ++i) {
    const auto index = op.input(first).elements<const int64_t>().subspan(i * shape.size(), shape.size());
    // As in TensorFlow, the last index only orders the elements.
    for (size_t axis = 0; axis < strides.size(); ++axis) {
      if (index[axis] < 0 || index[axis] >= shape[axis]) throw invalid_argument("indices[{}] is out of bounds", i);
    }
    if (std::ranges::lexicographical_compare(index, previous)) throw invalid_argument("indices[{}] is out of order", i);
    previous = index;
    add(std::inner_product(strides.begin(), strides.end(), index.begin(), int64_t{0}),
        values.dtype() == DType::kString ? std::string_view(values.data<std::string>()[i])
                                         : std::string_view(values.data<char>() + i * width, width));
  }
}

int64_t levenshtein(const Sequence& a, const Sequence& b) {
  std::vector<int64_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const std::string_view element : a) {
    int64_t diagonal = row[0]++;
    for (size_t j = 0; j < b.size(); ++j) {
      const int64_t best = std::min({row[j] + 1, row[j + 1] + 1, diagonal + (element == b[j] ? 0 : 1)});
      diagonal = std::exchange(row[j + 1], best);
    }
  }
  return row.back();
}

Tensor edit_distance(KernelContext& op) {
  const Tensor result = Tensor::filled(DType::kFloat32, op.output_shape(0).dims(), 0);
  std::map<int64_t, std::array<Sequence, 2>> pairs;
  for (const int side : {0, 1}) {
    read_sequences(op, 3 * side,
                   [&](int64_t place, std::string_view element) { pairs[place][side].push_back(element); });
  }
  for (const auto& [place, pair] : pairs) {
    const size_t divisor = op.attr<bool>("normalize") ? pair[1].size() : 1;
    result.data<float>()[place] = static_cast<float>(levenshtein(pair[0], pair[1])) / static_cast<float>(divisor);
  }
  return result;
}

Shape distances_shape(const Inference& op) {
  const int64_t rank = merge(op.input(2), op.input(5)).with_rank(1)[0];
  for (const int first : {0, 3}) merge(op.input(first), {op.input(first + 1).with_rank(1)[0], rank});
  if (rank == kUnknown) return {};
  if (rank < 2) throw invalid_argument("The sparse tensors must be of rank 2 or more, not {}", rank);
  const Shape hypothesis = op.shape_value(2);
  const Shape truth = op.shape_value(5);
  Dims dims;
  for (int axis = 0; axis < rank - 1; ++axis) {
    const auto [smaller, larger] = std::minmax({hypothesis[axis], truth[axis]});
    dims.push_back(smaller == kUnknown ? kUnknown : larger);
  }
  return dims;
}

void define_ops(OpRegistry& registry) {
  OpDef& op = registry.op("EditDistance");
  for (const std::string side : {"hypothesis", "truth"}) {
    op.input(side + "_indices: int64").input(side + "_values: T").known_input(side + "_shape: int64");
  }
  op.output("output: float32")
      .attr("normalize: bool", true)
      .attr("T", kPlainTypes | DTypeSet{DType::kString})
      .shape(distances_shape)
      .kernel(edit_distance)
      .no_gradient();
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
