// The rules against formulas in double. The Python tests compare with PyTorch.

#include "optimizer/optimizer.h"

#include <cmath>
#include <map>

#include "backend/host/evaluator.h"
#include "support/testing.h"

namespace tilewright {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::Field;
using testing::IsEmpty;
using testing::Pointwise;

using Doubles = std::vector<double>;

absl::StatusOr<Optimizer> Create(OptimizerSpec spec, DType type = DType::kF32) {
  return Optimizer::Create(
      std::move(spec), {{"fc.weight", {type, {1}}}, {"fc.bias", {type, {1}}}});
}

// Two weights of one element, which start at 1 and 2, and one graph for all
// their updates.
class Trainer {
 public:
  explicit Trainer(OptimizerSpec spec, DType type = DType::kF32)
      : optimizer_(Create(std::move(spec), type).value()), type_{type, {1}} {
    Builder builder;
    UpdateInputs in{.hyper_parameters = builder.Input(
                        "hyper", optimizer_.HyperParameters().type()),
                    .updates = builder.Input("updates", {DType::kI64, {}})};
    for (Values* values : {&in.gradients, &in.weights}) {
      *values = {builder.Input("", type_), builder.Input("", type_)};
    }
    for (const auto& [name, state] : optimizer_.state()) {
      in.state.push_back(builder.Input(name, state));
    }
    const UpdateOutputs out = optimizer_.Update(builder, in);
    for (const Values& values : {out.weights, out.state}) {
      for (const Value& value : values) builder.AddOutput("", value);
    }
    graph_ = builder.Finish().value();
    carried_ = {Of(1), Of(2)};
    for (const Tensor& state : optimizer_.InitialState(carried_)) {
      carried_.push_back(state);
    }
  }

  void Replace(OptimizerSpec spec) {
    optimizer_ = optimizer_.Replacement(std::move(spec)).value();
  }

  Doubles Step(double first, double second) {
    std::vector<Tensor> inputs = {
        optimizer_.HyperParameters(),
        Tensor(Scalar::FromInt(DType::kI64, updates_++)), Of(first),
        Of(second)};
    inputs.insert(inputs.end(), carried_.begin(), carried_.end());
    carried_ = Evaluate(graph_, inputs).value();
    return {carried_[0].ToDoubles()[0], carried_[1].ToDoubles()[0]};
  }

 private:
  Tensor Of(double x) const { return Tensor::FromDoubles(type_, {x}); }

  Optimizer optimizer_;
  TensorType type_;
  Graph graph_;
  std::vector<Tensor> carried_;
  int64_t updates_ = 0;
};

// A few units in the last place of an f32 below 2.
auto Near(const Doubles& expected) {
  return Pointwise(DoubleNear(5e-7), expected);
}

TEST(OptimizerTest, SgdDoesNotDampenItsFirstGradient) {
  Trainer trainer({"sgd",
                   {{"lr", 0.1},
                    {"momentum", 0.5},
                    {"dampening", 0.25},
                    {"momentum", 0, false, "fc.bias"}}});
  EXPECT_THAT(trainer.Step(1, 1), Near({0.9, 1.9}));
  EXPECT_THAT(trainer.Step(2, 2), Near({0.9 - 0.1 * (0.5 + 0.75 * 2), 1.7}));
}

TEST(OptimizerTest, AdamKeepsItsDigitsWhenBetaIsNearOne) {
  auto spec = [](double lr) {
    return OptimizerSpec{"Adam", {{"lr", lr}, {"beta2", 0.99999}}};
  };
  Trainer trainer(spec(0.5));
  double weight = 1;
  double first = 0;
  double second = 0;
  for (int t = 1; t <= 3; ++t) {
    const double lr = 0.5 / t;
    trainer.Replace(spec(lr));
    first = 0.9 * first + 0.1 * t;
    second = 0.99999 * second + 0.00001 * t * t;
    weight -= lr * first / (1 - std::pow(0.9, t)) /
              (std::sqrt(second / (1 - std::pow(0.99999, t))) + 1e-8);
    EXPECT_THAT(trainer.Step(t, 0), Near({weight, 2}));
  }
}

TEST(OptimizerTest, FirstSteps) {
  const std::map<std::string, double> moves = {
      {"adamw", 0.01 * (1 + 0.01)},
      {"adamax", 0.01},
      {"lamb", 0.01},
      {"adagrad", 0.01},
      {"rmsprop", 0.01 / std::sqrt(0.01)},
      {"adadelta", 0.01 * 3 * std::sqrt(1e-6 / (0.9 + 1e-6))}};
  for (const auto& [kind, move] : moves) {
    EXPECT_NEAR(Trainer({kind, {{"lr", 0.01}}}).Step(3, 0)[0], 1 - move, 2e-7)
        << kind;
  }
}

TEST(OptimizerTest, LambLimitsTheWeightsNorm) {
  Trainer trainer(
      {"lamb", {{"lr", 0.1}, {"weight_decay", 0}, {"max_weight_norm", 1.5}}});
  EXPECT_THAT(trainer.Step(0, -7), Near({1, 2.15}));
}

TEST(OptimizerTest, ClipsEachGroupByItsOwnNorm) {
  EXPECT_THAT(Trainer({"sgd", {{"lr", 1}}, {{1}}}).Step(3, 4),
              Near({0.4, 1.2}));
  EXPECT_THAT(Trainer({"sgd",
                       {{"lr", 1}},
                       {{1, true, {"*.bias"}}, {5, false, {"fc.weight"}}}})
                  .Step(3, 4),
              Near({-2, 1}));
}

TEST(OptimizerTest, AMasterCopyKeepsWhatANarrowWeightWouldLose) {
  Trainer trainer({"sgd", {{"lr", 1.0 / 8192}}}, DType::kF16);
  for (int i = 0; i < 7; ++i) trainer.Step(-1, 0);
  EXPECT_THAT(trainer.Step(-1, 0), ElementsAre(1 + 1.0 / 1024, 2));
}

TEST(OptimizerTest, OnlyAConstantZeroMomentumHasNoState) {
  EXPECT_THAT(Create({"sgd", {{"momentum", 0, true}}})->state(), IsEmpty());
  EXPECT_THAT(Create({"sgd", {{"momentum", 0, false, "fc.bias"}}})->state(),
              ElementsAre(Field(&NamedType::name, "momentum_buffer:fc.bias")));
}

TEST(OptimizerTest, TheKeyAndTheCheckAgree) {
  const OptimizerSpec spec = {"sgd", {{"lr", 0.1}, {"momentum", 0.9, true}}};
  const Optimizer old = Create(spec).value();
  const auto next =
      old.Replacement({"SGD", {{"momentum", 0.9, true}, {"lr", 0.2}}});
  ASSERT_OK(next);
  EXPECT_EQ(next->CacheKey(), old.CacheKey());

  const OptimizerSpec other = {
      "sgd", {{"momentum", 0.8, true}, {"lr", 1, false, "fc.bias"}}, {{1}}};
  EXPECT_NE(Create(other)->CacheKey(), old.CacheKey());
  for (const char* mismatch :
       {"lr was changeable, and is now the constant 0.001",
        "momentum was the constant 0.9, and is now the constant 0.8",
        "lr of \"fc.bias\" was not set", "the clip group of \"fc.weight\""}) {
    EXPECT_ERROR(old.Replacement(other), mismatch);
  }
  EXPECT_ERROR(old.Replacement({"adam"}), "the kind was SGD, and is now Adam");
}

TEST(OptimizerTest, RefusesBadSpecs) {
  EXPECT_ERROR(Create({"adamm"}), "Did you mean \"adam\"?");
  EXPECT_ERROR(Create({"sgd", {{"momentun", 1}}}), "mean \"momentum\"?");
  EXPECT_ERROR(Create({"sgd", {{"beta1", 1}}}), "There are \"lr\"");
  EXPECT_ERROR(Create({"sgd", {{"lr", NAN}}}), "SGD: lr is nan");
  EXPECT_ERROR(Create({"sgd", {{"lr", -1}}}), "must be 0 or more");
  EXPECT_ERROR(Create({"adam", {{"beta2", 1}}}), "below 1");
  EXPECT_ERROR(Create({"sgd", {{"nesterov", 1}}}), "needs a momentum");
  EXPECT_ERROR(Create({"sgd", {{"lr", 1}, {"lr", 2}}}), "lr is set twice");
  EXPECT_ERROR(Create({"sgd", {{"lr", 1, false, "fc.bais"}}}),
               "Did you mean \"fc.bias\"?");
  EXPECT_ERROR(Create({"sgd", {}, {{0}}}), "max_norm of clip group 1 is 0");
  EXPECT_ERROR(Create({"sgd", {}, {{1, true, {"conv*"}}}}), "matches no");
  EXPECT_ERROR(Create({"sgd", {}, {{1}, {2}}}), "is in both clip group 1");
  EXPECT_ERROR(Create({}, DType::kI32), "only floats can train");
}

}  // namespace
}  // namespace tilewright
