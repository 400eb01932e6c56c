#include "simulator/chip/strided_copy.h"

#include <algorithm>
#include <random>
#include <vector>

#include "support/testing.h"

namespace tilewright {
namespace {

TEST(StridedCopyTest, EveryPathAgreesWithAPlainLoop) {
  std::mt19937 random(1);
  auto below = [&](int64_t end) {
    return static_cast<int64_t>(random() % end);
  };
  std::vector<std::byte> from(1 << 18);
  for (std::byte& byte : from) byte = static_cast<std::byte>(random());
  for (int round = 0; round < 2000; ++round) {
    const int64_t width = int64_t{1} << below(4);
    Nest nest;
    int64_t stride = 1 + below(4) / 3;
    for (int64_t left = 1 + below(3); left > 0; --left) {
      const int64_t count = 1 + below(below(4) == 0 ? 70 : 11);
      nest.insert(nest.begin(),
                  {count, below(2) == 0 ? 1 : below(3) * 13, stride});
      stride = stride * count + below(2);
    }
    std::vector<std::byte> expected(stride * width);
    std::vector<std::byte> copied = expected;
    ForEachRow(nest, 0, 0, [&](int64_t read, int64_t write) {
      const Loop row = nest.back();
      for (int64_t i = 0; i < row.count; ++i)
        std::copy_n(&from[(read + i * row.from) * width], width,
                    &expected[(write + i * row.to) * width]);
    });
    StridedCopy(nest, width, from.data(), copied.data());
    ASSERT_TRUE(copied == expected) << "round " << round;
  }
}

}  // namespace
}  // namespace tilewright
