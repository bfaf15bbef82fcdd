// A StableHLO function under construction, and its text. One thread uses a module, which owns its operations.
//
// Operations have no effects. So equal ones are shared, each lies in the outermost block that has its operands, and
// only those that the results need are printed.
#pragma once

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "base/tensor.h"

namespace tensormill::stablehlo {

class Module;
struct Operation;

struct Type {
  DType dtype;
  Dims dims;
};

// One result of an operation.
struct Array {
  const Operation* operation = nullptr;  // None for no array at all, which is false as a condition.
  int index = 0;

  explicit operator bool() const { return operation != nullptr; }
  Module& module() const;
  const Type& type() const;
  DType dtype() const { return type().dtype; }
  const Dims& dims() const { return type().dims; }
  int64_t size() const { return element_count(dims()); }
};

// The body of the function, or a region of an operation. It may use the arrays of the blocks around it.
struct Block {
  const Block* parent = nullptr;
  int depth = 0;
  std::vector<Array> arguments;
  std::vector<Array> results;
};

struct Operation {
  std::string name;  // As in "stablehlo.add". Empty for a block's argument.
  std::vector<Array> operands;
  std::vector<Type> results;
  std::string attributes;
  std::vector<const Block*> regions;
  Tensor constant;

  // The module sets these.
  Module* module = nullptr;
  const Block* block = nullptr;
  int number = 0;
  std::string location;
};

class Module {
 public:
  Module() : blocks_(1) {}
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;

  Block& function() { return blocks_.front(); }
  Block& add_block(const Block& parent);
  Array add_argument(Block& block, Type type);

  // Gives its first result.
  Array add(Operation operation);

  // The operations that follow come from the node of this name.
  void set_location(std::string location) { location_ = std::move(location); }

  // With a name for each argument and result of the function.
  std::string text(const std::vector<std::string>& arguments, const std::vector<std::string>& results) const;

 private:
  Array append(Operation operation, const Block& block);

  std::deque<Block> blocks_;
  std::deque<Operation> operations_;
  std::map<std::string, Array> known_;
  std::string location_;
};

inline Module& Array::module() const { return *operation->module; }
inline const Type& Array::type() const { return operation->results[index]; }

}  // namespace tensormill::stablehlo
