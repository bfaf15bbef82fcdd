#include "stablehlo/layouts.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <numeric>

namespace tensormill::stablehlo {
namespace {

using ir::Fn;
using ir::Layout;

Dims without_ones(Dims dims) {
  dims.erase(std::remove(dims.begin(), dims.end(), 1), dims.end());
  return dims;
}

Dims picked(const Dims& dims, const Dims& axes) {
  Dims result;
  for (const int64_t axis : axes) result.push_back(dims[axis]);
  return result;
}

// A layout as a walk forwards through memory, which is then transposed, reversed and broadcast.
struct Walk {
  explicit Walk(const Layout& layout) : forwards{.base = layout.lowest()} {
    for (int axis = 0; axis < layout.rank(); ++axis) {
      if (layout.extents[axis] == 1) continue;
      if (layout.strides[axis] < 0) reversed.push_back(std::ssize(moving));
      (layout.strides[axis] == 0 ? repeated : moving).push_back(axis);
    }
    order.resize(moving.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](int64_t i) { return -std::abs(layout.strides[moving[i]]); });
    for (const int64_t i : order) {
      forwards.extents.push_back(layout.extents[moving[i]]);
      forwards.strides.push_back(std::abs(layout.strides[moving[i]]));
    }
  }

  // In the array's own extents, if that is possible.
  std::optional<Box> box(const Dims& dims) const {
    std::optional<Box> own = box_in(dims, forwards);
    return own ? own : box_in(dims_around(element_count(dims), forwards), forwards);
  }

  Layout forwards;
  Dims repeated;  // Axes of the layout.
  Dims moving;    // The others.
  Dims order;     // Places in `moving`, as `forwards` has them.
  Dims reversed;  // Places in `moving`.
};

Array slice(const Array& x, const Box& box) {
  const Array whole = reshape(x, box.dims);
  if (box.extents == box.dims) return whole;
  Dims limits = box.begin;
  for (size_t axis = 0; axis < limits.size(); ++axis) limits[axis] += (box.extents[axis] - 1) * box.steps[axis] + 1;
  return emit("slice", {whole}, {x.dtype(), box.extents},
              fmt::format("{}, {}, {}", integers("start_indices", box.begin), integers("limit_indices", limits),
                          integers("strides", box.steps)));
}

Array pad(const Array& x, const Array& filler, const Box& box) {
  Dims after = box.dims;
  Dims between = box.steps;
  for (size_t axis = 0; axis < after.size(); ++axis) {
    after[axis] -= box.begin[axis] + (box.extents[axis] - 1) * box.steps[axis] + 1;
    --between[axis];
  }
  return emit("pad", {x, filler}, {x.dtype(), box.dims},
              fmt::format("{}, {}, {}", integers("edge_padding_low", box.begin), integers("edge_padding_high", after),
                          integers("interior_padding", between)));
}

Array scalar(Module& module, DType dtype, int64_t number) {
  return constant(module, Tensor::of_integers(dtype, {number}).reshaped({}));
}

Array filled(const Array& like, int64_t number) {
  return broadcast(scalar(like.module(), like.dtype(), number), like.dims(), {});
}

Array identity(Fn fn, const Array& like) { return constant(like.module(), ir::identity_of(fn, like.dtype())); }

// A read or write as slices that run along one axis from an index each, and take all of the other axes.
class Slices {
 public:
  Slices(const Array& array, const Layout& whole, const Offsets& offsets) {
    Layout layout = whole.collapsed();
    Layout view = offsets.source ? offsets.view : Layout{{layout.size()}, {0}}.collapsed();
    Array source = offsets.source;
    if (!ir::common_refinement(layout.extents, view.extents)) {
      source = read(source, view);
      view = Layout::dense({layout.size()});
    }
    layout = split_like(layout, view.extents);
    view = split_like(view, layout.extents);

    // Takes an axis out of the indices if the offsets do not move along it.
    const auto take = [&](int axis) {
      const int64_t extent = layout.extents[axis];
      for (Dims* dims : {&layout.extents, &layout.strides, &view.extents, &view.strides}) {
        dims->erase(dims->begin() + axis);
      }
      return extent;
    };
    const bool has_rows = layout.rank() > 0 && view.strides.back() == 0 && layout.strides.back() == 1;
    const int64_t width = has_rows ? take(layout.rank() - 1) : 1;
    const bool has_planes =
        layout.rank() > 0 && view.strides[0] == 0 && layout.extents[0] * layout.strides[0] == array.size();
    const int64_t planes = has_planes ? take(0) : 1;
    int64_t unit = std::gcd(std::gcd(width, array.size() / planes), std::gcd(offsets.divisor, layout.base));
    for (const int64_t stride : layout.strides) unit = std::gcd(unit, stride);
    choose_dims(array.dims(), planes, unit);
    sizes_ = dims_;
    sizes_[axis_] = width / unit;

    Array positions = source ? read(source, view) : iota(array.module(), layout);
    if (source && (layout.base != 0 || !layout.collapsed().is_uniform())) {
      positions = map(Fn::kAdd, positions, iota(array.module(), layout));
    }
    if (unit > 1) positions = emit("divide", {positions, filled(positions, unit)}, positions.type());
    count_ = layout.size();
    indices_ = reshape(convert(positions, dims_[axis_] <= INT32_MAX ? DType::kInt32 : DType::kInt64), {count_, 1});
  }

  int64_t count() const { return count_; }

  Array gather(const Array& x) const {
    const std::string sizes = integers("slice_sizes", sizes_);
    if (count_ == 1) return emit("dynamic_slice", with_start({reshape(x, dims_)}), {x.dtype(), sizes_}, sizes);
    return emit("gather", {reshape(x, dims_), indices_}, {x.dtype(), gathered_dims()},
                fmt::format("dimension_numbers = #stablehlo.gather<{}>, {}",
                            axes("offset_dims", "collapsed_slice_dims", "start_index_map"), sizes));
  }

  Array scatter(Fn fn, const Array& base, const Array& x) const {
    const Array whole = reshape(base, dims_);
    if (count_ == 1) {
      const Array part = map(fn, gather(base), reshape(x, sizes_));
      return emit("dynamic_update_slice", with_start({whole, part}), whole.type());
    }
    return emit("scatter", {whole, indices_, reshape(x, gathered_dims())}, whole.type(),
                fmt::format("scatter_dimension_numbers = #stablehlo.scatter<{}>",
                            axes("update_window_dims", "inserted_window_dims", "scatter_dims_to_operand_dims")),
                combiner(base.module(), fn, base.dtype()));
  }

 private:
  void choose_dims(const Dims& own, int64_t planes, int64_t unit) {
    const Dims strides = row_major_strides(own);
    for (axis_ = 0; axis_ < std::ssize(own); ++axis_) {
      if (strides[axis_] == unit && planes * own[axis_] * unit == element_count(own)) break;
    }
    dims_ = own;
    if (axis_ < std::ssize(own)) return;
    dims_ = {planes, element_count(own) / planes / unit, unit};
    axis_ = 1;
  }

  Dims gathered_dims() const {
    Dims dims = sizes_;
    if (sizes_[axis_] == 1) dims.erase(dims.begin() + axis_);
    dims.insert(dims.begin() + axis_, count_);
    return dims;
  }

  std::string axes(const char* window, const char* collapsed, const char* indexed) const {
    Dims kept(gathered_dims().size());
    std::iota(kept.begin(), kept.end(), 0);
    kept.erase(kept.begin() + axis_);
    return fmt::format("{} = [{}], {} = [{}], {} = [{}], index_vector_dim = 1", window, joined(kept), collapsed,
                       joined(sizes_[axis_] == 1 ? Dims{axis_} : Dims()), indexed, axis_);
  }

  std::vector<Array> with_start(std::vector<Array> operands) const {
    const Array index = reshape(indices_, {});
    for (int axis = 0; axis < std::ssize(dims_); ++axis) operands.push_back(axis == axis_ ? index : filled(index, 0));
    return operands;
  }

  Dims dims_;  // Of the array.
  int axis_ = 0;
  Dims sizes_;  // Of one slice.
  int64_t count_ = 0;
  Array indices_;
};

}  // namespace

std::optional<Box> box_in(const Dims& dims, const Layout& given) {
  const Layout layout = given.collapsed();
  const Dims places = row_major_strides(dims);
  Box box{dims, {}, Dims(dims.size(), 1), Dims(dims.size(), 1)};
  for (size_t digit = 0; digit < dims.size(); ++digit) box.begin.push_back(layout.base / places[digit] % dims[digit]);
  int64_t unused = std::ssize(dims);
  for (int axis = layout.rank() - 1; axis >= 0; --axis) {
    // An axis of the layout may run through several of the array's.
    for (int64_t extent = layout.extents[axis], stride = layout.strides[axis]; extent > 1;) {
      int64_t digit = 0;
      while (digit < unused && places[digit] > stride) ++digit;
      if (digit == unused || stride % places[digit] != 0) return std::nullopt;
      const int64_t step = stride / places[digit];
      const bool fits = box.begin[digit] + step * (extent - 1) < dims[digit];
      const int64_t count = fits ? extent : dims[digit] / step;
      if (!fits && (dims[digit] % step != 0 || box.begin[digit] >= step || extent % count != 0)) return std::nullopt;
      box.extents[digit] = count;
      box.steps[digit] = step;
      unused = digit;
      extent /= count;
      stride *= count;
    }
  }
  return box;
}

Dims dims_around(int64_t size, const Layout& layout) {
  Dims dims;
  for (const int64_t stride : layout.strides) {
    const int64_t inner = std::gcd(stride, size);
    dims.push_back(size / inner);
    size = inner;
  }
  dims.push_back(size);
  return without_ones(dims);
}

Layout split_like(const Layout& given, const Dims& dims) {
  Layout layout = given.collapsed();
  const Dims wanted = without_ones(dims);
  const std::optional<Dims> finer = ir::common_refinement(layout.extents, wanted);
  if (!finer) return layout;
  const Dims& extents = *finer == wanted ? dims : *finer;
  return {extents, layout.strides_over(extents), layout.base};
}

Array iota(Module& module, const Layout& layout) {
  const Type type{DType::kInt64, layout.extents};
  Array total = layout.base == 0 ? Array() : broadcast(scalar(module, type.dtype, layout.base), type.dims, {});
  for (int axis = 0; axis < layout.rank(); ++axis) {
    if (layout.strides[axis] == 0 || layout.extents[axis] == 1) continue;
    Array term = module.add({"stablehlo.iota", {}, {type}, fmt::format("iota_dimension = {} : i64", axis)});
    if (layout.strides[axis] != 1) term = map(Fn::kMul, term, filled(term, layout.strides[axis]));
    total = total ? map(Fn::kAdd, total, term) : term;
  }
  return total ? total : broadcast(scalar(module, type.dtype, 0), type.dims, {});
}

Array read(const Array& x, const Layout& layout) {
  const Walk walk(layout);
  const std::optional<Box> box = walk.box(x.dims());
  const Array part = box ? reshape(slice(x, *box), walk.forwards.extents) : gather(x, walk.forwards);
  Dims back(walk.order.size());
  for (size_t i = 0; i < back.size(); ++i) back[walk.order[i]] = static_cast<int64_t>(i);
  return broadcast(reverse(transpose(part, back), walk.reversed), layout.extents, walk.moving);
}

Array gather(const Array& x, const Layout& layout, const Offsets& offsets) {
  return reshape(Slices(x, layout, offsets).gather(x), layout.extents);
}

Array write(Fn fn, const Array& base, const Array& filler, const Array& x, const Layout& given) {
  const Layout layout = split_like(given, x.dims());
  const Walk walk(layout);
  if (fn == Fn::kCopy && !layout.is_injective()) return scatter(fn, base, x, layout);
  Module& module = x.module();
  Array part = reshape(x, layout.extents);
  if (!walk.repeated.empty()) {
    Dims kept = layout.extents;
    for (auto axis = walk.repeated.rbegin(); axis != walk.repeated.rend(); ++axis) kept.erase(kept.begin() + *axis);
    part = emit("reduce", {part, identity(fn, x)}, {x.dtype(), kept}, integers("dimensions", walk.repeated),
                combiner(module, fn, x.dtype()));
  }
  part = transpose(reverse(reshape(part, picked(layout.extents, walk.moving)), walk.reversed), walk.order);

  const std::optional<Box> box = walk.box(base.dims());
  if (!box) return scatter(fn, base, part, walk.forwards, {}, walk.forwards.is_injective());
  const bool replaces = fn == Fn::kCopy || (filler && filler.operation == identity(fn, x).operation);
  if (!replaces) part = map(fn, slice(base, *box), reshape(part, box->extents));
  if (box->extents == box->dims) return part;
  part = reshape(part, box->extents);
  if (filler) return pad(part, filler, *box);
  const Array whole = reshape(base, box->dims);
  if (std::ranges::count(box->steps, 1) == std::ssize(box->steps)) {
    std::vector operands{whole, part};
    for (const int64_t first : box->begin) operands.push_back(scalar(module, DType::kInt64, first));
    return emit("dynamic_update_slice", operands, whole.type());
  }
  const auto truth = [&](bool value) { return constant(module, Tensor::scalar(value)); };
  const Array is_new = pad(broadcast(truth(true), box->extents, {}), truth(false), *box);
  return select(is_new, pad(part, identity(Fn::kAdd, x), *box), whole);
}

Array scatter(Fn fn, const Array& base, const Array& x, const Layout& layout, const Offsets& offsets,
              bool is_injective) {
  const Slices slices(base, layout, offsets);
  if (fn != Fn::kCopy || is_injective || slices.count() == 1) return slices.scatter(fn, base, x);
  // The last of several writes to one place must win, and StableHLO gives them no order. So only one value goes there.
  const Array turns = iota(x.module(), Layout::dense({x.size()}));
  const Array never = broadcast(scalar(x.module(), DType::kInt64, 0), base.dims(), {});
  const Offsets last{slices.gather(slices.scatter(Fn::kMax, never, turns)), Layout::dense({x.size()}), 1};
  return slices.scatter(fn, base, gather(x, {{x.size()}, {0}}, last));
}

Array reduce_windows(Fn fn, const Array& x, const Box& starts, const Box& taps) {
  Box covered{starts.dims, starts.begin, {}, Dims(starts.dims.size(), 1)};
  for (size_t axis = 0; axis < starts.dims.size(); ++axis) {
    const int64_t span = (taps.extents[axis] - 1) * taps.steps[axis] + 1;
    covered.extents.push_back((starts.extents[axis] - 1) * starts.steps[axis] + span);
    if (starts.begin[axis] + covered.extents[axis] > starts.dims[axis]) return {};
  }
  return emit("reduce_window", {slice(x, covered), identity(fn, x)}, {x.dtype(), starts.extents},
              fmt::format("{}, {}, {}", integers("window_dimensions", taps.extents),
                          integers("window_strides", starts.steps), integers("window_dilations", taps.steps)),
              combiner(x.module(), fn, x.dtype()));
}

}  // namespace tensormill::stablehlo
