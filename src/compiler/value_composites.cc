// The functions of value.h that are built from the others.
#include <algorithm>

#include "compiler/builder.h"
#include "compiler/distinct_rows.h"
#include "compiler/value.h"

namespace tensormill::ir {
namespace {

// For fewer elements, filling all of a padded array is as quick as filling its borders one by one.
constexpr int64_t kLeastSizeToFillAround = 8192;

int64_t product(const Dims& dims, size_t begin, size_t end) {
  return element_count(Dims(dims.begin() + begin, dims.begin() + end));
}

}  // namespace

Value iota(Builder& builder, const Dims& dims, int axis) {
  Layout layout{dims, Dims(dims.size(), 0)};
  layout.strides[axis] = 1;
  return iota(builder, layout);
}

Value reshape(const Value& x, Dims dims) {
  if (element_count(dims) != x.size()) {
    throw invalid_argument("Cannot reshape a tensor of shape {} to {}", tensormill::to_string(x.dims()),
                           tensormill::to_string(dims));
  }
  return {x.builder(), x.id(), std::move(dims)};
}

Value broadcast_to(const Value& x, const Dims& dims) {
  if (x.dims() == dims) return x;
  if (broadcast(x.dims(), dims).dims() != dims) {
    throw invalid_argument("Cannot broadcast {} to {}", tensormill::to_string(x.dims()), tensormill::to_string(dims));
  }
  const Dims own = row_major_strides(x.dims());
  Layout layout{dims, Dims(dims.size() - own.size(), 0)};
  for (int axis = 0; axis < x.rank(); ++axis) layout.strides.push_back(x.dim(axis) == 1 ? 0 : own[axis]);
  return read(x, layout);
}

Value transpose(const Value& x, const Dims& permutation) {
  const Dims strides = row_major_strides(x.dims());
  Layout layout;
  for (int64_t axis : permutation) {
    layout.extents.push_back(x.dim(axis));
    layout.strides.push_back(strides[normalize_axis(axis, x.rank())]);
  }
  return read(x, layout);
}

Layout slice_layout(const Dims& dims, const Dims& begin, const Dims& extents, const Dims& steps) {
  Layout layout{extents, row_major_strides(dims)};
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    layout.base += begin[axis] * layout.strides[axis];
    if (!steps.empty() && extents[axis] > 1) layout.strides[axis] *= steps[axis];
  }
  return layout;
}

Value slice(const Value& x, const Dims& begin, const Dims& extents, const Dims& steps) {
  return read(x, slice_layout(x.dims(), begin, extents, steps));
}

Value concat(std::span<const Value> parts, int axis) {
  Dims dims = parts.front().dims();
  dims[axis] = 0;
  for (const Value& part : parts) dims[axis] += part.dim(axis);
  Value result = undefined(parts.front().builder(), parts.front().dtype(), dims);
  Dims begin(dims.size(), 0);
  for (const Value& part : parts) {
    result = write(Fn::kCopy, result, part, slice_layout(dims, begin, part.dims()));
    begin[axis] += part.dim(axis);
  }
  return result;
}

Value pad(const Value& x, const Dims& before, const Dims& after, const Operand& filler) {
  Dims dims = x.dims();
  for (int axis = 0; axis < x.rank(); ++axis) dims[axis] += before[axis] + after[axis];
  Value result = full(x.builder(), x.dtype(), dims, filler);
  if (x.size() >= kLeastSizeToFillAround && x.size() >= result.size() / 2) {
    // Each axis has a border on either side, within the borders of the axes before it.
    result = undefined(x.builder(), x.dtype(), dims);
    Dims begin(x.rank(), 0);
    Dims extents = dims;
    for (int axis = 0; axis < x.rank(); ++axis) {
      for (const auto& [first, count] :
           {std::pair<int64_t, int64_t>(0, before[axis]), {dims[axis] - after[axis], after[axis]}}) {
        begin[axis] = first;
        extents[axis] = count;
        result =
            write(Fn::kCopy, result, full(x.builder(), x.dtype(), extents, filler), slice_layout(dims, begin, extents));
      }
      begin[axis] = before[axis];
      extents[axis] = x.dim(axis);
    }
  }
  return write(Fn::kCopy, result, x, slice_layout(dims, before, x.dims()));
}

Value reduce(Fn fn, const Value& x, const Dims& axes, bool keep_dims) {
  Dims kept = x.dims();
  Dims remaining;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (std::ranges::find(axes, axis) == axes.end()) {
      remaining.push_back(kept[axis]);
    } else {
      kept[axis] = 1;
    }
  }
  const Dims& dims = keep_dims ? kept : remaining;
  if (kept == x.dims()) return reshape(x, dims);

  Value terms = widen(x);
  if (fn == Fn::kAdd && terms.dtype() == DType::kFloat32) terms = cast(terms, DType::kFloat64);
  if (fn == Fn::kAdd && terms.dtype() == DType::kComplex64) terms = cast(terms, DType::kComplex128);
  Layout layout{x.dims(), row_major_strides(kept)};
  for (int64_t axis : axes) layout.strides[axis] = 0;
  const Value start = broadcast_to(constant(x.builder(), identity_of(fn, terms.dtype())), dims);
  return cast(write(fn, start, terms, layout), x.dtype());
}

Value gather(const Value& x, const Value& indices, int axis) {
  const int64_t outer = product(x.dims(), 0, axis);
  const int64_t inner = product(x.dims(), axis + 1, x.rank());
  const Value offsets = reshape(cast(indices, DType::kInt64) * inner, {indices.size(), 1});
  Dims dims = x.dims();
  dims.insert(dims.erase(dims.begin() + axis), indices.dims().begin(), indices.dims().end());
  return reshape(read(x, {{outer, indices.size(), inner}, {x.dim(axis) * inner, 0, 1}}, offsets), dims);
}

Value scatter(Fn fn, const Value& base, const Value& indices, const Value& updates) {
  const int64_t inner = product(base.dims(), 1, base.rank());
  const Value offsets = reshape(cast(indices, DType::kInt64) * inner, {indices.size(), 1});
  const Dims rows{indices.size(), inner};
  return write(fn, base, updates.rank() == 0 ? updates : reshape(updates, rows), {rows, {0, 1}}, offsets);
}

Value replace_distinct_rows(const Value& base, const Value& indices, const Value& rows) {
  const Value result = scatter(Fn::kCopy, base, indices, rows);
  if (result.id() != base.id()) base.builder().mark_injective(result.id());
  return result;
}

Value checked_indices(const Value& indices, int64_t limit, const std::string& name) {
  if (limit == 0 && indices.size() > 0) throw invalid_argument("{} cannot point into an empty axis", name);
  const Value wide = cast(indices, DType::kInt64);
  const Value ok = (wide >= 0) & (wide < limit);
  check(ok, fmt::format("{}[{{}}] = {{}} is not in [0, {})", name, limit),
        {iota(indices.builder(), Layout::dense(indices.dims())), indices});
  return select(ok, wide, 0);
}

}  // namespace tensormill::ir
