// The text is in MLIR's generic form, which is the one that StableHLO's specification uses.
#include "stablehlo/module.h"

#include <fmt/format.h>

#include <cmath>
#include <string_view>

#include "base/error.h"

namespace tensormill::stablehlo {
namespace {

std::string element_text(DType dtype) {
  if (dtype == DType::kBool) return "i1";
  if (dtype == DType::kBFloat16) return "bf16";
  const size_t bits = 8 * size_of(dtype);
  if (kFloatTypes.contains(dtype)) return fmt::format("f{}", bits);
  if (kComplexTypes.contains(dtype)) return fmt::format("complex<f{}>", bits / 2);
  if (kIntegerTypes.contains(dtype)) return fmt::format("{}i{}", kUnsignedTypes.contains(dtype) ? "u" : "", bits);
  throw unimplemented("StableHLO has no {} tensors", to_string(dtype));
}

std::string type_text(const Type& type) {
  std::string text = "tensor<";
  for (const int64_t extent : type.dims) text += fmt::format("{}x", extent);
  return text + element_text(type.dtype) + '>';
}

void append_hex(std::string& text, unsigned char byte) {
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  text += kDigits[byte >> 4];
  text += kDigits[byte & 15];
}

std::string quoted(std::string_view name) {
  std::string text = "\"";
  for (const char c : name) {
    if (c >= ' ' && c <= '~' && c != '"' && c != '\\') {
      text += c;
    } else {
      append_hex(text += '\\', c);
    }
  }
  return text + '"';
}

// Scalars are written for people to read, and all else as its bytes. A bool constant is always a scalar.
void append_elements(std::string& text, const Tensor& tensor) {
  const DType dtype = tensor.dtype();
  if (tensor.size() == 0) return;
  if (dtype == DType::kBool) {
    text += *tensor.data<bool>() ? "true" : "false";
  } else if (tensor.size() == 1 && kSignedIntegerTypes.contains(dtype)) {
    text += std::to_string(tensor.integers().front());
  } else if (tensor.size() == 1 && kFloatTypes.contains(dtype) && std::isfinite(tensor.number())) {
    text += fmt::format("{:.{}e}", tensor.number(), dtype == DType::kFloat64 ? 16 : 8);
  } else {
    text += "\"0x";
    for (const char byte : std::string_view(tensor.data<char>(), tensor.bytes())) append_hex(text, byte);
    text += '"';
  }
}

template <typename Item, typename Describe>
std::string listed(const std::vector<Item>& items, Describe describe) {
  std::string text;
  for (const Item& item : items) text += (text.empty() ? "" : ", ") + describe(item);
  return text;
}

std::string type_of(const Array& array) { return type_text(array.type()); }

class Printer {
 public:
  Printer(const std::deque<Operation>& operations, const Block& function)
      : function_(function), names_(operations.size()) {
    std::vector<bool> is_needed(operations.size());
    const auto need = [&](const std::vector<Array>& arrays) {
      for (const Array& array : arrays) is_needed[array.operation->number] = true;
    };
    need(function.results);
    for (auto operation = operations.rbegin(); operation != operations.rend(); ++operation) {
      if (!is_needed[operation->number] || operation->name.empty()) continue;
      need(operation->operands);
      for (const Block* region : operation->regions) need(region->results);
      contents_[operation->block].push_front(&*operation);
    }
  }

  std::string print(const std::vector<std::string>& arguments, const std::vector<std::string>& results) && {
    auto name = arguments.begin();
    const auto named = [&](const std::string& text) {
      return fmt::format("{} {{tensormill.name = {}}}", text, quoted(*name++));
    };
    text_ = "module {\n  func.func public @main(";
    text_ += listed(function_.arguments, [&](const Array& argument) { return named(declare(argument)); });
    name = results.begin();
    text_ += ") -> (" + listed(function_.results, [&](const Array& x) { return named(type_of(x)); }) + ") {\n";
    print_block(function_, "func.return", "    ");
    text_ += "  }\n}\n";
    return std::move(text_);
  }

 private:
  const std::string& define(const Operation& operation) {
    return names_[operation.number] = fmt::format("%{}", defined_++);
  }

  std::string declare(const Array& argument) { return define(*argument.operation) + ": " + type_of(argument); }

  std::string uses(const std::vector<Array>& arrays) const {
    return listed(arrays, [&](const Array& array) {
      const std::string& name = names_[array.operation->number];
      return array.operation->results.size() > 1 ? fmt::format("{}#{}", name, array.index) : name;
    });
  }

  void print_block(const Block& block, std::string_view ending, const std::string& indent) {
    for (const Operation* operation : contents_[&block]) print_operation(*operation, indent);
    text_ +=
        fmt::format("{}\"{}\"({}) : ({}) -> ()\n", indent, ending, uses(block.results), listed(block.results, type_of));
  }

  void print_operation(const Operation& operation, const std::string& indent) {
    const std::string results = listed(operation.results, type_text);
    text_ += indent + define(operation);
    if (operation.results.size() > 1) text_ += fmt::format(":{}", operation.results.size());
    text_ += fmt::format(" = \"{}\"({})", operation.name, uses(operation.operands));
    for (const Block* region : operation.regions) {
      text_ += fmt::format("{}{{\n{}^bb0({}):\n", region == operation.regions.front() ? " (" : ", ", indent,
                           listed(region->arguments, [&](const Array& argument) { return declare(argument); }));
      print_block(*region, "stablehlo.return", indent + "  ");
      text_ += indent + (region == operation.regions.back() ? "})" : "}");
    }
    if (operation.constant) {
      append_elements(text_ += " {value = dense<", operation.constant);
      text_ += fmt::format("> : {}}}", results);
    } else if (!operation.attributes.empty()) {
      text_ += fmt::format(" {{{}}}", operation.attributes);
    }
    text_ += fmt::format(" : ({}) -> ({}) loc({})\n", listed(operation.operands, type_of), results,
                         quoted(operation.location));
  }

  const Block& function_;
  std::map<const Block*, std::deque<const Operation*>> contents_;
  std::vector<std::string> names_;
  int defined_ = 0;
  std::string text_;
};

// Equal for operations that compute the same.
std::string key_of(const Operation& operation) {
  std::string key = operation.name + operation.attributes;
  for (const Array& operand : operation.operands)
    key += fmt::format("%{}#{}", operand.operation->number, operand.index);
  for (const Type& type : operation.results) key += to_string(type.dtype) + to_string(type.dims);
  for (const Block* region : operation.regions) key += fmt::format("^{}", fmt::ptr(region));
  if (const Tensor& tensor = operation.constant) {
    const bool is_short = tensor.size() == 1 && kPlainTypes.contains(tensor.dtype());
    key += is_short ? std::string(tensor.data<char>(), tensor.bytes()) : fmt::format("{}", tensor.data());
  }
  return key;
}

}  // namespace

Block& Module::add_block(const Block& parent) { return blocks_.emplace_back(Block{&parent, parent.depth + 1}); }

Array Module::add_argument(Block& block, Type type) {
  return block.arguments.emplace_back(append({.results = {std::move(type)}}, block));
}

Array Module::add(Operation operation) {
  Array& known = known_[key_of(operation)];
  if (known) return known;
  const Block* block = operation.regions.empty() ? &function() : operation.regions.front()->parent;
  for (const Array& operand : operation.operands) {
    if (operand.operation->block->depth > block->depth) block = operand.operation->block;
  }
  return known = append(std::move(operation), *block);
}

Array Module::append(Operation operation, const Block& block) {
  operation.module = this;
  operation.block = &block;
  operation.number = static_cast<int>(operations_.size());
  operation.location = location_;
  return {&operations_.emplace_back(std::move(operation))};
}

std::string Module::text(const std::vector<std::string>& arguments, const std::vector<std::string>& results) const {
  return Printer(operations_, blocks_.front()).print(arguments, results);
}

}  // namespace tensormill::stablehlo
