#include "lowering/conv/validation.h"

#include "backend/target.h"
#include "support/testing.h"

namespace tilewright {
namespace {

using enum DType;

class ValidationTest : public testing::Test {
 protected:
  absl::StatusOr<ConvTypes> Resolve(std::string_view target, DType input,
                                    DType output,
                                    const ConvOptions& options = {}) {
    return ResolveConvTypes(input, output, options, LoadTarget(target).value(),
                            warnings_);
  }

  std::vector<std::string> warnings_;
};

TEST_F(ValidationTest, DefaultsAndKeptChoicesWarnOfNothing) {
  EXPECT_EQ(Resolve("mk2", kF16, kF16).value(),
            (ConvTypes{kF16, kF16, kF32, kF32, kF32}));
  EXPECT_EQ(Resolve("mk2", kF16, kF16, {.partials = kF16}).value(),
            (ConvTypes{kF16, kF16, kF16, kF32, kF32}));
  EXPECT_EQ(Resolve("c600", kF8E4M3FNUZ, kF16).value(),
            (ConvTypes{kF8E4M3FNUZ, kF16, kF16, kF16, kF16}));
  EXPECT_EQ(Resolve("mk2", kI32, kI32, {.partials = kF16}).value().partials,
            kI32);
  EXPECT_THAT(warnings_, testing::IsEmpty());
}

TEST_F(ValidationTest, AChangedChoiceWarnsOnce) {
  for (int i = 0; i < 2; ++i) {
    EXPECT_EQ(Resolve("mk2", kF32, kF32, {.inter_chip_partials = kF16})
                  .value()
                  .inter_chip_partials,
              kF32);
    EXPECT_EQ(
        Resolve("c600", kF8E5M2FNUZ, kF16, {.partials = kF32}).value().partials,
        kF16);
  }
  EXPECT_THAT(
      warnings_,
      testing::ElementsAre(
          "inter_chip_partials is f16, but products of f32 sum in f32 instead",
          "partials is f32, but products of f8e5m2fnuz sum in f16 instead"));
}

TEST_F(ValidationTest, AMissingTypeNamesTheTargetsThatHaveIt) {
  EXPECT_ERROR(
      Resolve("mk2", kF8E4M3FNUZ, kF16),
      R"("mk2" has no f8e4m3fnuz arithmetic. Presets that do: "c600", "tiny")");
  EXPECT_ERROR(Resolve("mk1", kF16, kF16, {.inter_tile_partials = kBF16}),
               "inter_tile_partials: the target \"mk1\" has no bf16");
  EXPECT_ERROR(Resolve("c600", kF8E4M3FNUZ, kF32), "must give f16, not f32");
}

}  // namespace
}  // namespace tilewright
