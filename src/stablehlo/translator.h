// Translates a builder's instructions into a module as they are added. One thread uses it, and both must outlast it.
//
// The IR is flat, and a compiler for StableHLO does better with a model's own shapes. So each instruction keeps the
// extents that it was last asked for, and the views that meet it are made to fit.
#pragma once

#include <vector>

#include "compiler/builder.h"
#include "stablehlo/layouts.h"

namespace tensormill::stablehlo {

class Translator {
 public:
  Translator(ir::Builder& builder, Module& module) : builder_(builder), module_(module) {}

  // A new input of the builder, which stands for the array.
  ir::Value input(const Array& array);

  // The array of a value, with its extents. This translates all the instructions before it too.
  Array operator()(const ir::Value& value);

 private:
  struct Known {
    Array array;
    Array filler;         // The scalar that all its elements are, if there is one.
    int64_t divisor = 1;  // Of all its elements, if they are int64.
  };

  Array array(ir::Id id, const Dims& dims) const;
  Dims dims_for(int64_t size) const;
  Offsets offsets_of(const ir::Instruction& access) const;
  Array filler_of(const ir::Instruction& instruction, const Array& result) const;
  int64_t divisor_of(const ir::Instruction& instruction) const;

  Array translate(const ir::Instruction& instruction) const;
  Array translate_view(const ir::Instruction& view, const Dims& dims) const;
  Array translate_map(const ir::Instruction& map) const;
  Array translate_write(const ir::Instruction& write, ir::Id terms, const Array& base, const Array& filler) const;

  // Several instructions that are one operation. Each gives no array unless the instruction ends such a pattern.
  Array as_float32_sum(const ir::Instruction& cast) const;
  Array as_unrolled_windows(const ir::Instruction& map) const;
  Array as_windows(const ir::Instruction& write, ir::Id terms, const Array& base, const Array& filler) const;
  Array as_concatenation(const ir::Instruction& write) const;

  ir::Builder& builder_;
  Module& module_;
  std::vector<Known> known_;  // For each instruction so far.
  Dims goal_;                 // The extents of the value that is being asked for.
};

}  // namespace tensormill::stablehlo
