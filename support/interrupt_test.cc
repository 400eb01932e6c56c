#include "support/interrupt.h"

#include <thread>

#include "support/testing.h"

namespace tilewright {
namespace {

TEST(InterruptTest, EndsTheWaitForATurn) {
  std::timed_mutex turn;
  const auto held = AwaitTurn(turn);
  ASSERT_OK(held.status());
  InterruptFlag flag = false;
  const std::jthread other([&] {
    const InterruptScope scope(&flag);
    EXPECT_ERROR(AwaitTurn(turn), "interrupted");
  });
  flag = true;
}

}  // namespace
}  // namespace tilewright
