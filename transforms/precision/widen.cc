#include "transforms/precision/widen.h"

#include <memory>
#include <utility>
#include <vector>

#include "ir/compose.h"
#include "ir/inline.h"
#include "transforms/precision/retype.h"

namespace tilewright {
namespace {

absl::StatusOr<Graph> Rebuild(const Graph& graph, bool keeps_boundary) {
  auto outside = [&](DType type) {
    return keeps_boundary ? type : Widened(type);
  };
  Builder builder;
  Values inputs;
  for (const ValueId id : graph.inputs()) {
    op::Input input = *graph.producer(id).As<op::Input>();
    const DType own =
        std::exchange(input.type.dtype, outside(input.type.dtype));
    builder.set_origin(graph.producer(id).origin);
    inputs.push_back(Cast(builder.Add(input), Widened(own)));
  }
  const Values outputs = InlineWidened(builder, graph, inputs);
  for (size_t i = 0; builder.ok() && i < outputs.size(); ++i) {
    const auto& [name, id] = graph.outputs()[i];
    builder.set_origin(graph.producer(id).origin);
    builder.AddOutput(name, Cast(outputs[i], outside(graph.type(id).dtype)));
  }
  return builder.Finish();
}

Values AddWidened(Builder& builder, const Op& op, const Values& operands) {
  OpAttrs attrs = op.attrs;
  if (auto* constant = std::get_if<op::Constant>(&attrs)) {
    if (IsHalf(constant->value.dtype()))
      constant->value = Converted(constant->value, DType::kF32);
  } else if (auto* map = std::get_if<op::Map>(&attrs)) {
    std::vector<DType> types;
    for (const Value operand : operands) types.push_back(operand.dtype());
    map->expr = Retyped(map->expr, types, Widened, Widened(map->expr.type()));
    if (map->expr == Expr::Identity(types[0])) return {operands[0]};
  } else if (IsView(attrs)) {
    attrs = RetypedView(std::move(attrs), operands[0].dtype());
  }
  for (GraphRef* body : BodiesOf(attrs)) {
    absl::StatusOr<Graph> widened = Rebuild(**body, /*keeps_boundary=*/false);
    builder.Fail(widened.status());
    *body = std::make_shared<Graph>(std::move(widened).value_or(Graph()));
  }
  // A product of fp8 is f16 still.
  Values results = builder.AddMulti(std::move(attrs), operands);
  for (Value& result : results) result = Cast(result, Widened(result.dtype()));
  return results;
}

}  // namespace

absl::StatusOr<Graph> Widen(const Graph& graph) {
  return Rebuild(graph, /*keeps_boundary=*/true);
}

Values InlineWidened(Builder& builder, const Graph& graph,
                     const Values& inputs) {
  Values outputs =
      Inline(builder, graph, inputs, [&](const Op& op, const Values& operands) {
        return AddWidened(builder, op, operands);
      });
  if (!builder.ok()) outputs.assign(outputs.size(), {&builder, ValueId()});
  return outputs;
}

}  // namespace tilewright
