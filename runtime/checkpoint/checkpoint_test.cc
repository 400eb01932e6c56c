#include "runtime/checkpoint/checkpoint.h"

#include "support/files.h"
#include "support/testing.h"

namespace tilewright {
namespace {

// Never write these files again: they stand for those that users have saved.
constexpr char kVersionOne[] = "runtime/checkpoint/testdata/version1.ckpt";
constexpr char kVersionTwo[] = "runtime/checkpoint/testdata/version2.ckpt";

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

Checkpoint ScaledSample() {
  Checkpoint sample = Sample();
  sample.loss_scale = 4096;
  sample.clean_updates = 5;
  sample.skipped_updates = 4;
  return sample;
}

std::string Scratch() { return testing::TempDir() + "/scratch.ckpt"; }

absl::StatusOr<Checkpoint> LoadBytes(std::string_view bytes) {
  EXPECT_OK(WriteFile(Scratch(), bytes));
  return Checkpoint::Load(Scratch());
}

std::string GoodBytes() { return ReadFile(kVersionOne, 1 << 10).value(); }

TEST(CheckpointTest, LoadsWhatItSaved) {
  ASSERT_OK(ScaledSample().Save(Scratch()));
  EXPECT_TRUE(Checkpoint::Load(Scratch()).value() == ScaledSample());
}

TEST(CheckpointTest, LoadsVersionOne) {
  EXPECT_TRUE(Checkpoint::Load(kVersionOne).value() == Sample());
}

TEST(CheckpointTest, LoadsVersionTwo) {
  EXPECT_TRUE(Checkpoint::Load(kVersionTwo).value() == ScaledSample());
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
  bytes[8] = 3;
  EXPECT_ERROR(LoadBytes(bytes), "of version 3");
  EXPECT_ERROR(LoadBytes("PK\3\4"), "is not a Tilewright checkpoint");
  EXPECT_ERROR(Checkpoint::Load(Scratch() + ".absent"), "cannot read");
}

}  // namespace
}  // namespace tilewright
