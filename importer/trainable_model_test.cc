#include "importer/trainable_model.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "backend/host/evaluator.h"
#include "importer/testing.h"
#include "ir/verifier.h"
#include "support/testing.h"

namespace tilewright {
namespace {

using importer::Floats;
using importer::Parse;
using testing::Each;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::Pair;

using Doubles = std::vector<double>;
using Role = Initializer::Role;

Tensor F32(Dims shape, const Doubles& values) {
  return Tensor::FromDoubles({DType::kF32, std::move(shape)}, values);
}

std::vector<Doubles> Outputs(const Graph& graph,
                             const std::vector<Tensor>& inputs) {
  EXPECT_OK(Verify(graph));
  const std::vector<Tensor> tensors = Evaluate(graph, inputs).value();
  std::vector<Doubles> outputs;
  for (const Tensor& tensor : tensors) outputs.push_back(tensor.ToDoubles());
  return outputs;
}

Tensor Key(int64_t key) { return Tensor(Scalar::FromInt(DType::kU64, key)); }

// The outputs of a model with no inputs.
std::vector<Doubles> Draw(std::string_view graph,
                          std::vector<std::string> outputs, int64_t key = 1,
                          std::optional<bool> mode = std::nullopt) {
  const ForwardRequest request{{}, {}, std::move(outputs), mode};
  return Outputs(TrainableModel(Parse(graph)).Import(request).value().graph,
                 {Key(key)});
}

double Moment(const Doubles& values, int power) {
  double sum = 0;
  for (const double x : values) sum += std::pow(x, power);
  return sum / static_cast<double>(values.size());
}

std::vector<std::pair<std::string, Role>> Roles(const TrainableModel& model) {
  std::vector<std::pair<std::string, Role>> roles;
  for (const Initializer& one : model.initializers()) {
    roles.emplace_back(one.name, one.role);
  }
  return roles;
}

// As PyTorch exports a new layer, whose ones and zeros are each stored once.
constexpr std::string_view kBatchNorm =
    R"(g (float[2, 1] x) => (float[2, 1] y) <float[1] scale = {1}, float[1] bias = {0}> {
         mean = Identity(bias) variance = Identity(scale)
         y, m, v = BatchNormalization<training_mode = 1, momentum = 0.75, epsilon = 0.0>(
             x, scale, bias, mean, variance) })";

TEST(TrainableModelTest, Roles) {
  const TrainableModel model(Parse(
      R"(g (float[2] x) => (float[N] y) <float[2] w = {1, 2}, float gain = {2},
           float[1] half = {1}, int64[1] unused = {1}> {
           a = Mul(x, w) b = Mul(a, gain) scales = Add(half, half)
           y = Resize(b, , scales) })"));
  EXPECT_THAT(
      Roles(model),
      ElementsAre(Pair("w", Role::kWeight), Pair("gain", Role::kOther),
                  Pair("half", Role::kOther), Pair("unused", Role::kOther)));
  EXPECT_ERROR(model.Import({{{"x", Floats({2})}}, {"gain", "half"}, {"y"}}),
               "node \"y\" (Resize)");
  EXPECT_THAT(
      Roles(TrainableModel(Parse(kBatchNorm))),
      ElementsAre(Pair("scale", Role::kWeight), Pair("bias", Role::kWeight),
                  Pair("mean", Role::kStatistic),
                  Pair("variance", Role::kStatistic)));
}

TEST(TrainableModelTest, OnlyPyTorchsIdentitiesAreWeightsOfTheirOwn) {
  constexpr std::string_view kGraph =
      R"(g (float[1] x) => (float[1] y) <float[1] a = {1}> {
           b = Identity(a) y = Sum(x, a, b) })";
  EXPECT_EQ(TrainableModel(Parse(kGraph)).initializers().size(), 1);
  const TrainableModel model(Parse(kGraph, 18, "pytorch"));
  const std::string bytes = model.Export({{"a", F32({1}, {5})}}, false).value();
  const Graph graph =
      Model::FromBytes(bytes)->Import(0, {{"x", Floats({1})}})->graph;
  EXPECT_THAT(Outputs(graph, {F32({1}, {0})})[0], ElementsAre(6));
  EXPECT_ERROR(model.Export({{"a", F32({2}, {5, 5})}}, false), "is f32[1]");
}

TEST(TrainableModelTest, BatchNormUpdatesItsStatisticsInTrainingMode) {
  const TrainableModel model(Parse(kBatchNorm));
  ForwardRequest request{{{"x", Floats({2, 1})}}, {"variance", "mean"}, {"y"}};
  const std::vector inputs = {Key(0), F32({2, 1}, {2, 6}), F32({1}, {1}),
                              F32({1}, {0})};
  const ForwardGraph training = model.Import(request).value();
  EXPECT_THAT(training.updated, ElementsAre("variance", "mean"));
  EXPECT_EQ(Outputs(training.graph, inputs),
            (std::vector<Doubles>{{-1, 1}, {1.75}, {1}}));

  request.training_mode = false;
  const ForwardGraph frozen = model.Import(request).value();
  EXPECT_THAT(frozen.updated, IsEmpty());
  EXPECT_THAT(Outputs(frozen.graph, inputs), ElementsAre(Doubles{2, 6}));

  const std::string bytes =
      model.Export({{"mean", F32({1}, {2})}}, true).value();
  EXPECT_THAT(
      Outputs(Model::FromBytes(bytes)->Import(0, request.bindings)->graph,
              {inputs[1]}),
      ElementsAre(Doubles{0, 4}));
}

TEST(TrainableModelTest, SharedStatisticsAreUpdatedInTurn) {
  const TrainableModel model(Parse(
      R"(g (float[2, 1] x) => (float[2, 1] y)
           <float[1] s = {1}, float[1] b = {0}, float[1] m = {0}, float[1] v = {1}> {
           a, m1, v1, saved1, saved2 = BatchNormalization<momentum = 0.5>(x, s, b, m, v)
           y = BatchNormalization<momentum = 0.5>(x, s, b, m, v) })",
      9));
  auto last_mean = [&](std::optional<bool> mode) {
    return Outputs(
        model.Import({{{"x", Floats({2, 1})}}, {"m"}, {}, mode}).value().graph,
        {Key(0), F32({2, 1}, {2, 6}), F32({1}, {0})})[0][0];
  };
  EXPECT_EQ(last_mean(std::nullopt), 2);
  EXPECT_EQ(last_mean(true), 3);
}

TEST(TrainableModelTest, AStatisticCannotAlsoBeAWeight) {
  const TrainableModel model(Parse(
      R"(g (float[2, 1] x) => (float[2, 1] y) <float[1] one = {1}, float[1] zero = {0}> {
           y = BatchNormalization(x, one, zero, zero, one) })"));
  EXPECT_ERROR(model.Import({{{"x", Floats({2, 1})}}, {"zero"}, {"y"}, true}),
               "\"zero\", is also a running statistic");
}

TEST(TrainableModelTest, AWantedTensorHasOnlyItsOwnReaders) {
  const TrainableModel model(Parse(
      R"(g (float[2] x, float[2] z) => (float[2] y, int64[1, N] found) {
           same = Identity(x) minus = Neg(x) y = Mul(same, minus) found = NonZero(z) })"));
  const Bindings bindings = {{"x", Floats({2})}};
  const Graph graph = model.Import({bindings, {}, {"same", "y"}}).value().graph;
  const auto users = graph.users(graph.outputs()[0].value);
  ASSERT_EQ(users.size(), 1);
  EXPECT_EQ(graph.op(users[0]).origin.node, "y");
  EXPECT_ERROR(model.Import({{{"z", Floats({2})}}, {}, {"found"}}), "depends");
  EXPECT_ERROR(model.CheckTensor("mimus"), "Did you mean \"minus\"?");
  EXPECT_ERROR(model.Import({{}, {}, {"y"}}), "\"x\" is not given");
}

TEST(RandomTest, DropoutScalesWhatItKeeps) {
  constexpr std::string_view kGraph =
      R"(g () => (float[100, 100] y) <int64[2] shape = {100, 100}, float ratio = {0.75},
           bool on = {1}> {
           x = ConstantOfShape<value = float[1] {1}>(shape)
           y, mask = Dropout(x, ratio, on) other = Dropout(x, ratio, on) })";
  std::vector<Doubles> drawn = Draw(kGraph, {"y", "mask", "other"});
  // Four standard errors, as below.
  EXPECT_NEAR(Moment(drawn[1], 1), 0.25, 4 * std::sqrt(0.25 * 0.75) / 100);
  for (double& kept : drawn[1]) kept *= 4;
  EXPECT_EQ(drawn[0], drawn[1]);
  EXPECT_NE(drawn[0], drawn[2]);
  EXPECT_NE(drawn[0], Draw(kGraph, {"y"}, 2)[0]);
  EXPECT_THAT(Draw(kGraph, {"y"}, 1, false)[0], Each(1));

  const Model model = Parse(kGraph);
  EXPECT_THAT(model.Import(0, {})->graph.inputs(),
              testing::SizeIs(1));  // The key.
  const Model exported =
      *Model::FromBytes(*TrainableModel(model).Export({}, true));
  EXPECT_THAT(exported.Import(0, {})->graph.inputs(), testing::IsEmpty());
}

TEST(RandomTest, Distributions) {
  const std::vector<Doubles> drawn = Draw(
      R"(g () => (float[10000] u) {
           u = RandomUniform<shape = [10000]>() n = RandomNormalLike<scale = 2.0>(u)
           b = Bernoulli(u) })",
      {"u", "n", "b"});
  EXPECT_NEAR(Moment(drawn[0], 1), 0.5, 0.04 / std::sqrt(12));
  EXPECT_NEAR(Moment(drawn[1], 1), 0, 0.04 * 2);
  EXPECT_NEAR(Moment(drawn[1], 2), 4, 0.04 * 4 * std::sqrt(2));
  EXPECT_NEAR(Moment(drawn[2], 1), 0.5, 0.04 * 0.5);
}

TEST(RandomTest, NumbersGoByTheRowMajorIndex) {
  auto draw = [](std::string_view shape) {
    return Draw(absl::StrCat("g () => (float y) { y = RandomUniform<shape = [",
                             shape, "]>() }"),
                {"y"})[0];
  };
  EXPECT_EQ(draw("3000"), draw("5, 6, 100"));
}

TEST(RandomTest, EachIterationDrawsAnew) {
  const Doubles drawn = Draw(
      R"(g () => (float[4, 3] y) <int64 n = {4}, int64 two = {2}> {
           y = Loop(n, "") <body = b (int64 i, bool go) => (bool go, float[3] s) {
             early = Less(i, two)
             s = If(early) <
               then_branch = t () => (float[3] r) { r = RandomUniform<shape = [3]>() },
               else_branch = e () => (float[3] r) { r = Constant<value = float[3] {2, 2, 2}>() }>
           }> })",
      {"y"})[0];
  EXPECT_EQ(std::set(drawn.begin(), drawn.end()).size(), 2 * 3 + 1);
}

}  // namespace
}  // namespace tilewright
