// The passes, on a loop of training steps that streams from and to the host.

#include <algorithm>
#include <memory>

#include "ir/printer.h"
#include "transforms/autodiff/testing.h"
#include "transforms/fold_batch_norm.h"
#include "transforms/fold_constants.h"
#include "transforms/fuse_elementwise.h"
#include "transforms/merge_common.h"
#include "transforms/remove_dead.h"
#include "transforms/remove_empty.h"
#include "transforms/simplify_views.h"
#include "transforms/split_dilated_input.h"

namespace tilewright {
namespace {

constexpr int64_t kSteps = 2;

// Two weights, a scale, the losses and the images.
Values AddState(Builder& builder) {
  Values state;
  for (const Dims& shape : {Dims{3, 2, 3, 3}, Dims{3, 3, 3, 3}, Dims{3, 1, 1},
                            Dims{2 * kSteps}, Dims{kSteps, 2, 2, 8, 8}}) {
    state.push_back(builder.Input("", {DType::kF32, shape}));
  }
  return state;
}

Value Layer(Value x, Value w, Value scale, int64_t stride) {
  const ConvAxis axis{.input = {.pad_low = 1, .pad_high = 1},
                      .output = {.stride = stride}};
  x = x.builder().Add(op::Conv{1, {axis, axis}}, {x, w});
  return Max(Standardize(x, {0, 2, 3}) * scale, 0);
}

Graph Step() {
  Builder builder;
  const Value step = builder.Input("", {DType::kI64, {}});
  const Values state = AddState(builder);
  Value x = builder.Add(op::Receive(), {state[4], step});
  x = Layer(Layer(x, state[0], state[2], 1), state[1], state[2], 2);
  const Value loss = Reshape(Mean(x * x, {0, 1, 2, 3}), {});
  const Values gradients =
      Gradients(loss, absl::MakeSpan(state).first(3)).value();
  builder.AddOutput("", Full(builder, Scalar::FromInt(DType::kBool, 1)));
  for (size_t i = 0; i < gradients.size(); ++i) {
    builder.AddOutput("", state[i] - gradients[i] * 0.1);
  }
  const Value sent = builder.Add(op::Send(), {state[3], step * 2, loss});
  builder.AddOutput("", builder.Add(op::Send(), {sent, step * 2 + 1, -loss}));
  return builder.Finish().value();
}

Graph Optimised(const Graph& graph) {
  return RunPasses(graph, {{"empty", RemoveEmpty},
                           {"views", SimplifyViews},
                           {"constants", FoldConstants},
                           {"common", MergeCommon},
                           {"dead", RemoveDead},
                           {"norm", FoldBatchNorm},
                           {"split", SplitDilatedInput},
                           {"fuse", FuseElementwise}})
      .value();
}

TEST(TrainingStep, KeepsItsValuesAndStreams) {
  Builder builder;
  Values operands = AddState(builder);
  operands.insert(operands.begin(),
                  Full(builder, Scalar::FromInt(DType::kBool, 1)));
  const op::Loop loop{kSteps, std::make_shared<Graph>(Step())};
  for (const Value y : builder.AddMulti(loop, operands))
    builder.AddOutput("", y);
  const Graph graph = builder.Finish().value();
  const Graph optimised = Optimised(graph);
  ExpectSameValues(graph, optimised);

  const Op& last = optimised.producer(optimised.outputs()[0].value);
  EXPECT_EQ(last.operands[4], optimised.inputs()[3]);
  EXPECT_EQ(last.operands[5], optimised.inputs()[4]);
  const Graph& body = *last.As<op::Loop>()->body;
  const Op& second = body.producer(body.outputs()[4].value);
  ASSERT_TRUE(second.Is<op::Send>());
  EXPECT_EQ(body.producer(second.operands[0]).operands[0], body.inputs()[4]);
  EXPECT_TRUE(body.op(body.users(body.inputs()[5])[0]).Is<op::Receive>());
}

TEST(TrainingStep, KeepsTwoActivationsOfALayer) {
  const Graph step = Optimised(Step());
  const auto loss = std::ranges::find_if(step.ops(), [](const Op& op) {
    return op.Is<op::Reduce>() && op.As<op::Reduce>()->axes.size() == 4;
  });
  const auto kept =
      std::ranges::count_if(step.ops().begin(), loss, [&](const Op& op) {
        const ValueId y = op.results[0];
        return !IsView(op.attrs) && step.type(y).shape == Dims{2, 3, 8, 8} &&
               step.users(y).back() > loss->id;
      });
  // The standardised tensor, and the input of the next conv.
  EXPECT_EQ(kept, 2) << ToText(step);
}

TEST(TrainingStep, RandomNumbersAndTransfersAreNotFolded) {
  ExpectUnchanged(FoldConstants, R"(
    %key = constant() value=u64[2]{1,2}
    %bits = map(%key) expr={random($0:u64, $0:u64)}
    %slot = constant() value=i64[]{0}
    %one = receive(%key, %slot)
    return "bits" %bits, "one" %one)");
}

}  // namespace
}  // namespace tilewright
