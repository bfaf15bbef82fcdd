// Numbers out of text and bytes.
#include <absl/strings/numbers.h>

#include <algorithm>
#include <cstring>

#include "ops/text/elements.h"

namespace tensormill::ops {

bool parse_number(std::string_view text, const Tensor& into, int64_t index) {
  const absl::string_view digits(text.data(), text.size());
  switch (into.dtype()) {
    case DType::kFloat32: return absl::SimpleAtof(digits, into.data<float>() + index);
    case DType::kFloat64: return absl::SimpleAtod(digits, into.data<double>() + index);
    case DType::kInt32: return absl::SimpleAtoi(digits, into.data<int32_t>() + index);
    case DType::kInt64: return absl::SimpleAtoi(digits, into.data<int64_t>() + index);
    default: return false;
  }
}

namespace {

Tensor decode_raw(KernelContext& op) {
  const std::span<const std::string> strings = strings_of(op.input(0));
  const DType dtype = op.attr<DType>("out_type");
  const size_t length = strings.empty() ? 0 : strings.front().size();
  if (length % size_of(dtype) != 0) {
    throw invalid_argument("Input to DecodeRaw has length {} that is not a multiple of {}, the size of {}", length,
                           size_of(dtype), to_string(dtype));
  }
  Dims dims = op.input(0).dims();
  dims.push_back(static_cast<int64_t>(length / size_of(dtype)));
  const Tensor result(dtype, dims);
  parallel_ranges(std::ssize(strings), kLeastStringsOfTask, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      if (strings[i].size() != length) {
        throw invalid_argument("DecodeRaw needs strings of one size, but element {} has {} bytes and the first has {}",
                               i, strings[i].size(), length);
      }
      strings[i].copy(result.data<char>() + i * length, length);
    }
  });
  if (dtype == DType::kBool) {
    for (uint8_t& byte : result.elements<uint8_t>()) byte = byte != 0 ? 1 : 0;
  } else if (!op.attr<bool>("little_endian")) {
    const size_t width = size_of(dtype) / (kComplexTypes.contains(dtype) ? 2 : 1);
    for (size_t i = 0; i < result.bytes(); i += width) std::ranges::reverse(std::span(result.data<char>() + i, width));
  }
  return result;
}

Tensor string_to_number(KernelContext& op) {
  const Tensor result(op.attr<DType>("out_type"), op.input(0).dims());
  parallel_ranges(result.size(), kLeastStringsOfTask, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const std::string& text = strings_of(op.input(0))[i];
      if (!parse_number(text, result, i)) {
        throw invalid_argument("Could not correctly convert string {} to {}", excerpt(text), to_string(result.dtype()));
      }
    }
  });
  return result;
}

void define_ops(OpRegistry& registry) {
  registry.op("DecodeRaw")
      .input("bytes: string")
      .output("output: out_type")
      .attr("out_type", kPlainTypes)
      .attr("little_endian: bool", true)
      .shape([](const Inference& op) {
        Dims dims = op.input(0).dims();
        dims.push_back(kUnknown);
        return op.input(0).has_rank() ? Shape(dims) : Shape();
      })
      .kernel(decode_raw)
      .no_gradient();

  registry.op("StringToNumber")
      .input("string_tensor: string")
      .output("output: out_type")
      .attr("out_type", kSpelledTypes, DType::kFloat32)
      .shape(same_as_input)
      .kernel(string_to_number)
      .no_gradient();
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
