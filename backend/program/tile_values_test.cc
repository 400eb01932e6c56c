#include "backend/program/tile_values.h"

#include "support/testing.h"

namespace tilewright {
namespace {

TEST(TileValuesTest, KeepsEveryValueHoweverManyDiffer) {
  for (const int64_t count : {0, 100, 70000}) {
    for (const int64_t distinct : {1, 7, 65536, 65537}) {
      std::vector<int64_t> all(count);
      for (int64_t i = 0; i < count; ++i) all[i] = i % distinct;
      const TileValues values(all);
      std::vector<int64_t> found(values.size());
      for (int64_t i = 0; i < values.size(); ++i) found[i] = values[i];
      EXPECT_EQ(found, all) << distinct;
    }
  }
}

}  // namespace
}  // namespace tilewright
