// The IR's reads and writes as StableHLO. An affine layout becomes the slices, pads, transposes, broadcasts and
// reductions that a compiler can fuse. Gathers and scatters take the offsets, and the layouts that are nothing simpler.
#pragma once

#include <optional>
#include <vector>

#include "compiler/layout.h"
#include "stablehlo/operations.h"

namespace tensormill::stablehlo {

// A strided slice of an array of extents `dims`.
struct Box {
  Dims dims;
  Dims begin;
  Dims extents;
  Dims steps;
};

// The box whose elements in row-major order are at the layout's positions, if there is one.
std::optional<Box> box_in(const Dims& dims, const ir::Layout& layout);

// Extents for an array of this size, in which a layout has its best chance of being a box.
Dims dims_around(int64_t size, const ir::Layout& layout);

// The same positions, with an axis for each of `dims` if that is possible.
ir::Layout split_like(const ir::Layout& layout, const Dims& dims);

// A view of an int64 array, all of whose elements are multiples of `divisor`.
struct Offsets {
  Array source;
  ir::Layout view;
  int64_t divisor = 0;
};

// These give the layout's extents.
Array iota(Module& module, const ir::Layout& layout);
Array read(const Array& x, const ir::Layout& layout);
Array gather(const Array& x, const ir::Layout& layout, const Offsets& offsets = {});

// These give any extents of the base's size. `filler`, if given, is the scalar that every element of the base is.
Array write(ir::Fn fn, const Array& base, const Array& filler, const Array& x, const ir::Layout& layout);
Array scatter(ir::Fn fn, const Array& base, const Array& x, const ir::Layout& layout, const Offsets& offsets = {},
              bool is_injective = false);

// For each element of `starts`, combines those at the `taps` from it. No array if a window would leave its axis.
Array reduce_windows(ir::Fn fn, const Array& x, const Box& starts, const Box& taps);

}  // namespace tensormill::stablehlo
