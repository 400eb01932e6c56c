// An op from outside runs, trains and is timed like one of ONNX's own.

#include "importer/custom_op.h"

#include "importer/testing.h"
#include "runtime/difference.h"
#include "runtime/inference_session.h"
#include "runtime/training/training_session.h"
#include "support/testing.h"

namespace tilewright {
namespace {

Values Gate(const CustomNode& node) {
  node.Check(node.version() == 2 && node.input_count() == 1,
             "it takes one input");
  const Value x = node.input(0);
  return {x * Apply(Fn::kSigmoid, {x * node.Float("beta", 1)})};
}

class CustomOpTest : public testing::Test {
 protected:
  static void SetUpTestSuite() { ASSERT_OK(RegisterOp("test", "Gate", Gate)); }

  static Model With(std::string_view nodes) {
    return importer::Parse(
        absl::StrCat("g (float[8,2] x) => (float[8,2] y) <float[2,2] w = "
                     "{1,2,-3,1}, float b = {1.5}> { h = MatMul(x, w) ",
                     nodes, " }"));
  }

  const Options options_{.target = LoadTarget("tiny").value(), .checked = true};
};

TEST_F(CustomOpTest, EqualsTheSameFormulaInOnnx) {
  std::vector<Tensor> results;
  std::vector<int64_t> cycles;
  for (const char* nodes : {"y = test.Gate<beta = 1.5>(h)",
                            "s = Mul(h, b) g = Sigmoid(s) y = Mul(h, g)"}) {
    const Model model = With(nodes);
    TensorMap feeds;
    ASSERT_OK(AddRandomFeeds(model, options_, 0, feeds));
    InferenceSession session =
        InferenceSession::Create(model, options_).value();
    results.push_back(session.Run(feeds).value().at("y"));
    cycles.push_back(session.Report().value().cycles().total());
    feeds["targets"] = feeds["x"];
    TrainingSession trainer =
        TrainingSession::Create(
            model, {MeanSquaredError{"y"}, {"sgd", {{"lr", 1}}}}, options_)
            .value();
    ASSERT_OK(trainer.Step(feeds));
    results.push_back(trainer.Weights().value().at("w"));
  }
  EXPECT_EQ(results[0], results[2]);
  EXPECT_LT(Difference(results[1], results[3]), 1e-6);
  EXPECT_NE(results[1].Get(0).ToDouble(), 1);
  EXPECT_EQ(cycles[0], cycles[1]);
}

TEST_F(CustomOpTest, AWrongUseNamesTheNode) {
  EXPECT_ERROR(Estimate(With("y = test.Gate<beta = 2>(h)")),
               R"((Gate): the attribute "beta" is of the wrong type)");
  EXPECT_ERROR(Estimate(With("y = test.Gate<bet = 2.0>(h)")),
               R"("bet" is not supported)");
  EXPECT_ERROR(Estimate(With("y = test.Gate(h, h)")), "it takes one input");
  EXPECT_ERROR(Estimate(With("z, y = test.Gate(h)")), "cannot give output 1");
  ASSERT_OK(
      RegisterOp("test", "Lost", [](const CustomNode&) { return Values(1); }));
  EXPECT_ERROR(Estimate(With("y = test.Lost(h)")), "not of this graph");
}

TEST_F(CustomOpTest, ANameIsTakenOnce) {
  EXPECT_ERROR(RegisterOp("test", "Gate", Gate), "already");
  EXPECT_ERROR(RegisterOp("ai.onnx", "Relu", Gate), "already");
  EXPECT_ERROR(RegisterOp("test", "Formless", nullptr), "a form");
  EXPECT_ERROR(Model::FromBytes(importer::ModelBytes(
                   "g (float x) => (float y) { y = test.Other(x) }")),
               "not registered");
}

}  // namespace
}  // namespace tilewright
