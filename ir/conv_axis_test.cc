#include "ir/conv_axis.h"

#include "support/testing.h"

namespace tilewright {
namespace {

TEST(ConvAxis, GivesTheSizesOfKnownLayers) {
  // ResNet's first layer.
  const ConvAxis stem{.input = {.pad_low = 3, .pad_high = 3},
                      .output = {.stride = 2}};
  EXPECT_EQ(stem.OutputSize(224, 7).value(), 112);
  // A transposed conv of stride 2 gives (in - 1) * 2 + kernel.
  const ConvAxis transposed{
      .input = {.dilation = 2, .pad_low = 2, .pad_high = 2}};
  EXPECT_EQ(transposed.OutputSize(3, 3).value(), 7);
  const ConvAxis dilated{.kernel = {.dilation = 2}};
  EXPECT_EQ(dilated.OutputSize(7, 3).value(), 3);
}

TEST(ConvAxis, TruncatesThenStridesThenPads) {
  // 10 inputs are cut to 8, which give 7 outputs, cut to 5, of which 3 are
  // taken.
  const ConvAxis axis{
      .input = {.truncate_high = 2},
      .output = {.truncate_low = 2, .stride = 2, .pad_high = 4}};
  EXPECT_EQ(axis.OutputSize(10, 2).value(), 7);
  EXPECT_ERROR(axis.OutputSize(1, 1), "more than the input's size");
  EXPECT_ERROR(axis.OutputSize(4, 2), "more than the output's size");
  EXPECT_ERROR(axis.OutputSize(4, 3), "the kernel spans 3");
  EXPECT_ERROR(axis.OutputSize(4, 0), "nothing is left of the kernel");
  EXPECT_ERROR(ConvAxis{.output = {.stride = 0}}.OutputSize(4, 1),
               "stride is 0");
}

}  // namespace
}  // namespace tilewright
