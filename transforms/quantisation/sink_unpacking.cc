#include "transforms/quantisation/sink_unpacking.h"

#include <map>

#include "ir/inline.h"
#include "transforms/bodies.h"
#include "transforms/quantisation/packed.h"
#include "transforms/remove_dead.h"

namespace tilewright {
namespace {

Values Add(Builder& builder, const Op& op, const Values& in);

Value AddGather(Packed table, Value indices) {
  Builder& builder = indices.builder();
  table.Spread(0, /*even_if_whole=*/true);
  table.Spread(1, /*even_if_whole=*/false);
  table.ForEachGrouped([&](Value& value, const PerGroup& operand) {
    if (operand.groups[1] != kWholeAxis)
      value = builder.Add(op::Gather(), {value, indices});
  });
  table.codes = builder.Add(op::Gather(), {table.codes, indices});
  return table.Unpacked();
}

// `packed` has the inputs that are now codes, by their positions. Their scales
// and zero points follow all other inputs.
absl::StatusOr<Graph> BodyWith(const Graph& body, const Origin& origin,
                               std::map<size_t, Packed> packed) {
  Builder builder;
  Values inputs;
  for (const ValueId id : body.inputs()) {
    op::Input input = *body.producer(id).As<op::Input>();
    if (const auto found = packed.find(inputs.size()); found != packed.end())
      input.type.dtype = found->second.how.from;
    builder.set_origin(body.producer(id).origin);
    inputs.push_back(builder.Add(input));
  }
  builder.set_origin(origin);
  for (auto& [position, one] : packed) {
    one.codes = inputs[position];
    one.ForEachGrouped([&](Value& value, const PerGroup&) {
      value = builder.Input("", value.type());
    });
    inputs[position] = one.Unpacked();
  }
  const Values outputs = Inline(
      builder, body, inputs,
      [&](const Op& op, const Values& in) { return Add(builder, op, in); });
  for (size_t i = 0; builder.ok() && i < outputs.size(); ++i)
    builder.AddOutput(body.outputs()[i].name, outputs[i]);
  return builder.Finish();
}

Values AddWithBodies(Builder& builder, const Op& op, Values in) {
  std::map<size_t, Packed> packed;
  for (size_t i = 1 + CarriedCount(op); i < op.operands.size(); ++i) {
    const std::optional<Packed> one = Packed::Behind(in[i]);
    if (!one) continue;
    packed[i - FirstInputOperand(op)] = *one;
    const Values parts = one->operands();
    in[i] = parts[0];
    in.insert(in.end(), parts.begin() + 1, parts.end());
  }
  OpAttrs attrs = op.attrs;
  for (GraphRef* body : BodiesOf(attrs)) {
    absl::StatusOr<Graph> own = BodyWith(**body, op.origin, packed);
    builder.Fail(own.status());
    *body = std::make_shared<Graph>(std::move(own).value_or(Graph()));
  }
  return builder.AddMulti(std::move(attrs), in);
}

Values Add(Builder& builder, const Op& op, const Values& in) {
  if (HasBodies(op)) return AddWithBodies(builder, op, in);
  if (op.Is<op::Gather>()) {
    if (const std::optional<Packed> table = Packed::Behind(in[0]))
      return {AddGather(*table, in[1])};
  }
  return builder.AddMulti(op.attrs, in);
}

}  // namespace

absl::StatusOr<Graph> SinkUnpacking(const Graph& graph) {
  return RewriteAndRemoveDead(graph, [](const Op& op, Rewriter& rewriter) {
    return Add(rewriter.builder(), op, rewriter.OperandsOf(op));
  });
}

}  // namespace tilewright
