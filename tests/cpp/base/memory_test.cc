#include "base/memory.h"

#include <gtest/gtest.h>

namespace tensormill {
namespace {

TEST(Memory, ALargeBlockServesAgainButNeverTwiceAtOnce) {
  constexpr size_t kBytes = 3'000'001;
  std::shared_ptr<void> first = allocate(kBytes);
  const void* const address = first.get();
  first.reset();
  const std::shared_ptr<void> second = allocate(kBytes);
  const std::shared_ptr<void> third = allocate(kBytes);
  EXPECT_EQ(second.get(), address);
  EXPECT_NE(third.get(), address);
}

}  // namespace
}  // namespace tensormill
