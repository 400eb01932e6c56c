#include "simulator/chip/packed_copy.h"

#include <random>
#include <vector>

#include "gtest/gtest.h"

namespace tilewright {
namespace {

using Bytes = std::vector<std::byte>;

TEST(PackedCopyTest, TheFirstElementIsInTheLowBits) {
  const Bytes each = {std::byte{1}, std::byte{2}, std::byte{15}};
  Bytes packed(2, std::byte{0xa0});
  PackFromBytes(each.data(), 4, 3, {packed.data()});
  EXPECT_EQ(packed, (Bytes{std::byte{0x21}, std::byte{0xaf}}));
}

TEST(PackedCopyTest, AgreesWithACopyOfWholeBytes) {
  constexpr int64_t kCount = 512;
  std::mt19937 random(1);
  auto below = [&](int limit) {
    return static_cast<int64_t>(random() % limit);
  };
  for (int round = 0; round < 500; ++round) {
    const int64_t bits = 2 << below(2);
    const int64_t unit = below(2) == 0 ? 1 : 4;
    Bytes from(kCount * bits / 8);
    Bytes to = from;
    for (Bytes* list : {&from, &to}) {
      for (std::byte& byte : *list) byte = static_cast<std::byte>(random());
    }
    auto spread = [&](const Bytes& packed) {
      Bytes each(kCount);
      SpreadToBytes({packed.data()}, bits, kCount, each.data());
      return each;
    };
    const Nest nest = {{1 + below(4), unit * below(9), unit * (8 + below(3))},
                       {unit * (1 + below(8)), below(3), 1}};
    const int64_t read = unit * below(5);
    const int64_t write = unit * below(5);
    Bytes expected = spread(to);
    StridedCopy(nest, 1, spread(from).data() + read, expected.data() + write);
    PackedCopy(nest, bits, {from.data(), read * bits},
               {to.data(), write * bits});
    ASSERT_EQ(spread(to), expected) << round;
  }
}

}  // namespace
}  // namespace tilewright
