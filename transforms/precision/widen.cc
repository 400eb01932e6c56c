#include "transforms/precision/widen.h"

#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "ir/compose.h"
#include "ir/inline.h"
#include "transforms/precision/retype.h"

namespace tilewright {
namespace {

Values AddWidened(Builder& builder, const Op& op, const Values& operands);

absl::StatusOr<Graph> Rebuild(const Graph& graph, bool keeps_boundary) {
  auto outside = [&](DType type) {
    return keeps_boundary ? type : Widened(type);
  };
  // An output is cast where it is made. At the graph's end, the cast would draw
  // the op that fuses with it there too, and keep that op's operands alive.
  std::map<ValueId, Value> outputs;
  for (const Output& output : graph.outputs()) outputs[output.value] = {};
  auto cast_if_output = [&](ValueId id, Value wide) {
    if (const auto found = outputs.find(id); found != outputs.end())
      found->second = Cast(wide, outside(graph.type(id).dtype));
  };
  Builder builder;
  Values inputs;
  for (const ValueId id : graph.inputs()) {
    op::Input input = *graph.producer(id).As<op::Input>();
    const DType own =
        std::exchange(input.type.dtype, outside(input.type.dtype));
    builder.set_origin(graph.producer(id).origin);
    inputs.push_back(Cast(builder.Add(input), Widened(own)));
    cast_if_output(id, inputs.back());
  }
  Inline(builder, graph, inputs, [&](const Op& op, const Values& operands) {
    Values results = AddWidened(builder, op, operands);
    for (size_t i = 0; i < results.size(); ++i)
      cast_if_output(op.results[i], results[i]);
    return results;
  });
  ABSL_RETURN_IF_ERROR(builder.status());
  for (const auto& [name, id] : graph.outputs())
    builder.AddOutput(name, outputs[id]);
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
