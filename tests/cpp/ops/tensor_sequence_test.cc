#include "ops/control_flow/tensor_sequence.h"

#include <gtest/gtest.h>

#include <random>
#include <utility>
#include <vector>

namespace tensormill::ops {
namespace {

using Model = std::vector<int64_t>;  // Zero for an unset element.

int64_t number(const Tensor& element) { return element ? *element.data<int64_t>() : 0; }
Tensor add(const Tensor& a, const Tensor& b) { return Tensor::scalar(number(a) + number(b)); }

TEST(TensorSequence, EveryVersionKeepsItsElements) {
  std::mt19937 random(1);
  std::vector<std::pair<TensorSequence, Model>> versions;
  for (int size = 0; size < 40; ++size) versions.emplace_back(TensorSequence::unset(size), Model(size));
  for (int64_t step = 1; step < 3000; ++step) {
    auto [sequence, model] = versions[random() % versions.size()];
    const int64_t index = model.empty() ? 0 : random() % model.size();
    switch (model.empty() ? 0 : random() % 4) {
      case 0:
        sequence = sequence.pushed(Tensor::scalar(step));
        model.push_back(step);
        break;
      case 1:
        sequence = sequence.popped();
        model.pop_back();
        break;
      case 2:
        sequence = sequence.replaced(index, Tensor::scalar(step));
        model[index] = step;
        break;
      default:
        sequence = sequence.combined(TensorSequence::unset(sequence.size()).replaced(index, Tensor::scalar(step)), add);
        model[index] += step;
    }
    versions.emplace_back(std::move(sequence), std::move(model));
  }
  for (const auto& [sequence, model] : versions) {
    const std::vector<Tensor> elements = sequence.elements();
    ASSERT_EQ(elements.size(), model.size());
    for (size_t i = 0; i < model.size(); ++i) {
      ASSERT_EQ(number(elements[i]), model[i]);
      ASSERT_EQ(number(sequence[i]), model[i]);
    }
  }
}

TEST(TensorSequence, UnsetElementsTakeNoRoom) {
  constexpr int64_t kHuge = int64_t{1} << 40;
  const TensorSequence one = TensorSequence::unset(kHuge).replaced(12345, Tensor::scalar(int64_t{7}));
  EXPECT_EQ(number(one.combined(one, add)[12345]), 14);
  EXPECT_FALSE(one[kHuge - 1]);
}

}  // namespace
}  // namespace tensormill::ops
