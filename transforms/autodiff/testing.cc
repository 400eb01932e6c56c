#include "transforms/autodiff/testing.h"

#include <cmath>
#include <random>
#include <string>

#include "backend/host/evaluator.h"
#include "ir/inline.h"
#include "ir/verifier.h"
#include "transforms/remove_dead.h"

namespace tilewright {
namespace {

Tensor Draw(const TensorType& type, std::mt19937& random) {
  std::vector<double> values(type.elements());
  for (double& x : values)
    x = 0.1 + 0.8 * 0x1p-32 * static_cast<double>(random());
  return Tensor::FromDoubles(type, values);
}

// Gives the sum of the float outputs after `weigh`, or else its gradients.
absl::StatusOr<Graph> WithLoss(const Graph& graph, bool gradients,
                               const std::function<Value(Value)>& weigh) {
  Builder builder;
  Values inputs;
  for (const ValueId id : graph.inputs()) {
    inputs.push_back(builder.Input("", graph.type(id)));
  }
  Value loss = Full(builder, Scalar::FromInt(DType::kF64, 0));
  for (const Value y : Inline(builder, graph, inputs)) {
    if (!IsFloat(y.dtype())) continue;
    const Value terms = weigh(Cast(y, DType::kF64));
    loss = loss + Reshape(Reduce(Fn::kAdd, terms, Range(0, y.rank())), {});
  }
  Values outputs = {loss};
  if (gradients) {
    ABSL_ASSIGN_OR_RETURN(outputs, Gradients(loss, inputs));
  }
  for (const Value y : outputs) builder.AddOutput("", y);
  ABSL_ASSIGN_OR_RETURN(const Graph whole, builder.Finish());
  ABSL_RETURN_IF_ERROR(Verify(whole));
  return RemoveDead(whole);
}

absl::StatusOr<Graph> WithWeightedLoss(const Graph& graph, bool gradients) {
  std::mt19937 random(graph.ops().size());
  return WithLoss(graph, gradients, [&](Value y) {
    return y * y.builder().Constant(Draw(y.type(), random));
  });
}

}  // namespace

Graph GraphOf(const std::vector<Dims>& shapes, const Formula& formula,
              std::string_view op_type) {
  Builder builder;
  builder.set_origin({"tested", std::string(op_type)});
  Values inputs;
  for (const Dims& shape : shapes) {
    inputs.push_back(builder.Input("", {DType::kF64, shape}));
  }
  builder.AddOutput("y", formula(inputs));
  return builder.Finish().value();
}

absl::StatusOr<Graph> GradientOfSum(const Graph& graph) {
  return WithLoss(graph, true, [](Value y) { return y; });
}

std::vector<double> GradientAt(const Graph& graph,
                               const std::vector<std::vector<double>>& values) {
  std::vector<Tensor> inputs;
  for (const ValueId id : graph.inputs()) {
    inputs.push_back(
        Tensor::FromDoubles(graph.type(id), values[inputs.size()]));
  }
  return Evaluate(GradientOfSum(graph).value(), inputs).value()[0].ToDoubles();
}

void ExpectFiniteDifferences(const Graph& graph, bool flag) {
  // The differences err by about step^2 from curvature, and by 2^-52 / step of
  // the loss from rounding.
  constexpr double kStep = 1e-6;
  constexpr double kTolerance = 1e-6;
  const Graph forward = WithWeightedLoss(graph, false).value();
  const absl::StatusOr<Graph> backward = WithWeightedLoss(graph, true);
  ASSERT_OK(backward);
  std::mt19937 random(graph.value_count());
  std::vector<Tensor> inputs;
  for (const ValueId id : graph.inputs()) {
    const TensorType& type = graph.type(id);
    inputs.push_back(type.dtype == DType::kBool
                         ? Tensor(Scalar::FromInt(type.dtype, flag ? 1 : 0))
                         : Draw(type, random));
  }
  const std::vector<Tensor> gradients = Evaluate(*backward, inputs).value();
  for (size_t i = 0; i < inputs.size(); ++i) {
    ASSERT_EQ(gradients[i].type(), inputs[i].type());
    if (!IsFloat(inputs[i].dtype())) continue;
    for (int64_t at = 0; at < inputs[i].elements(); ++at) {
      auto loss = [&](double change) {
        std::vector<double> values = inputs[i].ToDoubles();
        values[at] += change;
        std::vector<Tensor> moved = inputs;
        moved[i] = Tensor::FromDoubles(inputs[i].type(), values);
        return Evaluate(forward, moved).value()[0].Get(0).ToDouble();
      };
      const double expected = (loss(kStep) - loss(-kStep)) / (2 * kStep);
      ASSERT_NEAR(gradients[i].Get(at).ToDouble(), expected,
                  kTolerance * (1 + std::abs(expected)))
          << "element " << at << " of input " << i;
    }
  }
}

Value Standardize(Value x, const Dims& axes) {
  const Value centred = x - Mean(x, axes);
  return centred * (1 / Sqrt(Mean(centred * centred, axes) + 1e-5));
}

}  // namespace tilewright
