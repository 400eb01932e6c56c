// A vertex from outside runs tile by tile, trains, and is timed by its formula.

#include "ir/custom_vertex.h"

#include "importer/custom_op.h"
#include "importer/testing.h"
#include "runtime/compile_to_file.h"
#include "runtime/difference.h"
#include "runtime/inference_session.h"
#include "runtime/training/training_session.h"
#include "support/testing.h"

namespace tilewright {
namespace {

constexpr int64_t kCyclesOfRow = 100000;

// One number for each row: a scale times the dot product of two rows.
void Dot(const VertexRow& row) {
  for (size_t i = 0; i < row.inputs[0].size(); ++i)
    row.output[0] += row.inputs[0][i] * row.inputs[1][i];
  row.output[0] *= static_cast<float>(row.parameters[0]);
}

int64_t Cycles(const Target&, const VertexWork& work) {
  return kCyclesOfRow * work.rows();
}

Values Gradient(const VertexSite& site) {
  const Value scaled = site.gradient * site.parameters[0];
  return {scaled * site.inputs[1], scaled * site.inputs[0]};
}

Values Form(const CustomNode& node) {
  return {ApplyVertex(node.String("vertex", "dot"),
                      {node.input(0), node.input(1)}, {0.5}, /*width=*/1)};
}

class CustomVertexTest : public testing::Test {
 protected:
  static void SetUpTestSuite() {
    ASSERT_OK(RegisterVertex("dot", {Dot, Cycles, Gradient}));
    ASSERT_OK(RegisterVertex("forward", {Dot, Cycles}));
    ASSERT_OK(RegisterVertex("wrong", {Dot, Cycles, [](const VertexSite& site) {
                                         return Values{site.gradient,
                                                       site.gradient};
                                       }}));
    ASSERT_OK(RegisterOp("test", "Dot", Form));
  }

  static Model With(std::string_view nodes, int64_t rows = 70) {
    return importer::Parse(absl::StrCat(
        "g (float[2,", rows, ",3] x) => (float[2,", rows,
        ",1] y) <float[3,3] w = {1,2,-3,1,0,2,-1,1,1}, float[3] v = {1,-2,3}, "
        "float half = {0.5}, int64[1] last = {2}> { h = MatMul(x, w) ",
        nodes, " }"));
  }

  static absl::StatusOr<TrainingSession> Trainer(const Model& model,
                                                 const Options& options) {
    return TrainingSession::Create(
        model, {MeanSquaredError{"y"}, {"sgd", {{"lr", 0.1}}}}, options);
  }

  // The output, and two weights after a step.
  static std::vector<Tensor> Results(const Model& model,
                                     const Options& options) {
    TensorMap feeds;
    CHECK_OK(AddRandomFeeds(model, options, 0, feeds));
    const Tensor y = InferenceSession::Create(model, options)
                         .value()
                         .Run(feeds)
                         .value()
                         .at("y");
    feeds["targets"] = Tensor(y.type());
    TrainingSession trainer = Trainer(model, options).value();
    CHECK_OK(trainer.Step(feeds));
    const TensorMap weights = trainer.Weights().value();
    return {y, weights.at("w"), weights.at("v")};
  }

  const Options tiny_{.target = LoadTarget("tiny").value(), .checked = true};
};

constexpr std::string_view kOwn = "y = test.Dot(h, v)";
constexpr std::string_view kPlain =
    "p = Mul(h, v) s = ReduceSum(p, last) y = Mul(s, half)";

TEST_F(CustomVertexTest, EqualsTheSameFormulaInOnnx) {
  Options host = tiny_;
  host.backend = BackendKind::kHost;
  Options mesh = tiny_;
  mesh.target = LoadTarget("n150").value();
  Options narrow = tiny_;
  narrow.precision = Precision::kBf16;
  // The last has too many rows for the tiles, and runs in slices.
  for (const auto& [options, rows, error] :
       {std::tuple(tiny_, 70, 1e-5), std::tuple(host, 70, 1e-5),
        std::tuple(mesh, 70, 2e-2), std::tuple(narrow, 70, 2e-2),
        std::tuple(tiny_, 100000, 1e-3)}) {
    const std::vector<Tensor> found = Results(With(kOwn, rows), options);
    const std::vector<Tensor> expected = Results(With(kPlain, rows), host);
    for (size_t i = 0; i < found.size(); ++i)
      EXPECT_LT(Difference(found[i], expected[i]), error) << rows << " " << i;
  }
}

TEST_F(CustomVertexTest, TheReportAndAnExecutableHaveItsCycles) {
  const std::string path = testing::TempDir() + "/dot.twx";
  const Profile profile = CompileToFile(With(kOwn), tiny_, path).value();
  const auto layer =
      std::ranges::find(profile.layers(), "Dot", &Profile::Layer::op);
  ASSERT_NE(layer, profile.layers().end());
  // The tiles share 140 rows.
  EXPECT_GE(layer->cycles(), 140 / 16 * kCyclesOfRow);
  EXPECT_LT(layer->cycles(), 140 / 2 * kCyclesOfRow);
  InferenceSession saved = InferenceSession::Load(path).value();
  TensorMap feeds;
  ASSERT_OK(AddRandomFeeds(saved.model(), {}, 0, feeds));
  EXPECT_EQ(saved.Run(feeds).value().at("y"), Results(With(kOwn), tiny_)[0]);
  EXPECT_EQ(saved.Report().value().cycles().total(), profile.cycles().total());
}

TEST_F(CustomVertexTest, AWrongUseNamesItsCause) {
  auto named = [](std::string_view name) {
    return With(absl::StrCat("y = test.Dot<vertex = \"", name, "\">(h, v)"));
  };
  EXPECT_ERROR(Estimate(named("absent")), R"("absent" is not registered)");
  EXPECT_ERROR(Trainer(named("forward"), tiny_), "registered without one");
  EXPECT_ERROR(Trainer(named("wrong"), tiny_), "for its input 0");
  EXPECT_ERROR(Estimate(With("y = test.Dot(h, last)")), "takes floats");
  EXPECT_ERROR(Estimate(With("y = test.Dot(h, half)")), "needs an axis");
  EXPECT_ERROR(RegisterVertex("dot", {Dot, Cycles}), "already");
  EXPECT_ERROR(RegisterVertex("untimed", {Dot}), "a cycle formula");
}

}  // namespace
}  // namespace tilewright
