// Text as code points: decoding, encoding, scripts and case. ICU has the tables.
#include <absl/functional/function_ref.h>
#include <unicode/ucasemap.h>
#include <unicode/ucnv.h>
#include <unicode/uscript.h>
#include <unicode/utf16.h>
#include <unicode/utf8.h>

#include "ops/ragged/splits.h"
#include "ops/text/elements.h"

namespace tensormill::ops {
namespace {

constexpr int64_t kReplacementCharacter = 0xFFFD;

bool is_code_point(int64_t point) { return point >= 0 && point <= 0x10FFFF && !U_IS_SURROGATE(point); }

// ICU counts bytes in an int32, and a change of case may make a text three times as long.
int32_t length_of(std::string_view text) {
  if (text.size() > INT32_MAX / 4) throw invalid_argument("A string of {} bytes is too long", text.size());
  return static_cast<int32_t>(text.size());
}

// What the op puts in the place of something malformed, if anything.
std::optional<UChar32> substitute(const OpContext& op, const std::string& what) {
  const auto& policy = op.attr<std::string>("errors");
  if (policy == "strict") throw invalid_argument("{} is not valid Unicode", what);
  return policy == "ignore" ? std::nullopt : std::optional(static_cast<UChar32>(op.attr<int64_t>("replacement_char")));
}

class Decoder {
 public:
  explicit Decoder(const OpContext& op) : op_(op), drops_controls_(op.attr<bool>("replace_control_characters")) {
    const auto& encoding = op.attr<std::string>("input_encoding");
    // ICU would look for a name with a slash among the files.
    UErrorCode status = encoding.find('/') == std::string::npos ? U_ZERO_ERROR : U_ILLEGAL_ARGUMENT_ERROR;
    converter_.reset(ucnv_open(encoding.c_str(), &status));
    ucnv_setToUCallBack(converter_.get(), UCNV_TO_U_CALLBACK_STOP, nullptr, nullptr, nullptr, &status);
    if (status > U_ZERO_ERROR) throw invalid_argument("There is no encoding called {}", excerpt(encoding));
  }

  // Visits each code point, with the place of its first byte.
  void decode(const std::string& text, absl::FunctionRef<void(UChar32, int64_t)> visit) {
    ucnv_resetToUnicode(converter_.get());
    const char* const end = text.data() + length_of(text);
    for (const char* next = text.data(); next < end;) {
      const int64_t start = next - text.data();
      UErrorCode status = U_ZERO_ERROR;
      std::optional point = ucnv_getNextUChar(converter_.get(), &next, end, &status);
      if (status == U_INDEX_OUTOFBOUNDS_ERROR) return;  // What was left, such as a byte-order mark, is no character.
      if (status > U_ZERO_ERROR || (drops_controls_ && point < ' ')) point = substitute(op_, excerpt(text));
      if (point) visit(*point, start);
    }
  }

 private:
  const OpContext& op_;
  bool drops_controls_;
  std::unique_ptr<UConverter, decltype(&ucnv_close)> converter_{nullptr, ucnv_close};
};

void append_big_endian(uint32_t unit, int bytes, std::string& text) {
  while (bytes-- > 0) text += static_cast<char>(unit >> (8 * bytes));
}

void append(UChar32 point, std::string_view encoding, std::string& text) {
  if (encoding == "UTF-8") {
    std::array<uint8_t, U8_MAX_LENGTH> bytes{};
    size_t count = 0;
    U8_APPEND_UNSAFE(bytes, count, point);
    text.append(bytes.begin(), bytes.begin() + count);
  } else if (encoding == "UTF-32-BE") {
    append_big_endian(point, 4, text);
  } else if (U_IS_BMP(point)) {
    append_big_endian(point, 2, text);
  } else {
    append_big_endian((uint32_t{U16_LEAD(point)} << 16) | U16_TRAIL(point), 4, text);
  }
}

std::vector<Tensor> decode(KernelContext& op) {
  Decoder decoder(op);
  Dims splits{0};
  Dims points;
  Dims starts;
  for (const std::string& text : strings_of(op.input(0))) {
    decoder.decode(text, [&](UChar32 point, int64_t start) {
      points.push_back(point);
      starts.push_back(start);
    });
    splits.push_back(std::ssize(points));
  }
  std::vector results{Tensor::of_integers(op.attr<DType>("Tsplits"), splits),
                      Tensor::of_integers(DType::kInt32, points)};
  if (op.node().output_count() == 3) results.push_back(Tensor::of_integers(DType::kInt64, starts));
  return results;
}

Tensor encode(KernelContext& op) {
  const Dims splits = checked_splits(op.input(1), op.input(0).size());
  const auto& encoding = op.attr<std::string>("output_encoding");
  const Tensor result(DType::kString, op.output_shape(0).dims());
  for (int64_t row = 0; row < result.size(); ++row) {
    for (int64_t i = splits[row]; i < splits[row + 1]; ++i) {
      const UChar32 given = op.input(0).data<int32_t>()[i];
      const std::optional point = is_code_point(given) ? given : substitute(op, std::to_string(given));
      if (point) append(*point, encoding, result.data<std::string>()[row]);
    }
  }
  return result;
}

Tensor transcode(KernelContext& op) {
  Decoder decoder(op);
  const auto& encoding = op.attr<std::string>("output_encoding");
  return map_strings(
      op.input(0),
      [&](const std::string& text) {
        std::string result;
        decoder.decode(text, [&](UChar32 point, int64_t /*start*/) { append(point, encoding, result); });
        return result;
      },
      kOnOneThread);
}

Tensor scripts(KernelContext& op) {
  const Tensor result(DType::kInt32, op.input(0).dims());
  std::ranges::transform(op.input(0).elements<int32_t>(), result.data<int32_t>(), [](UChar32 point) {
    UErrorCode status = U_ZERO_ERROR;
    return uscript_getScript(point, &status);
  });
  return result;
}

// Without an encoding only ASCII letters change.
Tensor change_case(KernelContext& op, bool to_upper) {
  const auto& encoding = op.attr<std::string>("encoding");
  if (encoding.empty()) {
    return map_strings(op.input(0), [first = to_upper ? 'a' : 'A'](std::string text) {
      // Unlike a look-up in a table, this runs in vectors.
      std::ranges::transform(text, text.begin(), [first](char byte) {
        return static_cast<char>(static_cast<uint8_t>(byte - first) < 26 ? byte ^ ('a' - 'A') : byte);
      });
      return text;
    });
  }
  if (encoding != "utf-8") throw invalid_argument("The encoding must be empty or 'utf-8', not {}", excerpt(encoding));
  UErrorCode status = U_ZERO_ERROR;
  const std::unique_ptr<UCaseMap, decltype(&ucasemap_close)> map(ucasemap_open("", 0, &status), ucasemap_close);
  return map_strings(
      op.input(0),
      [&](const std::string& text) {
        const int32_t room = 3 * length_of(text) + 1;
        std::string result(room, '\0');
        const int32_t length = (to_upper ? ucasemap_utf8ToUpper : ucasemap_utf8ToLower)(
            map.get(), result.data(), room, text.data(), length_of(text), &status);
        if (status > U_ZERO_ERROR) throw internal_error("Cannot change the case of text: {}", u_errorName(status));
        return result.substr(0, length);
      },
      kOnOneThread);
}

void check_replacement(const Inference& op) {
  const int64_t point = op.attr<int64_t>("replacement_char");
  if (!is_code_point(point)) throw invalid_argument("replacement_char {} is not a code point", point);
}

void define_ops(OpRegistry& registry) {
  const auto conversion = [&](const std::string& name) -> OpDef& {
    return registry.op(name)
        .attr("errors: {strict, replace, ignore}", "replace")
        .attr("replacement_char: int", kReplacementCharacter)
        .no_gradient();
  };
  const auto reading = [&](const std::string& name) -> OpDef& {
    return conversion(name)
        .input("input: string")
        .attr("input_encoding: string")
        .attr("replace_control_characters: bool", false);
  };
  const auto decoding = [&](const std::string& name) -> OpDef& {
    return reading(name)
        .output("row_splits: Tsplits")
        .output("char_values: int32")
        .attr("Tsplits", kIndexTypes, DType::kInt64)
        .shape([](const Inference& op) {
          check_replacement(op);
          std::vector shapes(op.node().output_count(), Shape{kUnknown});
          shapes[0] = splits_shape(op.input(0).size());
          return shapes;
        })
        .kernel(decode);
  };
  decoding("UnicodeDecode");
  decoding("UnicodeDecodeWithOffsets").output("char_to_byte_starts: int64");

  constexpr std::string_view kOutputEncoding = "output_encoding: {UTF-8, UTF-16-BE, UTF-32-BE}";
  reading("UnicodeTranscode")
      .output("output: string")
      .attr(kOutputEncoding)
      .shape([](const Inference& op) {
        check_replacement(op);
        return op.input(0);
      })
      .kernel(transcode);

  conversion("UnicodeEncode")
      .input("input_values: int32")
      .input("input_splits: Tsplits")
      .output("output: string")
      .attr(kOutputEncoding)
      .attr("Tsplits", kIndexTypes, DType::kInt64)
      .shape([](const Inference& op) {
        check_replacement(op);
        op.input(0).with_rank(1);
        return Shape{row_count(op.input(1))};
      })
      .kernel(encode);

  string_map_op(registry, "UnicodeScript", "output: int32", "input: int32").kernel(scripts);

  for (const bool to_upper : {false, true}) {
    string_map_op(registry, to_upper ? "StringUpper" : "StringLower")
        .attr("encoding: string", "")
        .kernel([to_upper](KernelContext& op) { return change_case(op, to_upper); });
  }
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
