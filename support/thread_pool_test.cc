#include "support/thread_pool.h"

#include "support/testing.h"

namespace tilewright {
namespace {

TEST(ThreadPoolTest, RunsEachIterationOnce) {
  for (const int threads : {0, 1, 2, 5}) {
    ThreadPool pool(threads);
    for (int count = 0; count < 300; count += 7) {
      std::vector<int> runs(count);
      pool.For(count, [&](int64_t i) { ++runs[i]; });
      EXPECT_EQ(runs, std::vector<int>(count, 1));
    }
  }
}

TEST(ThreadPoolTest, CallersTakeTurns) {
  ThreadPool pool(2);
  std::atomic<int> runs = 0;
  auto call = [&] {
    for (int i = 0; i < 100; ++i) pool.For(10, [&](int64_t) { ++runs; });
  };
  {
    const std::jthread other(call);
    call();
  }
  EXPECT_EQ(runs, 2000);
}

TEST(ThreadPoolTest, WhatAnyThreadThrowsReachesTheCaller) {
  ThreadPool pool(4);
  EXPECT_THROW(pool.For(1000, [](int64_t) { throw std::bad_alloc(); }),
               std::bad_alloc);
  std::atomic<int> calls = 0;
  pool.For(1000, [&](int64_t) { ++calls; });
  EXPECT_EQ(calls, 1000);
}

}  // namespace
}  // namespace tilewright
