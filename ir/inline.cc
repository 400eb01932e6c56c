#include "ir/inline.h"

#include "absl/log/check.h"

namespace tilewright {

Values Inline(Builder& builder, const Graph& graph,
              absl::Span<const Value> args, CopyOp copy) {
  const Origin origin = builder.origin();
  IdVector<ValueId, Value> values(graph.value_count());
  for (size_t i = 0; i < args.size(); ++i) values[graph.inputs()[i]] = args[i];
  for (const Op& op : graph.ops()) {
    if (op.Is<op::Input>() || !builder.ok()) continue;
    Values operands;
    for (const ValueId id : op.operands) operands.push_back(values[id]);
    builder.set_origin(op.origin);
    const Values results = copy(op, operands);
    for (size_t i = 0; i < results.size(); ++i) {
      values[op.results[i]] = results[i];
    }
  }
  builder.set_origin(origin);
  Values outputs;
  for (const Output& out : graph.outputs())
    outputs.push_back(values[out.value]);
  return outputs;
}

Values Inline(Builder& builder, const Graph& graph,
              absl::Span<const Value> args) {
  CHECK_EQ(args.size(), graph.inputs().size());
  Values outputs =
      Inline(builder, graph, args, [&](const Op& op, const Values& operands) {
        return builder.AddMulti(op.attrs, operands);
      });
  if (!builder.ok()) outputs.assign(outputs.size(), {&builder, ValueId()});
  return outputs;
}

}  // namespace tilewright
