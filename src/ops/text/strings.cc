// Joining, splitting and cutting strings.
#include <absl/functional/function_ref.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "base/thread_pool.h"
#include "ops/array/extents.h"
#include "ops/math/elementwise.h"
#include "ops/text/elements.h"

namespace tensormill::ops {
namespace {

constexpr std::string_view kSpaces = " \t\n\v\f\r";

std::string_view without_leading_spaces(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(kSpaces), text.size()));
}

// The row-major positions that a walk over `dims` reaches with these strides.
Dims positions(const Dims& dims, const Dims& strides) {
  Dims reached{0};
  if (element_count(dims) == 0) return {};
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    Dims longer;
    longer.reserve(reached.size() * dims[axis]);
    for (const int64_t start : reached) {
      for (int64_t i = 0; i < dims[axis]; ++i) longer.push_back(start + (i * strides[axis]));
    }
    reached = std::move(longer);
  }
  return reached;
}

// Scalars join with anything. The others have one shape.
Shape joined_shape(const Inference& op) {
  if (op.input_count() == 0) throw invalid_argument("There must be something to join");
  const bool are_scalars = std::ranges::all_of(op.inputs(), [](const Shape& shape) { return shape.rank() == 0; });
  Shape result = are_scalars ? Shape::scalar() : Shape();
  for (const Shape& shape : op.inputs()) {
    if (shape.rank() > 0) result = merge(result, shape);
  }
  return result;
}

Tensor string_join(KernelContext& op) {
  const auto& separator = op.attr<std::string>("separator");
  return tabulate(op.output_shape(0).dims(), [&, parts = op.inputs()](int64_t i) {
    const auto text_of = [i](const Tensor& part) -> const std::string& {
      return strings_of(part)[part.rank() == 0 ? 0 : i];
    };
    size_t size = separator.size() * (parts.size() - 1);
    for (const Tensor& part : parts) size += text_of(part).size();
    std::string joined(size, '\0');
    char* next = joined.data();
    for (const Tensor& part : parts) {
      if (&part != parts.data()) next += separator.copy(next, separator.size());
      next += text_of(part).copy(next, std::string::npos);
    }
    return joined;
  });
}

Shape reduced_shape(const Inference& op) {
  const bool keeps_dims = op.attr<bool>("keep_dims");
  const std::optional<Dims> axes = op.integers(1);
  if (!op.input(0).has_rank()) return {};
  if (!axes) return keeps_dims ? Shape::of_rank(op.input(0).rank()) : Shape();
  constexpr int64_t kReduced = -2;
  Dims dims;
  Dims marked = op.input(0).dims();
  for (const int64_t axis : *axes) {
    if (std::exchange(marked[normalize_axis(axis, op.input(0).rank())], kReduced) == kReduced) {
      throw invalid_argument("Duplicate reduction dimension {}", axis);
    }
  }
  for (const int64_t extent : marked) {
    if (extent != kReduced || keeps_dims) dims.push_back(extent == kReduced ? 1 : extent);
  }
  return dims;
}

// The axis that is listed first is joined first.
Tensor reduce_join(KernelContext& op) {
  const Tensor& input = op.input(0);
  const auto& separator = op.attr<std::string>("separator");
  const Dims strides = row_major_strides(input.dims());
  Dims kept = input.dims();
  Dims joined_dims;
  Dims joined_strides;
  for (const int64_t listed : op.input(1).integers()) {
    const int axis = normalize_axis(listed, input.rank());
    joined_dims.insert(joined_dims.begin(), std::exchange(kept[axis], 1));
    joined_strides.insert(joined_strides.begin(), strides[axis]);
  }
  const Tensor result(DType::kString, op.output_shape(0).dims());
  if (input.size() == 0) return result;
  const Dims offsets = positions(joined_dims, joined_strides);
  auto* joined = result.data<std::string>();
  for (const int64_t start : positions(kept, strides)) {
    for (const int64_t& offset : offsets) {
      if (&offset != offsets.data()) *joined += separator;
      *joined += strings_of(input)[start + offset];
    }
    ++joined;
  }
  return result;
}

Tensor join_segments(KernelContext& op) {
  const auto& separator = op.attr<std::string>("separator");
  const Tensor result(DType::kString, op.output_shape(0).dims());
  const int64_t count = result.dims()[0];
  const int64_t width = trailing(result.dims(), 1).size();
  std::vector<bool> is_begun(width > 0 ? count : 0);
  const std::string* next = strings_of(op.input(0)).data();
  for (const int64_t id : op.input(1).integers()) {
    if (id < 0 || id >= count) throw invalid_argument("segment_ids holds {}, which is not in [0, {})", id, count);
    if (width == 0) continue;
    for (std::string& text : result.elements<std::string>().subspan(id * width, width)) {
      if (is_begun[id]) text += separator;
      text += *next++;
    }
    is_begun[id] = true;
  }
  return result;
}

using Pieces = std::vector<std::string_view>;

// A sparse matrix with a row for each string, of the pieces that `split` appends.
Results<Tensor> split_all(const Tensor& input, absl::FunctionRef<void(std::string_view, Pieces&)> split) {
  const int64_t rows = input.size();
  const int64_t tasks = std::clamp<int64_t>(rows / kLeastStringsOfTask, 1, thread_count());
  const auto first_row = [&](int64_t task) { return rows * task / tasks; };
  std::vector<Pieces> found(tasks);
  std::vector<int64_t> starts(rows + 1);  // At first each row's count, one place on.
  parallel_for(tasks, [&](int64_t task) {
    Pieces pieces;
    for (int64_t row = first_row(task), end = first_row(task + 1); row < end; ++row) {
      const int64_t before = std::ssize(pieces);
      split(strings_of(input)[row], pieces);
      starts[row + 1] = std::ssize(pieces) - before;
    }
    found[task] = std::move(pieces);
  });
  const int64_t widest = std::ranges::max(starts);
  std::partial_sum(starts.begin(), starts.end(), starts.begin());

  const Tensor coordinates(DType::kInt64, {starts.back(), 2});
  const Tensor values(DType::kString, {starts.back()});
  parallel_for(tasks, [&](int64_t task) {
    const std::string_view* piece = found[task].data();
    for (int64_t row = first_row(task), end = first_row(task + 1); row < end; ++row) {
      for (int64_t i = starts[row]; i < starts[row + 1]; ++i) {
        coordinates.data<int64_t>()[2 * i] = row;
        coordinates.data<int64_t>()[2 * i + 1] = i - starts[row];
        values.data<std::string>()[i] += *piece++;
      }
    }
  });
  return std::vector{coordinates, values, Tensor::of_integers(DType::kInt64, {rows, widest})};
}

// At any one of the delimiters, or with none into bytes.
Results<Tensor> split_at_characters(KernelContext& op) {
  const std::string& delimiters = only_string(op.input(1));
  const bool skips_empty = op.attr<bool>("skip_empty");
  std::array<bool, 256> is_delimiter{};
  for (const uint8_t byte : delimiters) is_delimiter[byte] = true;
  return split_all(op.input(0), [&](std::string_view text, Pieces& pieces) {
    if (delimiters.empty() || text.empty()) {
      for (const char& byte : text) pieces.emplace_back(&byte, 1);
      return;
    }
    for (size_t start = 0, end = 0; start <= text.size(); start = end + 1) {
      end = std::ranges::find_if(text.begin() + start, text.end(), [&](uint8_t byte) { return is_delimiter[byte]; }) -
            text.begin();
      if (end > start || !skips_empty) pieces.push_back(text.substr(start, end - start));
    }
  });
}

// As Python's str.split does.
Results<Tensor> split_at_separator(KernelContext& op) {
  const std::string& separator = only_string(op.input(1));
  const int64_t limit = op.attr<int64_t>("maxsplit");
  return split_all(op.input(0), [&](std::string_view text, Pieces& pieces) {
    for (int64_t count = 0;; ++count) {
      if (separator.empty()) text = without_leading_spaces(text);
      if (separator.empty() && text.empty()) return;
      size_t end = separator.empty() ? text.find_first_of(kSpaces) : text.find(separator);
      if (count == limit) end = std::string_view::npos;
      pieces.push_back(text.substr(0, end));
      if (end == std::string_view::npos) return;
      text.remove_prefix(end + separator.size());
    }
  });
}

// A text as a series of bytes, or of UTF-8 characters.
struct Units {
  std::string_view text;
  bool are_bytes;

  static bool starts_character(uint8_t byte) { return (byte & 0xC0) != 0x80; }

  int64_t count() const { return are_bytes ? std::ssize(text) : std::ranges::count_if(text, starts_character); }

  // Of the unit with this index, or of the end.
  size_t offset(int64_t index) const {
    if (are_bytes) return index;
    size_t byte = 0;
    while (byte < text.size() && (!starts_character(text[byte]) || index-- > 0)) ++byte;
    return byte;
  }
};

bool counts_bytes(const OpContext& op) { return op.attr<std::string>("unit") == "BYTE"; }

Tensor substr(KernelContext& op) {
  const Dims& dims = op.output_shape(0).dims();
  const std::vector<int64_t> sources = broadcast_positions(op.input(0).dims(), dims);
  const std::vector<int64_t> ranges = broadcast_positions(op.input(1).dims(), dims);
  const Dims starts = op.input(1).integers();
  const Dims lengths = op.input(2).integers();
  const bool are_bytes = counts_bytes(op);
  return tabulate(dims, [&, texts = strings_of(op.input(0))](int64_t i) {
    const Units units{texts[sources[i]], are_bytes};
    const int64_t count = units.count();
    const int64_t position = starts[ranges[i]];
    const int64_t length = lengths[ranges[i]];
    if (position < -count || position > count) {
      throw invalid_argument("pos {} out of range for string {} at index {}", position, excerpt(units.text), i);
    }
    const int64_t start = position < 0 ? position + count : position;
    const size_t first = units.offset(start);
    const size_t end = units.offset(length < 0 ? count : start + std::min(length, count - start));
    return units.text.substr(first, end - first);
  });
}

OpDef& split_op(OpRegistry& registry, const std::string& name, std::string_view second_input) {
  return registry.op(name)
      .input("input: string")
      .input(second_input)
      .output("indices: int64")
      .output("values: string")
      .output("shape: int64")
      .shape([](const Inference& op) {
        with_scalar_options(op).with_rank(1);
        return std::vector{Shape{kUnknown, 2}, Shape{kUnknown}, Shape{2}};
      })
      .no_gradient();
}

void define_ops(OpRegistry& registry) {
  registry.op("StringJoin")
      .input("inputs: N * string")
      .output("output: string")
      .attr("N: int")
      .attr("separator: string", "")
      .shape(joined_shape)
      .kernel(string_join)
      .no_gradient();

  registry.op("ReduceJoin")
      .input("inputs: string")
      .known_input("reduction_indices: int32")
      .output("output: string")
      .attr("keep_dims: bool", false)
      .attr("separator: string", "")
      .shape(reduced_shape)
      .kernel(reduce_join)
      .no_gradient();

  registry.op("UnsortedSegmentJoin")
      .input("inputs: string")
      .input("segment_ids: Tindices")
      .known_input("num_segments: Tnumsegments")
      .output("output: string")
      .attr("separator: string", "")
      .attr("Tindices", kIndexTypes)
      .attr("Tnumsegments", kIndexTypes, DType::kInt32)
      .shape([](const Inference& op) {
        return with_axis(after_prefix(op.input(0), op.input(1)), 0, scalar_extent(op, 2));
      })
      .kernel(join_segments)
      .no_gradient();

  split_op(registry, "StringSplit", "delimiter: string").attr("skip_empty: bool", true).kernel(split_at_characters);
  split_op(registry, "StringSplitV2", "sep: string").attr("maxsplit: int", -1).kernel(split_at_separator);

  registry.op("Substr")
      .input("input: string")
      .input("pos: T")
      .input("len: T")
      .output("output: string")
      .attr("T", kIndexTypes)
      .attr("unit: {BYTE, UTF8_CHAR}", "BYTE")
      .shape([](const Inference& op) { return broadcast(op.input(0), merge(op.input(1), op.input(2))); })
      .kernel(substr)
      .no_gradient();

  string_map_op(registry, "StringLength", "output: int32")
      .attr("unit: {BYTE, UTF8_CHAR}", "BYTE")
      .kernel([](KernelContext& op) {
        return map_strings(op.input(0), [are_bytes = counts_bytes(op)](std::string_view text) {
          return static_cast<int32_t>(Units{text, are_bytes}.count());
        });
      });

  string_map_op(registry, "StringStrip").kernel([](KernelContext& op) {
    return map_strings(op.input(0), [](std::string_view text) {
      return without_leading_spaces(text.substr(0, text.find_last_not_of(kSpaces) + 1));
    });
  });
}

const OpFamily kFamily(define_ops);

}  // namespace
}  // namespace tensormill::ops
