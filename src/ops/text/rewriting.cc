// Ops that make a string of each element: formats, regular expressions and encodings.
#include "ops/text/rewriting.h"

#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <complex>
#include <cstdio>

#include "formats/byte_stream.h"
#include "ops/text/elements.h"

namespace tensormill::ops {
namespace {

constexpr int64_t kWidestNumber = 1 << 16;

template <typename Number>
std::string print(const std::string& format, Number number) {
  // The default for floats gets the same text from to_chars, several times as fast.
  if (std::is_floating_point_v<Number> && format == "%f") {
    std::array<char, 64> digits;
    const auto [end, error] = std::to_chars(digits.data(), digits.data() + digits.size(), static_cast<double>(number),
                                            std::chars_format::fixed, 6);
    if (error == std::errc()) return {digits.data(), end};
  }
  std::string text(32, '\0');
  for (bool fits = false; !fits;) {
    const size_t length = std::snprintf(text.data(), text.size() + 1, format.c_str(), number);
    fits = length <= text.size();
    text.resize(length);
  }
  return text;
}

// What AsString's attributes ask of printf.
std::string number_format(const OpContext& op) {
  const auto& fill = op.attr<std::string>("fill");
  const int64_t width = op.attr<int64_t>("width");
  const int64_t precision = op.attr<int64_t>("precision");
  const bool is_scientific = op.attr<bool>("scientific");
  const bool is_shortest = op.attr<bool>("shortest");
  const bool has_fraction = (kFloatTypes | kComplexTypes).contains(op.attr<DType>("T"));
  if (fill.size() > 1 || fill.find_first_not_of(" +-0#") != std::string::npos) {
    throw invalid_argument("The fill must be one of ' ', '+', '-', '0' and '#', not {}", excerpt(fill));
  }
  if (std::max(width, precision) > kWidestNumber) throw invalid_argument("Width and precision are at most 65536");
  if (is_scientific && is_shortest) throw invalid_argument("Cannot select both scientific and shortest notation");
  if (!has_fraction && (is_scientific || is_shortest || precision >= 0)) {
    throw invalid_argument("precision, scientific and shortest are only for floating-point numbers");
  }
  std::string format = "%" + fill;
  if (width > 0) format += std::to_string(width);
  if (precision >= 0) format += "." + std::to_string(precision);
  return format + (!has_fraction ? "lld" : is_shortest ? "g" : is_scientific ? "e" : "f");
}

template <typename Real>
std::string print_complex(const std::string& format, std::complex<Real> z) {
  return fmt::format("({},{})", print(format, double{z.real()}), print(format, double{z.imag()}));
}

Tensor as_string(KernelContext& op) {
  const Tensor& input = op.input(0);
  const std::string format = number_format(op);
  const auto spell = [&](int64_t i) -> std::string {
    switch (input.dtype()) {
      case DType::kBool: return input.data<bool>()[i] ? "true" : "false";
      case DType::kComplex64: return print_complex(format, input.data<std::complex<float>>()[i]);
      case DType::kComplex128: return print_complex(format, input.data<std::complex<double>>()[i]);
      case DType::kString:
        return fmt::format("{:>{}}", strings_of(input)[i], std::max<int64_t>(op.attr<int64_t>("width"), 0));
      case DType::kUInt64:
        return print<unsigned long long>(format.substr(0, format.size() - 1) + 'u', input.data<uint64_t>()[i]);
      case DType::kInt64: return print<long long>(format, input.data<int64_t>()[i]);
      default:
        return kFloatTypes.contains(input.dtype()) ? print(format, input.number(i))
                                                   : print(format, static_cast<long long>(input.number(i)));
    }
  };
  return tabulate(input.dims(), spell);
}

// In nested brackets, with `ends` entries at each end of a longer axis; or with all, if that is negative.
void summarize(const Tensor& tensor, int64_t ends, int axis, int64_t position, std::string& text) {
  if (axis == tensor.rank()) {
    text += spell_element(tensor, position);
    return;
  }
  const int64_t extent = tensor.dims()[axis];
  const int inner_axes = tensor.rank() - axis - 1;
  const std::string gap = inner_axes == 0 ? " " : std::string(inner_axes, '\n') + std::string(axis + 1, ' ');
  text += '[';
  for (int64_t i = 0; i < extent && tensor.size() > 0; ++i) {
    if (i > 0) text += gap;
    if (i == ends && i < extent - ends) {
      text += "...";
      i = extent - ends - 1;
    } else {
      summarize(tensor, ends, axis + 1, (position * extent) + i, text);
    }
  }
  text += ']';
}

// The text around the placeholders.
std::vector<std::string_view> template_pieces(const OpContext& op) {
  std::string_view rest = op.attr<std::string>("template");
  const auto& placeholder = op.attr<std::string>("placeholder");
  if (placeholder.empty()) throw invalid_argument("The placeholder is empty");
  std::vector<std::string_view> pieces;
  for (size_t at = 0; (at = rest.find(placeholder)) != std::string_view::npos;) {
    pieces.push_back(rest.substr(0, at));
    rest.remove_prefix(at + placeholder.size());
  }
  if (std::ssize(pieces) != op.input_count()) {
    throw invalid_argument("The template has {} placeholders for {} tensors", pieces.size(), op.input_count());
  }
  pieces.push_back(rest);
  return pieces;
}

Tensor string_format(KernelContext& op) {
  const std::vector<std::string_view> pieces = template_pieces(op);
  std::string text(pieces.front());
  for (int i = 0; i < op.input_count(); ++i) {
    summarize(op.input(i), op.attr<int64_t>("summarize"), 0, 0, text);
    text += pieces[i + 1];
  }
  return Tensor::scalar(std::move(text));
}

// Compiling costs far more than matching, and a pipeline asks for the same few patterns at each record. Each thread
// has its own, since threads that shared one would queue for its lock.
const RE2& compiled(const std::string& pattern) {
  constexpr size_t kKept = 32;
  thread_local std::vector<std::unique_ptr<RE2>> recent;
  const auto found = std::ranges::find(recent, pattern, &RE2::pattern);
  if (found != recent.end()) return **found;
  auto regex = std::make_unique<RE2>(pattern, RE2::Quiet);
  if (!regex->ok()) throw invalid_argument("Invalid pattern: {}, error: {}", pattern, regex->error());
  if (recent.size() == kKept) recent.erase(recent.begin());
  return *recent.emplace_back(std::move(regex));
}

Tensor replace(const KernelContext& op, const std::string& pattern, const std::string& rewrite) {
  if (std::string problem; !compiled(pattern).CheckRewriteString(rewrite, &problem)) {
    throw invalid_argument("{}", problem);
  }
  return map_strings(op.input(0), [&, is_global = op.attr<bool>("replace_global")](std::string text) {
    if (is_global) {
      RE2::GlobalReplace(&text, compiled(pattern), rewrite);
    } else {
      RE2::Replace(&text, compiled(pattern), rewrite);
    }
    return text;
  });
}

Tensor full_match(const KernelContext& op, const std::string& pattern) {
  compiled(pattern);  // A bad pattern is an error even if there is no text.
  return map_strings(op.input(0), [&](const std::string& text) { return RE2::FullMatch(text, compiled(pattern)); });
}

void define_ops(OpRegistry& registry) {
  registry.op("AsString")
      .input("input: T")
      .output("output: string")
      .attr("T", kPlainTypes | DTypeSet{DType::kString})
      .attr("precision: int", -1)
      .attr("scientific: bool", false)
      .attr("shortest: bool", false)
      .attr("width: int", -1)
      .attr("fill: string", "")
      .shape(same_as_input)
      .kernel(as_string)
      .no_gradient();

  registry.op("StringFormat")
      .input("inputs: T")
      .output("output: string")
      .attr("T: list(type)")
      .attr("template: string", "%s")
      .attr("placeholder: string", "%s")
      .attr("summarize: int", 3)
      .shape([](const Inference& op) {
        template_pieces(op);
        return Shape::scalar();
      })
      .kernel(string_format)
      .no_gradient();

  string_map_op(registry, "RegexReplace")
      .input("pattern: string")
      .input("rewrite: string")
      .attr("replace_global: bool", true)
      .kernel([](KernelContext& op) { return replace(op, only_string(op.input(1)), only_string(op.input(2))); });
  string_map_op(registry, "StaticRegexReplace")
      .attr("pattern: string")
      .attr("rewrite: string")
      .attr("replace_global: bool", true)
      .kernel([](KernelContext& op) {
        return replace(op, op.attr<std::string>("pattern"), op.attr<std::string>("rewrite"));
      });
  string_map_op(registry, "RegexFullMatch", "output: bool").input("pattern: string").kernel([](KernelContext& op) {
    return full_match(op, only_string(op.input(1)));
  });
  string_map_op(registry, "StaticRegexFullMatch", "output: bool").attr("pattern: string").kernel([](KernelContext& op) {
    return full_match(op, op.attr<std::string>("pattern"));
  });

  string_map_op(registry, "EncodeBase64").attr("pad: bool", false).kernel([](KernelContext& op) {
    return map_strings(op.input(0), [pads = op.attr<bool>("pad")](const std::string& bytes) {
      std::string text = absl::WebSafeBase64Escape(bytes);
      if (pads) text.append(-text.size() % 4, '=');
      return text;
    });
  });
  string_map_op(registry, "DecodeBase64").kernel([](KernelContext& op) {
    return map_strings(op.input(0), [](const std::string& text) {
      if (std::string bytes; absl::WebSafeBase64Unescape(text, &bytes)) return bytes;
      throw invalid_argument("{} is not web-safe base64, which has - and _ for + and /", excerpt(text));
    });
  });
  string_map_op(registry, "DecodeCompressed", "output: string", "bytes: string")
      .attr("compression_type: string", "")
      .kernel([](KernelContext& op) {
        const Compression compression = parse_compression(op.attr<std::string>("compression_type"));
        return map_strings(op.input(0), [&](std::string_view bytes) { return decompress(bytes, compression); });
      });
}

const OpFamily kFamily(define_ops);

}  // namespace

std::string spell_element(const Tensor& tensor, int64_t i) {
  switch (tensor.dtype()) {
    case DType::kString: return '"' + absl::CEscape(strings_of(tensor)[i]) + '"';
    case DType::kInt64: return std::to_string(tensor.data<int64_t>()[i]);
    case DType::kUInt64: return std::to_string(tensor.data<uint64_t>()[i]);
    case DType::kComplex64: return print_complex("%g", tensor.data<std::complex<float>>()[i]);
    case DType::kComplex128: return print_complex("%g", tensor.data<std::complex<double>>()[i]);
    case DType::kResource:
    case DType::kVariant: return "?";
    default: break;
  }
  const double number = tensor.number(i);
  const bool is_single = tensor.dtype() == DType::kFloat32 || kHalfTypes.contains(tensor.dtype());
  const std::string brief = print(is_single ? "%.6g" : "%.15g", number);
  const double read = is_single ? std::strtof(brief.c_str(), nullptr) : std::strtod(brief.c_str(), nullptr);
  return read == number ? brief : print(is_single ? "%.9g" : "%.17g", number);
}

}  // namespace tensormill::ops
