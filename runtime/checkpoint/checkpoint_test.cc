#include "runtime/checkpoint/checkpoint.h"

#include "support/files.h"
#include "support/testing.h"

namespace tilewright {
namespace {

// Never write this file again: it stands for those that users have saved.
constexpr char kVersionOne[] = "runtime/checkpoint/testdata/version1.ckpt";

Checkpoint Sample() {
  return {.tensors = {{"w", Tensor::FromDoubles({DType::kF16, {1, 3}},
                                                {1, -2, 0.5})},
                      {"sum:w", Tensor(Scalar::FromDouble(DType::kF32, 7))},
                      {"empty", Tensor()}},
          .optimizer = {"adagrad",
                        {{"lr", 0.1}, {"eps", 1e-6, true, "w"}},
                        {{2.5, true, {"w*"}}}},
          .updates = 12,
          .seed = ~uint64_t{0},
          .random_counter = 48};
}

std::string Scratch() { return testing::TempDir() + "/scratch.ckpt"; }

absl::StatusOr<Checkpoint> LoadBytes(std::string_view bytes) {
  EXPECT_OK(WriteFile(Scratch(), bytes));
  return Checkpoint::Load(Scratch());
}

std::string GoodBytes() { return ReadFile(kVersionOne, 1 << 10).value(); }

TEST(CheckpointTest, LoadsWhatItSaved) {
  ASSERT_OK(Sample().Save(Scratch()));
  EXPECT_TRUE(Checkpoint::Load(Scratch()).value() == Sample());
}

TEST(CheckpointTest, LoadsVersionOne) {
  EXPECT_TRUE(Checkpoint::Load(kVersionOne).value() == Sample());
}

TEST(CheckpointTest, RefusesEveryCutAndEveryChangedByte) {
  const std::string good = GoodBytes();
  for (size_t i = 0; i < good.size(); ++i) {
    EXPECT_ERROR(LoadBytes(good.substr(0, i)), i == 0 ? "empty" : "cut short");
    std::string changed = good;
    changed[i] ^= 1;
    EXPECT_FALSE(LoadBytes(changed).ok()) << i;
  }
}

TEST(CheckpointTest, NamesTheCause) {
  std::string bytes = GoodBytes();
  EXPECT_ERROR(LoadBytes(bytes + "x"), "scratch.ckpt\" is damaged");
  bytes.back() ^= 1;
  EXPECT_ERROR(LoadBytes(bytes), "its checksum does not match");
  bytes[8] = 2;
  EXPECT_ERROR(LoadBytes(bytes), "of version 2");
  EXPECT_ERROR(LoadBytes("PK\3\4"), "is not a Tilewright checkpoint");
  EXPECT_ERROR(Checkpoint::Load(Scratch() + ".absent"), "cannot read");
}

}  // namespace
}  // namespace tilewright
