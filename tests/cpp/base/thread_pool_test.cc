#include "base/thread_pool.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <thread>
#include <vector>

#include "base/error.h"
#include "base/parallel_ranges.h"

namespace tensormill {
namespace {

int64_t parallel_sum(int64_t count) {
  std::atomic<int64_t> sum = 0;
  parallel_for(count, [&](int64_t i) { sum += i + 1; });
  return sum;
}

TEST(ParallelRanges, CoverEachElementOnceAndGiveTheEarliestError) {
  for (const int64_t count : {0, 1, 19, 20, 101}) {
    std::vector<int> visits(count);
    parallel_ranges(count, 10, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) ++visits[i];
    });
    EXPECT_EQ(visits, std::vector(count, 1));
  }
  for (int attempt = 0; attempt < 100; ++attempt) {
    EXPECT_THROW(parallel_ranges(100, 1,
                                 [](int64_t begin, int64_t /*end*/) {
                                   if (begin == 0) throw invalid_argument("The first");
                                   throw std::bad_alloc();
                                 }),
                 Error);
  }
}

TEST(ThreadPool, RunsEachTaskOnceForConcurrentCallers) {
  std::vector<std::jthread> callers(4);
  for (std::jthread& caller : callers) {
    caller = std::jthread([] {
      for (int64_t count = 0; count < 300; ++count) ASSERT_EQ(parallel_sum(count), count * (count + 1) / 2);
    });
  }
}

TEST(ThreadPool, RethrowsAndStaysUsable) {
  EXPECT_THROW(parallel_for(8, [](int64_t) { throw invalid_argument("no"); }), Error);
  EXPECT_EQ(parallel_sum(4), 10);
}

TEST(ThreadPool, WorksInAForkedChild) {
  ASSERT_EQ(parallel_sum(4), 10);
  const pid_t child = fork();
  if (child == 0) _exit(static_cast<int>(parallel_sum(4)));
  int status = 0;
  waitpid(child, &status, 0);
  EXPECT_EQ(WEXITSTATUS(status), 10);
}

}  // namespace
}  // namespace tensormill
