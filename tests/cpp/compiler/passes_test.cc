#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "compiler/bands.h"
#include "compiler/builder.h"
#include "compiler/loop_order.h"
#include "compiler/memory_planner.h"
#include "compiler/narrow_rows.h"
#include "compiler/recomputation.h"
#include "compiler/schedule.h"
#include "compiler/threading.h"

namespace tensormill::ir {
namespace {

class Passes : public testing::Test {
 protected:
  Value input(const Dims& dims, DType dtype = DType::kFloat32) { return builder_.input(dtype, dims); }

  Schedule scheduled(const std::vector<Value>& outputs, const std::vector<Builder::Update>& updates = {}) {
    return schedule(std::move(builder_).finish(outputs, updates));
  }

  Builder& builder() { return builder_; }

 private:
  Builder builder_;
};

TEST_F(Passes, EqualExpressionsAreShared) {
  const Value x = input({4});
  EXPECT_EQ((exp(x) + 2).id(), (exp(x) + 2).id());
  EXPECT_NE((x + 0.0).id(), (x + -0.0).id());
}

TEST_F(Passes, ConstantsFoldAndViewsCancel) {
  const Value x = input({2, 3, 4});
  const Value six = full(builder(), DType::kInt32, {}, 2) * 3;
  EXPECT_EQ(builder()[six.id()].constant().number(), 6);
  EXPECT_EQ(transpose(transpose(x, {1, 2, 0}), {2, 0, 1}).id(), x.id());
  EXPECT_EQ((x * 1).id(), x.id());
}

std::vector<Band> bands_in(const Schedule& schedule) {
  std::vector<Band> bands;
  for (const Schedule::Step& step : schedule.steps) {
    if (const auto* band = std::get_if<Band>(&step)) bands.push_back(*band);
  }
  return bands;
}

TEST_F(Passes, ALayerAndItsSoftmaxShareABandAndStoreOnlySlices) {
  const Value logits = reshape(dot(input({4096, 64}), input({64, 256}), {1, 4096, 256, 64}), {4096, 256});
  const Value powers = exp(logits - reduce(Fn::kMax, logits, {1}, true));
  const Schedule banded = form_bands(scheduled({powers / sum(powers, {1}, true)}), 2);
  ASSERT_EQ(bands_in(banded).size(), 1);
  EXPECT_GT(bands_in(banded).front().slices, 8);
  EXPECT_LT(plan_memory(banded).bytes, 4096 * 256);
}

TEST_F(Passes, CheapValuesAreComputedAgainAfterAProduct) {
  const Value t = tanh(input({64, 64}));
  const Value half = t * 0.5;
  const Value more = t + 1;
  const Value y = reshape(dot(half * more, input({64, 64}), {1, 64, 64, 64}), {64, 64});
  const std::array outputs{y * half + more * t};
  const Program program = std::move(builder()).finish(outputs);
  constexpr size_t kArray = sizeof(float) * 64 * 64;
  EXPECT_EQ(plan_memory(schedule(program)).bytes, 5 * kArray);
  EXPECT_EQ(plan_memory(schedule(recompute_cheap_values(program))).bytes, 3 * kArray);
}

TEST_F(Passes, TheDepthwiseConvolutionOfOneImageBeginsABand) {
  const Window window{.input = 64, .output = 64, .taps = 3, .padding = 1};
  const Value y =
      convolve(input({64, 64, 64}), input({3, 3, 64}),
               {.batch = 1, .in_channels = 64, .out_channels = 64, .windows = {window, window}, .is_depthwise = true});
  const Schedule banded = form_bands(scheduled({dot(tanh(y), input({64, 64}), {1, 4096, 64, 64})}), 2);
  ASSERT_EQ(banded.steps.size(), 1);
  EXPECT_EQ(bands_in(banded).front().bodies.front().steps.size(), 3);
}

TEST_F(Passes, AFewRowsFormABandOnlyWithWeightsThatStay) {
  const Revision revision;
  const Value x = input({20, 256});
  const Value fed = tanh(dot(x, input({256, 512}), {1, 20, 512, 256}));
  const Value steady = tanh(dot(fed, builder().input(DType::kFloat32, {512, 256}, &revision), {1, 20, 256, 512}));
  const Schedule banded = form_bands(scheduled({steady}), 2);
  EXPECT_TRUE(std::holds_alternative<Call>(banded.steps.front()));
  EXPECT_EQ(bands_in(banded).size(), 1);
}

TEST_F(Passes, ABandEndsWhereRowsMeet) {
  const Value x = reshape(dot(input({4096, 64}), input({64, 64}), {1, 4096, 64, 64}), {4096, 64});
  const Value centred = x - sum(x, {0}, true);
  EXPECT_EQ(bands_in(form_bands(scheduled({dot(centred, input({64, 64}), {1, 4096, 64, 64})}), 2)).size(), 2);
}

TEST_F(Passes, AnUpdateJoinsTheLastLoop) {
  const Value state = input({1000});
  const Value next = state * 2;
  const Schedule steps = scheduled({sum(next, {0})}, {{state, next}});
  EXPECT_EQ(std::ranges::count_if(steps.steps, [](const Schedule::Step& step) { return work_of(step) >= 1000; }), 1);
}

TEST_F(Passes, AProductReadsATransposeWhereItLies) {
  const Value x = input({3, 4});
  const Value weights = input({5, 4});
  EXPECT_EQ(dot(x, transpose(weights, {1, 0}), {1, 3, 5, 4}).id(), dot(x, weights, {1, 3, 5, 4, false, true}).id());
}

TEST_F(Passes, ShortRowsAreTakenSeveralAtATime) {
  const Schedule widened = widen_narrow_rows(scheduled({input({6400, 3}) - input({3})}));
  EXPECT_EQ(std::get<LoopNest>(widened.steps.back()).extents, (Dims{80, 240}));
}

TEST_F(Passes, DeadCodeGoesButChecksStay) {
  const Value x = input({4});
  tanh(x);
  check(x > 0, "not positive");
  const std::string text = to_string(std::move(builder()).finish({}));
  EXPECT_THAT(text, testing::Not(testing::HasSubstr("tanh")));
  EXPECT_THAT(text, testing::HasSubstr("check"));
}

TEST_F(Passes, ElementwiseWorkFusesWithItsViews) {
  const Schedule result = scheduled({maximum(transpose(input({8, 4}), {1, 0}) + input({8}), 0) * input({4, 1})});
  EXPECT_EQ(result.steps.size(), 1) << to_string(result);
  EXPECT_EQ(plan_memory(result).bytes, 0);
}

TEST_F(Passes, ReductionsFuseWithTheirTermsAndEachOther) {
  const Value x = input({100, 50}, DType::kFloat64);
  const Schedule result = scheduled({sum(exp(x), {1}), sum(x * x, {0})});
  EXPECT_EQ(result.steps.size(), 3) << "Two fills and one pass over x:\n" << to_string(result);
  EXPECT_EQ(plan_memory(result).bytes, 0);
}

TEST_F(Passes, AVariableAndItsSlotUpdateInOneLoopInPlace) {
  const Value weights = input({1000});
  const Value velocity = input({1000});
  const Value next = velocity * 0.9 + input({1000});
  const Schedule result = scheduled({}, {{velocity, next}, {weights, weights - next * input({})}});
  EXPECT_EQ(result.steps.size(), 1) << to_string(result);
  EXPECT_EQ(plan_memory(result).bytes, 0);
}

TEST_F(Passes, ScatteringIntoAVariableTouchesOnlyItsRows) {
  const Value table = input({100000, 16});
  const Schedule result = scheduled({}, {{table, scatter(Fn::kAdd, table, input({3}, DType::kInt64), input({3, 16}))}});
  for (const Schedule::Step& step : result.steps) EXPECT_LE(element_count(std::get<LoopNest>(step).extents), 3 * 16);
}

TEST_F(Passes, AChainOfProductsNeedsTwoBuffers) {
  Value x = input({64, 64});
  const Value weights = input({64, 64});
  for (int layer = 0; layer < 10; ++layer) x = tanh(dot(x, weights, {.m = 64, .n = 64, .k = 64}));
  EXPECT_EQ(plan_memory(scheduled({x})).bytes, sizeof(float) * 2 * 64 * 64);
}

TEST_F(Passes, OnlyLargeLoopsAreSplit) {
  const Schedule result = split_among_threads(scheduled({exp(input({100})), exp(input({1000000}))}), 4);
  EXPECT_EQ(std::get<LoopNest>(result.steps[0]).parts, 1);
  EXPECT_EQ(std::get<LoopNest>(result.steps[1]).parts, 4);
}

TEST_F(Passes, ALongLoopGoesInsideAShortOneInTiles) {
  const Schedule result = order_loops(scheduled({input({10000, 3}) * input({10000, 1})}));
  ASSERT_EQ(result.steps.size(), 2);
  EXPECT_EQ(std::get<LoopNest>(result.steps[0]).extents, (Dims{7, 3, 1360}));
  EXPECT_EQ(std::get<LoopNest>(result.steps[1]).extents, (Dims{1, 3, 480}));
}

TEST_F(Passes, ATransposedLoadGetsTheTwoInnermostLoops) {
  const Schedule result = order_loops(scheduled({transpose(input({32, 5, 64}), {2, 1, 0})}));
  EXPECT_EQ(std::get<LoopNest>(result.steps[0]).extents, (Dims{5, 64, 32}));
}

TEST_F(Passes, StoresThatOverwriteEachOtherKeepTheirOrder) {
  const Schedule result =
      order_loops(scheduled({write(Fn::kCopy, input({9001}), input({9000, 2}), {{9000, 2}, {1, 1}})}));
  EXPECT_EQ(std::get<LoopNest>(result.steps.back()).extents, (Dims{9000, 2}));
}

TEST_F(Passes, AScatterThatOverwritesIsNeverSplit) {
  const Value scattered = scatter(Fn::kCopy, input({10}), input({1000000}, DType::kInt64), input({1000000}));
  for (const Schedule::Step& step : split_among_threads(scheduled({scattered}), 4).steps) {
    const auto& nest = std::get<LoopNest>(step);
    if (nest.kernel.body.back().offset != Statement::kNone) EXPECT_EQ(nest.parts, 1);
  }
}

}  // namespace
}  // namespace tensormill::ir
