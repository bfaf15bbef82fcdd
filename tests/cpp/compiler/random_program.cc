#include "compiler/random_program.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <random>

#include "compiler/builder.h"
#include "compiler/distinct_rows.h"

namespace tensormill::ir {
namespace {

class Generator {
 public:
  Generator(unsigned seed, int64_t scale, bool scales_rows) : random_(seed), scale_(scale), scales_rows_(scales_rows) {
    for (int i = 0; i < 3; ++i) values_.push_back(input(random_dims()));
    const std::vector<Value> variables = values_;
    for (int64_t steps = 3 + below(14); steps > 0; --steps) {
      if (const Value next = grow(any()); next.size() <= 400 * scale) values_.push_back(next);
    }
    std::vector<Builder::Update> updates;
    for (const Value& variable : variables) {
      if (below(2) == 0) updates.push_back({variable, below(3) == 0 ? scattered(variable) : like(variable)});
    }
    const std::array outputs{values_.back(), any(), any()};
    program_ = std::move(builder_).finish(outputs, updates);
  }

  RandomProgram take() && { return {std::move(program_), std::move(inputs_)}; }

 private:
  int64_t below(int64_t limit) { return static_cast<int64_t>(random_() % limit); }
  Value any() { return values_[std::max(below(std::ssize(values_)), below(std::ssize(values_)))]; }

  Dims random_dims() {
    Dims dims(below(4));
    for (int64_t& extent : dims) extent = below(40) == 0 ? 0 : 1 + below(6);
    if (!dims.empty()) dims[scales_rows_ ? 0 : below(std::ssize(dims))] *= scale_;
    return dims;
  }

  Value input(const Dims& dims) {
    const Tensor& tensor = inputs_.emplace_back(DType::kInt32, dims);
    for (int32_t& element : tensor.elements<int32_t>()) element = static_cast<int32_t>(below(19) - 9);
    return builder_.input(DType::kInt32, dims);
  }

  // An earlier value under x's extents, or else a new input broadcast to them.
  Value like(const Value& x) {
    for (int attempt = 0; attempt < 6; ++attempt) {
      if (const Value other = any(); other.size() == x.size()) return reshape(other, x.dims());
    }
    Dims dims = x.dims();
    for (int64_t& extent : dims) extent = below(2) == 0 ? 1 : extent;
    return broadcast_to(input(dims), x.dims());
  }

  Value indices_below(int64_t limit) { return checked_indices(abs(input({below(7)}) * 7) % limit, limit); }

  // As a sparse optimizer does. The new rows may also depend on other old ones.
  Value with_rows_stepped(const Value& x) {
    const int64_t count = x.dim(0);
    const Value indices = (iota(builder_, {1 + below(count)}, 0) + cast(abs(input({})), DType::kInt64)) % count;
    const Value rows = gather(x, indices, 0);
    const Value other = below(2) == 0 ? like(rows) : gather(x, count - 1 - indices, 0);
    return replace_distinct_rows(x, indices, rows * 3 + other);
  }

  Value scattered(const Value& x) {
    if (x.rank() == 0 || x.dim(0) == 0) return x;
    if (below(3) == 0) return with_rows_stepped(x);
    const Value indices = indices_below(x.dim(0));
    const Value result = scatter(below(2) == 0 ? Fn::kAdd : Fn::kCopy, x, indices, like(gather(x, indices, 0)));
    return below(3) == 0 ? scattered(result) : result;
  }

  // A product of x's rows, with weights or with other rows. It is in float64, where these sums are exact.
  Value multiplied(const Value& x) {
    const auto exact = [](const Value& value) { return cast(value % 100, DType::kFloat64); };
    const int64_t rows = x.dim(0);
    const int64_t width = x.size() / rows;
    if (width > 40) return x;
    const int64_t n = 1 + below(9);
    const Convolution sliding{.batch = rows,
                              .in_channels = 1,
                              .out_channels = 1,
                              .windows = {Window{}, {.input = width, .output = width, .taps = 3, .padding = 1}}};
    const auto weights = [&](int64_t size) { return exact(input({size})); };
    const auto with_pass = [&](Convolution::Pass pass) {
      Convolution result = sliding;
      result.pass = pass;
      return result;
    };
    Value result;
    switch (below(6)) {
      case 0: result = dot(exact(x), weights(width * n), {1, rows, n, width, false, below(2) == 0}); break;
      case 1: result = dot(exact(x), exact(like(x)), {1, width, width, rows, true}); break;
      case 2: result = dot(exact(x), exact(like(x)), {rows, 1, 1, width}); break;
      case 3: result = convolve(exact(x), weights(3), sliding); break;
      case 4: result = convolve(exact(x), weights(3), with_pass(Convolution::Pass::kInputGradient)); break;
      default: result = convolve(exact(x), exact(like(x)), with_pass(Convolution::Pass::kFilterGradient));
    }
    return cast(result.size() % rows == 0 ? reshape(result, {rows, result.size() / rows}) : result, DType::kInt32);
  }

  Value grow(const Value& x) {
    static constexpr std::array kCombiners{Fn::kAdd, Fn::kMul, Fn::kMin, Fn::kMax};
    const Fn fn = kCombiners[below(std::ssize(kCombiners))];
    if (x.rank() == 0 || x.size() == 0) return map(fn, x, x.rank() == 0 ? any() : like(x));
    const int axis = static_cast<int>(below(x.rank()));
    Dims begin(x.rank(), 0);
    Dims dims = x.dims();
    switch (below(scales_rows_ ? 17 : 14)) {
      case 0: return select(x < like(x), x, 3);
      case 1: return x + cast(iota(builder_, dims, axis), DType::kInt32);
      case 2: return reduce(fn, x, below(2) == 0 ? Dims{axis} : Dims{0, x.rank() - 1}, below(2) == 0);
      case 3:
        std::iota(dims.begin(), dims.end(), 0);
        std::shuffle(dims.begin(), dims.end(), random_);
        return transpose(x, dims);
      case 4: std::shuffle(dims.begin(), dims.end(), random_); return reshape(x, dims);
      case 5: {
        Dims steps(x.rank(), 1);
        steps[axis] = below(2) == 0 ? 2 : -1;
        begin[axis] = below(dims[axis]);
        dims[axis] = steps[axis] < 0 ? begin[axis] + 1 : (dims[axis] - begin[axis] + 1) / 2;
        return slice(x, begin, dims, steps);
      }
      case 6: return concat(std::array{x, like(x), -x}, axis);
      case 7: begin[axis] = below(3); return pad(x, begin, begin, 5);
      case 8: return gather(x, indices_below(dims[axis]), axis);
      case 9: return scattered(x);
      case 10: {  // Overlapping windows, added back.
        const Layout windows{{x.size() - x.size() / 2, std::min<int64_t>(2, 1 + x.size() / 2)}, {1, 1}};
        return write(Fn::kAdd, like(x), read(x, windows), windows);
      }
      case 11:
      case 12: return map(fn, x, like(x));
      default: return multiplied(x);
    }
  }

  std::mt19937 random_;
  int64_t scale_;
  bool scales_rows_;
  Builder builder_;
  std::vector<Tensor> inputs_;
  std::vector<Value> values_;
  Program program_;
};

}  // namespace

RandomProgram random_program(unsigned seed, int64_t scale, bool scales_rows) {
  return Generator(seed, scale, scales_rows).take();
}

}  // namespace tensormill::ir
