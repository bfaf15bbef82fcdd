// Ops on a band of diagonals, which is packed as the rows of a matrix from the highest down. A lone diagonal is a
// vector.
#include <algorithm>

#include "ops/array/extents.h"
#include "ops/family.h"

namespace tensormill::ops {
namespace {

// Diagonal d holds the elements whose column is their row plus d.
struct Band {
  explicit Band(const Dims& k) {
    if (k.empty() || k.size() > 2 || k.front() > k.back())
      throw invalid_argument("k must be one diagonal, or the lowest and the highest, but is {}", to_string(k));
    low = k.front();
    high = k.back();
  }

  int64_t count() const { return high - low + 1; }
  int packed_rank() const { return low == high ? 1 : 2; }

  int64_t longest(int64_t rows, int64_t columns) const {
    if (rows == kUnknown || columns == kUnknown) return kUnknown;
    if ((low <= -rows && low != 0) || (high >= columns && high != 0))
      throw invalid_argument("Diagonals {} to {} are outside a matrix of {} by {}", low, high, rows, columns);
    return std::max<int64_t>(std::min(rows + std::min<int64_t>(high, 0), columns - std::max<int64_t>(low, 0)), 0);
  }

  Shape packed(const Shape& matrices) const {
    if (!matrices.with_rank_at_least(2).has_rank()) return {};
    const int64_t length = longest(matrices[-2], matrices[-1]);
    return joined({leading(matrices, matrices.rank() - 2), low == high ? Shape{length} : Shape{count(), length}});
  }

  int64_t low;
  int64_t high;
};

std::optional<Band> band_at(const Inference& op, int index) {
  const std::optional<Dims> k = op.integers(index);
  return k ? std::optional<Band>(*k) : std::nullopt;
}

// Where diagonals start in their rows, and their lengths. The second versions align them all to the left.
std::pair<Value, Value> spans(const Lowering& op, const Band& band, const Value& diagonal, int64_t rows,
                              int64_t columns) {
  const std::string align = op.node().attrs().contains("align") ? op.attr<std::string>("align") : "LEFT_LEFT";
  const Value length = minimum(rows + minimum(diagonal, 0), columns - maximum(diagonal, 0));
  const Value slack = band.longest(rows, columns) - length;
  return {select(diagonal > 0, slack * align.starts_with("RIGHT"), slack * align.ends_with("RIGHT")), length};
}

// For each matrix of `x`, whose last `axes` axes it has, the elements at `places` where `is_inside`, and else `other`.
Value picked(const Lowering& op, const Value& x, int axes, const Value& places, const Value& is_inside,
             const Value& other) {
  if (element_count(op.output_dims()) == 0 || x.size() == 0) return broadcast_to(other, op.output_dims());
  const Value flat =
      reshape(x, {leading(x.dims(), x.rank() - axes).size(), trailing(x.dims(), x.rank() - axes).size()});
  return select(is_inside, reshape(gather(flat, select(is_inside, places, 0), 1), op.output_dims()), other);
}

Value unpack(const Lowering& op, const Band& band, const Value& packed, const Value& other) {
  const Dims matrix(op.output_dims().end() - 2, op.output_dims().end());
  const Value row = iota(op.builder(), matrix, 0);
  const Value column = iota(op.builder(), matrix, 1);
  const Value diagonal = column - row;
  const Value start = (band.high - diagonal) * packed.dim(-1) + spans(op, band, diagonal, matrix[0], matrix[1]).first;
  return picked(op, packed, band.packed_rank(), start + minimum(row, column),
                (diagonal >= band.low) & (diagonal <= band.high), other);
}

Value lower_pack(Lowering& op) {
  const Value& x = op.input(0);
  const Band band(op.integers(1));
  const Dims dims(op.output_dims().end() - band.packed_rank(), op.output_dims().end());
  const Value diagonal = band.high - iota(op.builder(), dims, 0) * (band.count() > 1);
  const auto [start, length] = spans(op, band, diagonal, x.dim(-2), x.dim(-1));
  const Value along = iota(op.builder(), dims, band.packed_rank() - 1) - start;
  const Value places = (along - minimum(diagonal, 0)) * x.dim(-1) + along + maximum(diagonal, 0);
  return picked(op, x, 2, places, (along >= 0) & (along < length), op.input(2));
}

// An extent of -1 is as small as it can be. If both are, the matrices are square.
Shape matrices_shape(const Inference& op) {
  const std::optional<Band> band = band_at(op, 1);
  const std::array asked{scalar_integer(op, 2), scalar_integer(op, 3)};
  op.input(4).with_rank(0);
  if (!band || !op.input(0).has_rank()) return {};
  const Shape packed = op.input(0).with_rank_at_least(band->packed_rank());
  Dims matrix(2, kUnknown);
  if (asked[0] && asked[1]) {
    const Dims least{add_extents(packed[-1], -std::min<int64_t>(band->high, 0)),
                     add_extents(packed[-1], std::max<int64_t>(band->low, 0))};
    const bool is_square = asked[0] == -1 && asked[1] == -1;
    for (const int axis : {0, 1})
      matrix[axis] = is_square ? std::ranges::max(least) : asked[axis] == -1 ? least[axis] : *asked[axis];
  }
  const Shape result = joined({leading(packed, packed.rank() - band->packed_rank()), matrix});
  merge(band->packed(result), packed);
  return result;
}

void define_version(OpRegistry& registry, const std::string& version) {
  const auto define = [&](const std::string& name) -> OpDef& {
    OpDef& op = registry.op(name + version).attr("T", kAllTypes);
    return version == "V2" ? op : op.attr("align: {LEFT_RIGHT, RIGHT_LEFT, LEFT_LEFT, RIGHT_RIGHT}", "RIGHT_LEFT");
  };
  const auto band_of = [version](Backprop& op, Output k) {
    return apply("MatrixDiagPart" + version, {op.grad(), k, scalar_like(op.grad(), 0)}, op.node().attrs());
  };
  const auto with_band = [version](const Backprop& op, Output matrices, Output band, Output k) {
    return apply("MatrixSetDiag" + version, {matrices, band, k}, op.node().attrs());
  };

  define("MatrixDiag")
      .input("diagonal: T")
      .known_input("k: int32")
      .known_input("num_rows: int32")
      .known_input("num_cols: int32")
      .input("padding_value: T")
      .output("output: T")
      .shape(matrices_shape)
      .lower([](Lowering& op) { return unpack(op, Band(op.integers(1)), op.input(0), op.input(4)); })
      .gradient([=](Backprop& op) { return band_of(op, op.input(1)); });

  define("MatrixDiagPart")
      .input("input: T")
      .known_input("k: int32")
      .input("padding_value: T")
      .output("diagonal: T")
      .shape([](const Inference& op) {
        op.input(2).with_rank(0);
        const std::optional<Band> band = band_at(op, 1);
        return band ? band->packed(op.input(0)) : Shape();
      })
      .lower(lower_pack)
      .gradient([=](Backprop& op) { return with_band(op, zeros_like(op.input(0)), op.grad(), op.input(1)); });

  define("MatrixSetDiag")
      .input("input: T")
      .input("diagonal: T")
      .known_input("k: int32")
      .output("output: T")
      .shape([](const Inference& op) {
        const std::optional<Band> band = band_at(op, 2);
        const Shape packed = band ? merge(band->packed(op.input(0)), op.input(1)) : Shape();
        if (!band || !packed.has_rank()) return op.input(0).with_rank_at_least(2);
        return merge(op.input(0), joined({leading(packed, packed.rank() - band->packed_rank()), Shape::of_rank(2)}));
      })
      .lower([](Lowering& op) { return unpack(op, Band(op.integers(2)), op.input(1), op.input(0)); })
      .gradient([=](Backprop& op) {
        const Output band = band_of(op, op.input(2));
        return std::vector{with_band(op, op.grad(), zeros_like(band), op.input(2)), band};
      });
}

void define_ops(OpRegistry& registry) {
  for (const char* version : {"V2", "V3"}) define_version(registry, version);
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
