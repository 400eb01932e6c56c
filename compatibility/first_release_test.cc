// A user's program for the C++ interface of the first release. Never edit it.

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "backend/target.h"
#include "gtest/gtest.h"
#include "importer/custom_op.h"
#include "importer/model.h"
#include "ir/compose.h"
#include "ir/tensor.h"
#include "lowering/conv/plan_options.h"
#include "onnx/defs/parser.h"
#include "optimizer/spec.h"
#include "report/comparison_table.h"
#include "report/diff.h"
#include "report/json.h"
#include "report/page.h"
#include "report/summary.h"
#include "report/sweep_table.h"
#include "report/trace.h"
#include "runtime/compare/compare.h"
#include "runtime/compile_to_file.h"
#include "runtime/feeds.h"
#include "runtime/inference_session.h"
#include "runtime/layer_plan.h"
#include "runtime/misfit.h"
#include "runtime/options.h"
#include "runtime/precision.h"
#include "runtime/replicas/launch.h"
#include "runtime/sweep/sweep.h"
#include "runtime/training/training_options.h"
#include "runtime/training/training_session.h"

namespace {

namespace tw = tilewright;
using Doubles = std::vector<double>;

tw::Model Parse(const std::string& graph) {
  const std::string text =
      R"(<ir_version: 10, opset_import: ["": 18, "com.example": 1]>)" + graph;
  onnx::ModelProto proto;
  EXPECT_TRUE(onnx::OnnxParser::Parse(proto, text.c_str()).IsOK());
  return tw::Model::FromBytes(proto.SerializeAsString()).value();
}

tw::Model TwoLayers() {
  return Parse(R"(g (float[batch, 2] x) => (float[batch, 1] y)
      <float[2, 2] u = {1, 2, 3, 4}, float[2, 1] v = {1, -1}> {
      [first] h = MatMul(x, u) [second] y = MatMul(h, v) })");
}

tw::TensorMap Feeds() {
  return {{"x", tw::Tensor::FromDoubles({tw::DType::kF32, {1, 2}}, {1, 2})}};
}

tw::Options Tiny() {
  return {.target = tw::LoadTarget("tiny").value(), .dims = {{"batch", 1}}};
}

std::filesystem::path Temporary(const std::string& name) {
  return std::filesystem::path(testing::TempDir()) / name;
}

TEST(FirstReleaseTest, RunsWithEveryOption) {
  const tw::Model model = TwoLayers();
  EXPECT_EQ(model.inputs()[0].name, "x");
  EXPECT_EQ(model.outputs()[0].dtype, tw::DType::kF32);
  EXPECT_TRUE(model.optional_inputs().empty());
  // Designated initializers also depend on the order of the fields.
  const tw::Options options{
      .target = tw::LoadTarget("tiny").value(),
      .dims = {},
      .shapes = {{"x", {1, 2}}},
      .precision = tw::Precision::kFp16,
      .fp8_format = tw::Fp8Format::kHybrid,
      .conv = {},
      .planning = tw::PlanOptions(),
      .memory = tw::MemoryMode::kOnChip,
      .checks_remedies = false,
      .chips = 2,
      .stages = {"second"},
      .backend = tw::BackendKind::kSimulator,
      .checked = true,
      .threads = 2,
      .dump_ir = Temporary("ir"),
      .on_phase = {},
      .cache = {.folder = Temporary("cache"), .max_bytes = 1 << 20}};
  EXPECT_TRUE(tw::CheckOptions(model, options).ok());
  auto session = tw::InferenceSession::Create(model, options).value();
  EXPECT_EQ(session.Run(Feeds()).value().at("y").ToDoubles(), Doubles{-3});
  const tw::Profile profile = session.Report().value();
  EXPECT_TRUE(profile.fits());
  EXPECT_EQ(profile.macs(), 6);
  EXPECT_EQ(profile.stages(1).first_layer(), "second");
  EXPECT_GT(profile.cycles().total(), profile.cycles().compute());
  EXPECT_GT(profile.memory().peak_tile_bytes(), 0);
}

TEST(FirstReleaseTest, SavesAndLoadsAnExecutable) {
  const std::filesystem::path path = Temporary("model.twx");
  EXPECT_TRUE(tw::CompileToFile(TwoLayers(), Tiny(), path).value().fits());
  EXPECT_TRUE(tw::IsExecutable(path));
  auto session =
      tw::InferenceSession::Load(path, {.threads = 1, .checked = true}).value();
  tw::TensorMap feeds;
  EXPECT_TRUE(tw::AddRandomFeeds(session.model(), {}, 0, feeds).ok());
  EXPECT_EQ(feeds.at("x").shape(), (tw::Dims{1, 2}));
  EXPECT_EQ(session.Run(Feeds()).value().at("y").Get(0).ToDouble(), -3);
}

TEST(FirstReleaseTest, Trains) {
  const tw::TrainingOptions training{
      .loss = tw::MeanSquaredError{"y"},
      .optimizer = {"sgd", {{"lr", 0.125}}},
      .anchors = {{tw::GradientName("v"), {tw::Anchor::Kind::kFinal}}},
      .seed = 7,
      .frozen = {"u"}};
  EXPECT_TRUE(tw::EstimateTraining(TwoLayers(), training, Tiny())->fits());
  auto trainer =
      tw::TrainingSession::Create(TwoLayers(), training, Tiny()).value();
  EXPECT_TRUE(trainer.SaveCheckpoint(Temporary("run.ckpt")).ok());
  tw::TensorMap feeds = Feeds();
  feeds["targets"] = tw::Tensor(tw::TensorType{tw::DType::kF32, {1, 1}});
  const tw::StepResult result = trainer.Step(feeds).value();
  EXPECT_EQ(result.loss, 9);
  EXPECT_EQ(result.anchors.at("grad:v").ToDoubles(), (Doubles{-42, -60}));
  EXPECT_EQ(trainer.Weights()->at("v").ToDoubles(), (Doubles{6.25, 6.5}));
  EXPECT_EQ(trainer.Updates().value(), 1);
  EXPECT_EQ(trainer.GetRandomState()->seed, 7U);
  EXPECT_EQ(trainer.losses(), Doubles{9});
  EXPECT_TRUE(trainer.SetOptimizer({"sgd", {{"lr", 0.5}}}).ok());
  EXPECT_TRUE(trainer.LoadCheckpoint(Temporary("run.ckpt")).ok());
  EXPECT_TRUE(trainer.ExportOnnx(Temporary("trained.onnx")).ok());
  auto session = tw::InferenceSession::Create(
      tw::Model::Load(Temporary("trained.onnx")).value(), Tiny());
  EXPECT_EQ(session->Run(Feeds())->at("y").ToDoubles(), Doubles{-3});
}

TEST(FirstReleaseTest, RegistersAnOp) {
  auto scale = [](const tw::CustomNode& node) -> tw::Values {
    return {tw::Apply(tw::Fn::kAbs, {node.input(0) * node.Float("by", 1)})};
  };
  EXPECT_TRUE(tw::RegisterOp("com.example", "Scale", scale).ok());
  auto session = tw::InferenceSession::Create(
      Parse(R"(g (float[1, 2] x) => (float[1, 2] y) {
                 y = com.example.Scale<by = -3.0>(x) })"));
  EXPECT_EQ(session->Run(Feeds())->at("y").ToDoubles(), (Doubles{3, 6}));
}

TEST(FirstReleaseTest, SaysWhatDoesNotFit) {
  tw::Options options = Tiny();
  options.target = tw::WithField(options.target, "tile_bytes", "32768").value();
  options.dims["batch"] = 1 << 20;
  options.memory = tw::MemoryMode::kOnChip;
  options.checks_remedies = false;
  EXPECT_FALSE(tw::Estimate(TwoLayers(), options)->fits());
  const std::optional<tw::Profile> misfit =
      tw::MisfitOf(tw::InferenceSession::Create(TwoLayers(), options).status());
  EXPECT_EQ(misfit.value_or(tw::Profile()).memory().tile_bytes(), 32768);
  EXPECT_EQ(tw::ParseTarget(tw::TargetText(options.target))->tiles(), 16);
}

TEST(FirstReleaseTest, PlansComparesSweepsAndReports) {
  const tw::Profile matmul =
      tw::PlanLayer(tw::MatmulLayer{.m = 8, .k = 8, .n = 8}, true, Tiny())
          .value();
  const tw::Profile conv =
      tw::PlanLayer(tw::ConvLayer{.field = {4, 4}, .kernel = {3, 3}}, false)
          .value();
  EXPECT_EQ(matmul.plans_size(), 3);
  EXPECT_EQ(conv.plans(0).name(), "forward");
  EXPECT_EQ(tw::ParseProfile(tw::ToJson(conv))->macs(), 36);

  tw::Options half = Tiny();
  half.precision = tw::Precision::kFp16;
  const tw::Comparison comparison =
      tw::Compare(TwoLayers(), half, Feeds()).value();
  const std::vector<tw::SweepAxis> axes = {{"tiles", {"8", "16"}}};
  const tw::SweepResult sweep =
      tw::Sweep(TwoLayers(), axes, Tiny(), std::nullopt,
                [](const tw::SweepResult&) { return true; })
          .value();
  for (const std::string& text :
       {tw::Summarise(conv), tw::ListPlans(conv), tw::ToTrace(conv),
        tw::ToPage(conv, {.title = "A conv"}), tw::Diff(conv, matmul),
        tw::Tabulate(comparison), tw::Tabulate(sweep), tw::ToCsv(sweep),
        tw::ToPage(sweep)})
    EXPECT_FALSE(text.empty());
}

}  // namespace
