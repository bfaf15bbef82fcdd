#include "compiler/layout.h"

#include <gtest/gtest.h>

#include <random>
#include <set>

namespace tensormill::ir {
namespace {

Layout random_layout(std::mt19937& random, int64_t largest_stride) {
  Layout layout;
  for (unsigned axis = random() % 4; axis > 0; --axis) {
    layout.extents.push_back(1 + static_cast<int64_t>(random() % 4));
    layout.strides.push_back(static_cast<int64_t>(random() % (largest_stride + 3)) - 2);
  }
  layout.base = static_cast<int64_t>(random() % 3) - layout.lowest();
  return layout;
}

TEST(Layout, CollapsingAndRefiningKeepThePositions) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 2000; ++trial) {
    const Layout layout = random_layout(random, 8);
    const Layout collapsed = layout.collapsed();
    EXPECT_EQ(collapsed.positions(), layout.positions()) << to_string(layout);
    EXPECT_EQ((Layout{layout.extents, collapsed.strides_over(layout.extents), layout.base}.positions()),
              layout.positions());
  }
}

TEST(Layout, IsNeverWronglyCalledInjective) {
  std::mt19937 random(2);
  for (int trial = 0; trial < 2000; ++trial) {
    const Layout layout = random_layout(random, 12);
    const std::vector<int64_t> positions = layout.positions();
    if (layout.is_injective()) EXPECT_EQ(std::set(positions.begin(), positions.end()).size(), positions.size());
  }
}

TEST(Layout, ComposesAsIndexingDoes) {
  std::mt19937 random(3);
  int composed = 0;
  for (int trial = 0; trial < 20000; ++trial) {
    const Layout inner = random_layout(random, 20).collapsed();
    const Layout outer = random_layout(random, 6).collapsed();
    const std::optional<Layout> both = outer.highest() < inner.size() ? compose(inner, outer) : std::nullopt;
    if (!both) continue;
    const std::vector<int64_t> table = inner.positions();
    std::vector<int64_t> expected = outer.positions();
    for (int64_t& position : expected) position = table[position];
    ASSERT_EQ(both->positions(), expected) << to_string(inner) << " at " << to_string(outer);
    ++composed;
  }
  EXPECT_GT(composed, 1000);
}

TEST(Layout, RefinesOnlyExtentsThatNest) {
  EXPECT_EQ(common_refinement({6, 4}, {2, 12}), (Dims{2, 3, 4}));
  EXPECT_EQ(common_refinement({2, 3}, {3, 2}), std::nullopt);
}

}  // namespace
}  // namespace tensormill::ir
