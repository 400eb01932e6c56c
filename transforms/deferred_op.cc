#include "transforms/deferred_op.h"

#include <memory>
#include <utility>

#include "backend/host/evaluator.h"
#include "ir/builder.h"
#include "ir/printer.h"

namespace tilewright {

Parameter Deferred(const Graph& graph, const Op& op, ValueId result,
                   std::vector<Parameter> operands) {
  using Kind = Parameter::Recipe::Kind;
  if (op.Is<op::Reshape>())
    return operands[0].Reshaped(graph.type(result).shape);
  Builder builder;
  Values inputs;
  for (const Parameter& one : operands)
    inputs.push_back(builder.Input("", one.type()));
  builder.AddOutput("", builder.AddMulti(op.attrs, inputs)
                            .at(result.index() - op.results[0].index()));
  const auto alone = std::make_shared<const Graph>(builder.Finish().value());
  auto make = [alone](absl::Span<const Tensor> in) -> absl::StatusOr<Tensor> {
    ABSL_ASSIGN_OR_RETURN(const std::vector<Tensor> out, Evaluate(*alone, in));
    return out[0];
  };
  const bool rearranges =
      op.Is<op::Permute>() || op.Is<op::Reverse>() || op.Is<op::Broadcast>();
  return Parameter::Derived(
      graph.type(result),
      {ToText(*alone, /*max_elements=*/0), std::move(operands), make,
       rearranges ? Kind::kRearranges : Kind::kGeneral});
}

}  // namespace tilewright
