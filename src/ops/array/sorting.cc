// Ops that put elements in order, or search among ordered ones.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>

#include "base/thread_pool.h"
#include "ops/array/binary_search.h"
#include "ops/array/extents.h"
#include "ops/array/rows.h"
#include "ops/family.h"

namespace tensormill::ops {
namespace {

constexpr int64_t kElementsOfTask = 1 << 14;
constexpr int64_t kShortestRadixSort = 128;

// The elements of a real tensor, as integers in the same order. The zeros are equal, and NaN is above everything.
class Keys {
 public:
  explicit Keys(const Tensor& x) : x_(converted(x, wide_dtype(x.dtype()))) {}

  int64_t operator[](int64_t i) const {
    switch (x_.dtype()) {
      case DType::kFloat32: return of_float(x_.data<float>()[i]);
      case DType::kFloat64: return of_float(x_.data<double>()[i]);
      case DType::kInt32: return x_.data<int32_t>()[i];
      case DType::kUInt64: return x_.data<int64_t>()[i] ^ INT64_MIN;
      default: return x_.data<int64_t>()[i];
    }
  }

 private:
  static DType wide_dtype(DType dtype) {
    if (kHalfTypes.contains(dtype)) return DType::kFloat32;
    return kFloatTypes.contains(dtype) || dtype == DType::kInt32 || dtype == DType::kUInt64 ? dtype : DType::kInt64;
  }

  static int64_t of_float(double x) {
    const auto magnitude = std::bit_cast<int64_t>(std::abs(x));
    if (std::isnan(x)) return INT64_MAX;
    return x < 0 ? -magnitude : magnitude;
  }

  Tensor x_;
};

struct Candidate {
  int64_t key;
  int64_t place;
};

// A stable sort, greatest first, by each byte of the keys from the lowest up. A byte that all keys share is skipped.
void radix_sort(std::vector<Candidate>& items) {
  std::vector<Candidate> moved(items.size());
  for (int shift = 0; shift < 64; shift += 8) {
    const auto digit = [shift](Candidate item) { return static_cast<uint8_t>((item.key ^ INT64_MAX) >> shift); };
    if (std::ranges::all_of(items, [&](Candidate item) { return digit(item) == digit(items[0]); })) continue;
    std::array<size_t, 256> starts{};
    for (const Candidate item : items) ++starts[digit(item)];
    std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), size_t{0});
    for (const Candidate item : items) moved[starts[digit(item)]++] = item;
    items.swap(moved);
  }
}

// Starts `best` with the k greatest of `count` keys, in order, with the earlier of equals first. Whenever the
// candidates grow to twice k they are cut back, which raises the bar that later keys must clear.
void find_greatest(const Keys& keys, int64_t first, int64_t count, int64_t k, std::vector<Candidate>& best) {
  const auto precedes = [](Candidate a, Candidate b) { return a.key != b.key ? a.key > b.key : a.place < b.place; };
  const auto cut = [&] {
    std::nth_element(best.begin(), best.begin() + k - 1, best.end(), precedes);
    best.resize(k);
    return best.back().key;
  };
  best.clear();
  std::optional<int64_t> bar;
  for (int64_t place = first; place < first + count; ++place) {
    const int64_t key = keys[place];
    if (key <= bar) continue;
    best.push_back({key, place});
    if (std::ssize(best) == 2 * k) bar = cut();
  }
  if (!bar && k >= kShortestRadixSort) return radix_sort(best);
  if (std::ssize(best) > k) cut();
  std::sort(best.begin(), best.end(), precedes);
}

std::vector<Tensor> top_k(KernelContext& op) {
  const Tensor& x = op.input(0);
  const DType index_dtype = op.node().output_dtype(1);
  const Tensor indices(DType::kInt32, op.output_shape(0).dims());
  if (indices.size() == 0) return {Tensor(x.dtype(), indices.dims()), Tensor(index_dtype, indices.dims())};
  const Keys keys(x);
  const int64_t length = x.dims().back();
  const int64_t k = indices.dims().back();
  const int64_t rows = indices.size() / k;
  const int64_t tasks = std::clamp<int64_t>(x.size() / kElementsOfTask, 1, rows);
  Dims places(indices.size());
  parallel_for(tasks, [&](int64_t task) {
    std::vector<Candidate> best;
    for (int64_t row = rows * task / tasks; row < rows * (task + 1) / tasks; ++row) {
      find_greatest(keys, row * length, length, k, best);
      for (int64_t i = 0; i < k; ++i) {
        places[row * k + i] = best[i].place;
        indices.data<int32_t>()[row * k + i] = static_cast<int32_t>(best[i].place - row * length);
      }
    }
  });
  return {take_rows(x.reshaped({x.size()}), places).reshaped(indices.dims()), converted(indices, index_dtype)};
}

std::vector<Shape> top_k_shapes(const Inference& op) {
  const Shape input = op.input(0).with_rank_at_least(1);
  const bool is_fixed = op.input_count() == 1;
  if (is_fixed && op.attr<int64_t>("k") < 0) throw invalid_argument("k must not be negative");
  const int64_t k = is_fixed ? op.attr<int64_t>("k") : scalar_extent(op, 1);
  if (!input.has_rank()) return {input, input};
  if (input[-1] != kUnknown && k > input[-1]) {
    throw invalid_argument("input must have at least k = {} columns, but has shape {}", k, to_string(input));
  }
  if (input[-1] > (op.node().output_dtype(1) == DType::kInt16 ? INT16_MAX : INT32_MAX))
    throw invalid_argument("{} columns are too many for the indices", input[-1]);
  const Shape result = with_axis(leading(input, input.rank() - 1), -1, k);
  return {result, result};
}

// Numbering the elements of the input, and choosing among the numbers in the same way, tells where each came from.
Output top_k_gradient(Backprop& op) {
  Graph& graph = op.graph();
  const auto scalar = [&](int64_t value) { return int_scalar(graph, value, DType::kInt64); };
  const Output shape = shape_of(op.input(0), DType::kInt64);
  const Output size = apply("Prod", {shape, scalar(0)});
  const Output numbers = reshape(apply("Range", {scalar(0), size, scalar(1)}), shape);
  const Output zero = int_vector(graph, {0, 0});
  const Output starts = apply("StridedSlice", {numbers, zero, int_vector(graph, {0, 1}), int_vector(graph, {1, 1})},
                              {{"ellipsis_mask", int64_t{1}}});
  return reshape(apply("UnsortedSegmentSum", {op.grad(), starts + cast(op.output(1), DType::kInt64), size}), shape);
}

// The element that would be at place n if its row were sorted.
Tensor nth_element(KernelContext& op) {
  const Tensor& x = op.input(0);
  const Keys keys(x);
  const int64_t length = x.dims().back();
  const int64_t n = op.input(1).integers().front();
  Dims places;
  std::vector<Candidate> row(x.size() > 0 ? length : 0);
  for (int64_t first = 0; first < x.size(); first += length) {
    for (int64_t i = 0; i < length; ++i) row[i] = {keys[first + i], first + i};
    const auto nth = row.begin() + (op.attr<bool>("reverse") ? length - 1 - n : n);
    std::ranges::nth_element(row, nth, {}, &Candidate::key);
    places.push_back(nth->place);
  }
  return take_rows(x.reshaped({x.size()}), places).reshaped(op.output_shape(0).dims());
}

Shape nth_element_shape(const Inference& op) {
  const Shape input = op.input(0).with_rank_at_least(1);
  const int64_t n = scalar_extent(op, 1);
  if (input[-1] != kUnknown && n >= input[-1]) {
    throw invalid_argument("input must have more than n = {} columns, but has shape {}", n, to_string(input));
  }
  return input.has_rank() ? leading(input, input.rank() - 1) : input;
}

// Ties share the gradient equally.
Output nth_element_gradient(Backprop& op) {
  const Output last = int_scalar(op.graph(), -1);
  const Output is_chosen =
      cast(apply("Equal", {op.input(0), apply("ExpandDims", {op.output(), last})}), op.grad().dtype());
  return is_chosen * apply("ExpandDims", {op.grad() / apply("Sum", {is_chosen, last}), last});
}

void define_ops(OpRegistry& registry) {
  const auto top = [&](const std::string& name) -> OpDef& {
    return registry.op(name)
        .input("input: T")
        .output("values: T")
        .attr("sorted: bool", true)
        .attr("T", kRealTypes)
        .shape(top_k_shapes)
        .kernel(top_k)
        .gradient(top_k_gradient);
  };
  const DTypeSet index_types = kIndexTypes | DTypeSet{DType::kInt16};
  top("TopK").output("indices: int32").attr("k: int");
  top("TopKV2")
      .known_input("k: Tk")
      .output("indices: index_type")
      .attr("Tk", index_types, DType::kInt32)
      .attr("index_type", index_types, DType::kInt32);

  registry.op("NthElement")
      .input("input: T")
      .known_input("n: int32")
      .output("values: T")
      .attr("reverse: bool", false)
      .attr("T", kRealTypes)
      .shape(nth_element_shape)
      .kernel(nth_element)
      .gradient(nth_element_gradient);

  for (const bool is_upper : {false, true}) {
    registry.op(is_upper ? "UpperBound" : "LowerBound")
        .input("sorted_inputs: T")
        .input("values: T")
        .output("output: out_type")
        .attr("T", kRealTypes | DTypeSet{DType::kString})
        .attr("out_type", kIndexTypes, DType::kInt32)
        .shape([](const Inference& op) { return merge(op.input(1), {op.input(0).with_rank(2)[0], kUnknown}); })
        .lower([is_upper](Lowering& op) {
          return cast(count_passed(op.input(0), op.input(1), is_upper), op.attr<DType>("out_type"));
        })
        .no_gradient();
  }
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
