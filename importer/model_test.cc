// The form of imported graphs. The Python tests check their values.

#include "importer/model.h"

#include <algorithm>

#include "importer/testing.h"
#include "ir/verifier.h"
#include "support/testing.h"

namespace tilewright {
namespace {

using importer::Floats;
using importer::Parse;
using testing::ElementsAre;
using testing::IsEmpty;

ImportedSegment Import(std::string_view graph, const Bindings& bindings) {
  ImportedSegment segment = Parse(graph).Import(0, bindings).value();
  EXPECT_OK(Verify(segment.graph));
  return segment;
}

template <typename T>
int64_t Count(const ImportedSegment& segment) {
  return std::ranges::count_if(segment.graph.ops(), &Op::Is<T>);
}

TEST(ModelTest, ShapeArithmeticLeavesNothingBehind) {
  const ImportedSegment segment = Import(
      R"(g (float[N, M] x) => (float[K] y) {
           shape = Shape(x) size = ReduceProd(shape) y = Reshape(x, size) })",
      {{"x", Floats({2, 3})}});
  EXPECT_THAT(segment.specialised_on, IsEmpty());
  ASSERT_EQ(segment.graph.ops().size(), 2);
  EXPECT_EQ(segment.graph.op(OpId(1)).origin, (Origin{"y", "Reshape"}));
}

TEST(ModelTest, AFeedThatDecidesAShapeNeedsAValue) {
  const Model model = Parse(
      "g (float[6] x, int64[2] s) => (float[N, M] y) { y = Reshape(x, s) }");
  Bindings bindings = {{"x", Floats({6})}, {"s", {{DType::kI64, {2}}}}};
  EXPECT_ERROR(model.Import(0, bindings), "the value of the input \"s\"");
  bindings["s"].value = Tensor::FromInts(bindings["s"].type, {3, 2});
  EXPECT_THAT(model.Import(0, bindings)->specialised_on, ElementsAre("s"));
}

TEST(ModelTest, RegularIndicesAreViews) {
  const ImportedSegment segment = Import(
      R"(g (float[4, 6] x) => (float[N, M] y)
           <int64[3] odd = {1, 3, 5}, float[2] scales = {2, 3}> {
           some = Gather<axis = 1>(x, odd) y = Resize(some, , scales) })",
      {{"x", Floats({4, 6})}});
  EXPECT_EQ(Count<op::Gather>(segment), 0);
}

TEST(ModelTest, ALoopThatSlicesByItsIterationStaysALoop) {
  const ImportedSegment segment = Import(
      R"(g (float[9] x) => (float[8, 2] y) <int64 n = {8}, int64[1] two = {2}> {
           y = Loop(n, "") <body = b (int64 i, bool go) => (bool go, float[2] s) {
             end = Add(i, two) start = Sub(end, two) s = Slice(x, start, end) }> })",
      {{"x", Floats({9})}});
  EXPECT_EQ(Count<op::Loop>(segment), 1);
  EXPECT_THAT(segment.specialised_on, IsEmpty());
}

TEST(ModelTest, ARecurrentLayerProjectsItsInputBeforeItsLoop) {
  const ImportedSegment segment = Import(
      R"(g (float[5, 1, 2] x, float[1, 12, 2] w, float[1, 12, 3] r)
           => (float[5, 1, 1, 3] y) { y = LSTM(x, w, r) })",
      {{"x", Floats({5, 1, 2})},
       {"w", Floats({1, 12, 2})},
       {"r", Floats({1, 12, 3})}});
  EXPECT_EQ(Count<op::Loop>(segment), 1);
  EXPECT_EQ(Count<op::Matmul>(segment), 1);
}

TEST(ModelTest, HugeResizesAreRefusedBeforeTheirTablesAreMade) {
  const Bindings line = {{"x", Floats({int64_t{1} << 35})}};
  const Model antialiased = Parse(
      R"(g (float[N] x) => (float[M] y) <int64[1] sizes = {1}> {
           y = Resize<mode = "linear", antialias = 1>(x, , , sizes) })");
  EXPECT_ERROR(antialiased.Import(0, line), "antialiasing axis 0");
  const Model cropped = Parse(
      R"(g (float[N] x) => (float[M] y)
           <float[2] roi = {0, 0.5}, float[1] scales = {1}> {
           y = Resize<coordinate_transformation_mode = "tf_crop_and_resize">(
               x, roi, scales) })");
  EXPECT_ERROR(cropped.Import(0, line), "cannot resize axis 0");
}

TEST(ModelTest, AHugeKernelIsNotUnfoldedForIndices) {
  const Model model = Parse(
      R"(g (float[1, 1, N] x) => (int64[1, 1, M] at) {
           y, at = MaxPool<kernel_shape = [16777216]>(x) })");
  const Bindings bindings = {{"x", Floats({1, 1, 1 << 24})}};
  EXPECT_ERROR(model.Import(0, bindings), "with indices the limit is");
}

TEST(ModelTest, OnlySizesThatDependOnDataCutSegments) {
  const Model model = Parse(
      R"(g (float[4] x, float[4] z) => (int64[1, N] y, float[4] late) {
           shape = Shape(x) folded = NonZero(shape) kept = Relu(x)
           found = NonZero(kept) y = Add(found, folded) late = Neg(z) })");
  ASSERT_EQ(model.segment_count(), 3);
  EXPECT_THAT(model.SegmentInputs(0), ElementsAre("x", "z"));
  EXPECT_THAT(model.SegmentInputs(1), ElementsAre("kept"));
  EXPECT_THAT(model.SegmentInputs(2), ElementsAre("folded", "found"));
}

}  // namespace
}  // namespace tilewright
