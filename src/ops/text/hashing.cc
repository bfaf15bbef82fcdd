// Hash buckets and feature crosses. Trained weights are indexed by these values, so each equals TensorFlow's.
#include <farmhash.h>

#include <algorithm>
#include <array>
#include <bit>

#include "formats/little_endian.h"
#include "ops/text/elements.h"
#include "ops/text/hashing.h"

namespace tensormill::ops {
namespace {

uint64_t fingerprint(std::string_view bytes) { return util::Fingerprint64(bytes.data(), bytes.size()); }

// Visits the whole words of `bytes`, and gives the rest as one more.
template <typename Visitor>
uint64_t for_each_word(std::string_view bytes, Visitor visit) {
  for (; bytes.size() >= sizeof(uint64_t); bytes.remove_prefix(sizeof(uint64_t)))
    visit(number_at<uint64_t>(bytes.data()));
  std::array<char, sizeof(uint64_t)> rest{};
  std::ranges::copy(bytes, rest.begin());
  return number_at<uint64_t>(rest.data());
}

// Austin Appleby's MurmurHash64A.
class Murmur {
 public:
  Murmur(uint64_t seed, uint64_t length) : state_(seed ^ (length * kMultiplier)) {}

  void add(uint64_t word) { add_rest(fold(word * kMultiplier) * kMultiplier); }
  void add_rest(uint64_t rest) { state_ = (state_ ^ rest) * kMultiplier; }
  uint64_t finish() const { return fold(fold(state_) * kMultiplier); }

 private:
  static constexpr uint64_t kMultiplier = 0xC6A4A7935BD1E995;
  static uint64_t fold(uint64_t x) { return x ^ (x >> 47); }

  uint64_t state_;
};

uint64_t combine(uint64_t first, uint64_t second) {
  Murmur hash(first, 1);
  hash.add(second);
  return hash.finish();
}

// Aumasson and Bernstein's SipHash-2-4.
uint64_t sip_hash(uint64_t key0, uint64_t key1, std::string_view bytes) {
  uint64_t a = key0 ^ 0x736F6D6570736575;
  uint64_t b = key1 ^ 0x646F72616E646F6D;
  uint64_t c = key0 ^ 0x6C7967656E657261;
  uint64_t d = key1 ^ 0x7465646279746573;
  const auto mix = [](uint64_t& sum, uint64_t& other, int turn) {
    sum += other;
    other = std::rotl(other, turn) ^ sum;
  };
  const auto rounds = [&](int count) {
    for (int i = 0; i < count; ++i) {
      mix(a, b, 13);
      mix(c, d, 16);
      a = std::rotl(a, 32);
      mix(a, d, 21);
      mix(c, b, 17);
      c = std::rotl(c, 32);
    }
  };
  const auto absorb = [&](uint64_t word) {
    d ^= word;
    rounds(2);
    a ^= word;
  };
  absorb(for_each_word(bytes, absorb) | (uint64_t{bytes.size()} << 56));
  c ^= 0xFF;
  rounds(4);
  return a ^ b ^ c ^ d;
}

template <typename Hash>
Tensor buckets(const KernelContext& op, Hash hash) {
  const uint64_t count = op.attr<int64_t>("num_buckets");
  return map_strings(op.input(0), [&](std::string_view text) { return static_cast<int64_t>(hash(text) % count); });
}

OpDef& bucket_op(OpRegistry& registry, const std::string& name, std::string_view input = "input: string") {
  return string_map_op(registry, name, "output: int64", input).attr("num_buckets: int").shape([](const Inference& op) {
    if (op.attr<int64_t>("num_buckets") < 1) throw invalid_argument("num_buckets must be at least 1");
    return op.input(0);
  });
}

// A row of several strings has the fingerprint of their fingerprints.
Tensor fingerprint_rows(KernelContext& op) {
  if (only_string(op.input(1)) != "farmhash64") throw invalid_argument("The only method is 'farmhash64'");
  const Tensor result(DType::kUInt8, op.output_shape(0).dims());
  const int64_t rows = result.dims().front();
  const bool has_strings = op.input(0).dtype() == DType::kString;
  const Tensor data = has_strings ? map_strings(op.input(0), fingerprint) : op.input(0);
  for (int64_t row = 0; row < rows; ++row) {
    const size_t width = data.bytes() / rows;
    const std::string_view bytes(data.data<char>() + (row * width), width);
    result.data<uint64_t>()[row] = has_strings && data.size() == rows ? data.data<uint64_t>()[row] : fingerprint(bytes);
  }
  return result;
}

// One input of a cross: its values, and where each row's begin.
struct Crossed {
  const Tensor& values;
  Dims starts;

  int64_t count(int64_t row) const { return starts[row + 1] - starts[row]; }

  uint64_t hash(int64_t i) const {
    return values.dtype() == DType::kString ? fingerprint(strings_of(values)[i]) : values.data<uint64_t>()[i];
  }
  std::string text(int64_t i) const {
    return values.dtype() == DType::kString ? strings_of(values)[i] : std::to_string(values.data<int64_t>()[i]);
  }
};

// The second version only joins strings, with its last input between them.
bool has_separator(const OpContext& op) { return op.node().type() == "SparseCrossV2"; }
int crossed_count(const OpContext& op) { return op.input_count() - (has_separator(op) ? 1 : 0); }

int64_t checked_rows(int64_t rows, size_t input) {
  if (rows < 0 || rows > INT32_MAX) throw invalid_argument("Input {} of a cross cannot have {} rows", input, rows);
  return rows;
}

std::vector<Crossed> crossed_inputs(const KernelContext& op) {
  const size_t sparse_count = op.attr<int64_t>("N");
  std::vector<Crossed> inputs;
  for (size_t i = 0; i < sparse_count; ++i) {
    const Tensor& indices = op.inputs()[i];
    const int64_t rows = checked_rows(*op.inputs()[(2 * sparse_count) + i].data<int64_t>(), i);
    Dims starts{0};
    for (int64_t entry = 0; entry < indices.dims().front(); ++entry) {
      const int64_t row = indices.data<int64_t>()[2 * entry];
      if (row < std::ssize(starts) - 1 || row >= rows) {
        throw invalid_argument("Row {} of input {} of a cross is out of order or out of range", row, i);
      }
      starts.resize(row + 1, entry);
    }
    starts.resize(rows + 1, indices.dims().front());
    inputs.push_back({op.inputs()[sparse_count + i], std::move(starts)});
  }
  for (const Tensor& dense : op.inputs().first(crossed_count(op)).subspan(3 * sparse_count)) {
    Dims starts(checked_rows(dense.dims()[0], inputs.size()) + 1);
    for (int64_t row = 0; row < std::ssize(starts); ++row) starts[row] = row * dense.dims()[1];
    inputs.push_back({dense, std::move(starts)});
  }
  for (const Crossed& input : inputs) merge(std::ssize(input.starts) - 1, std::ssize(inputs.front().starts) - 1);
  return inputs;
}

Results<Tensor> sparse_cross(KernelContext& op) {
  const std::vector<Crossed> inputs = crossed_inputs(op);
  const int64_t rows = std::ssize(inputs.front().starts) - 1;
  Dims widths;
  int64_t total = 0;
  for (int64_t row = 0; row < rows; ++row) {
    Dims counts;
    for (const Crossed& input : inputs) counts.push_back(input.count(row));
    widths.push_back(element_count(counts));
    if (__builtin_add_overflow(total, widths.back(), &total)) throw resource_exhausted("The cross is too large");
  }

  const bool is_hashed = op.node().output_dtype(1) == DType::kInt64;
  const std::string separator = has_separator(op) ? only_string(op.inputs().back()) : "_X_";
  const uint64_t key = is_hashed ? op.attr<int64_t>("hash_key") : 0;
  const uint64_t bucket_count =
      is_hashed && op.attr<int64_t>("num_buckets") > 0 ? op.attr<int64_t>("num_buckets") : INT64_MAX;
  const Tensor indices(DType::kInt64, {total, 2});
  const Tensor values(op.node().output_dtype(1), {total});
  for (int64_t row = 0, next = 0; row < rows; ++row) {
    for (int64_t column = 0; column < widths[row]; ++column, ++next) {
      std::ranges::copy(std::array{row, column}, indices.data<int64_t>() + (2 * next));
      uint64_t hash = key;
      int64_t stride = widths[row];  // The last input changes fastest.
      for (const Crossed& input : inputs) {
        stride /= input.count(row);
        const int64_t chosen = input.starts[row] + (column / stride % input.count(row));
        if (is_hashed) {
          hash = combine(hash, input.hash(chosen));
        } else {
          values.data<std::string>()[next] += (&input == inputs.data() ? "" : separator) + input.text(chosen);
        }
      }
      if (is_hashed) values.data<uint64_t>()[next] = hash % bucket_count;
    }
  }
  return std::vector{indices, values,
                     Tensor::of_integers(DType::kInt64, {rows, rows > 0 ? std::ranges::max(widths) : 0})};
}

Results<Shape> cross_shapes(const Inference& op) {
  const int sparse_count = static_cast<int>(op.attr<int64_t>("N"));
  if (crossed_count(op) == 0 || std::ssize(op.attr<std::vector<DType>>("sparse_types")) != sparse_count) {
    throw invalid_argument("A cross needs inputs, and three tensors for each sparse one");
  }
  if (!has_separator(op) &&
      op.attr<DType>("out_type") != (op.attr<bool>("hashed_output") ? DType::kInt64 : DType::kString)) {
    throw invalid_argument("A hashed cross is int64, and any other is string");
  }
  for (const Output& input : op.node().inputs()) {
    if (input.dtype() != DType::kInt64 && input.dtype() != DType::kString)
      throw DTypeError("Only int64 and string cross");
  }
  for (int i = 0; i < sparse_count; ++i) {
    merge(op.input(i), Shape{op.input(sparse_count + i).with_rank(1)[0], 2});
    merge(op.input((2 * sparse_count) + i), Shape{2});
  }
  for (int i = 3 * sparse_count; i < op.input_count(); ++i) op.input(i).with_rank(i < crossed_count(op) ? 2 : 0);
  return std::vector{Shape{kUnknown, 2}, Shape{kUnknown}, Shape{2}};
}

void define_ops(OpRegistry& registry) {
  bucket_op(registry, "StringToHashBucket", "string_tensor: string").kernel([](KernelContext& op) {
    return buckets(op, murmur_hash);
  });
  bucket_op(registry, "StringToHashBucketFast").kernel([](KernelContext& op) { return buckets(op, fingerprint); });
  bucket_op(registry, "StringToHashBucketStrong").attr("key: list(int)").kernel([](KernelContext& op) {
    const auto& key = op.attr<Dims>("key");
    if (key.size() != 2) throw invalid_argument("Key must have 2 elements");
    return buckets(op, [&](std::string_view text) { return sip_hash(key[0], key[1], text); });
  });

  registry.op("Fingerprint")
      .input("data: T")
      .input("method: string")
      .output("fingerprint: uint8")
      .attr("T", kPlainTypes | DTypeSet{DType::kString})
      .shape([](const Inference& op) { return Shape{with_scalar_options(op).with_rank_at_least(1)[0], 8}; })
      .kernel(fingerprint_rows)
      .no_gradient();

  const auto cross = [&](const std::string& name, const std::string& dtype) -> OpDef& {
    return registry.op(name)
        .input("indices: N * int64")
        .input("values: sparse_types")
        .input("shapes: N * int64")
        .input("dense_inputs: dense_types")
        .output("output_indices: int64")
        .output("output_values: " + dtype)
        .output("output_shape: int64")
        .attr("N: int")
        .attr("sparse_types: list(type)")
        .attr("dense_types: list(type)")
        .shape(cross_shapes)
        .kernel(sparse_cross)
        .no_gradient();
  };
  cross("SparseCross", "out_type")
      .attr("hashed_output: bool")
      .attr("num_buckets: int")
      .attr("hash_key: int")
      .attr("out_type", DTypeSet{DType::kInt64, DType::kString})
      .attr("internal_type", DTypeSet{DType::kInt64, DType::kString});
  cross("SparseCrossV2", "string").input("sep: string");
}

const OpFamily kFamily(define_ops);

}  // namespace

uint64_t murmur_hash(std::string_view bytes) {
  Murmur hash(0xDECAFCAFFE, bytes.size());
  const uint64_t rest = for_each_word(bytes, [&](uint64_t word) { hash.add(word); });
  if (bytes.size() % sizeof(uint64_t) != 0) hash.add_rest(rest);
  return hash.finish();
}

}  // namespace tensormill::ops
