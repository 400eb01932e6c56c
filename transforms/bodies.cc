#include "transforms/bodies.h"

#include <memory>
#include <utility>

namespace tilewright {

Values Inline(Builder& builder, const Graph& body, const Values& args,
              CopyOp copy) {
  const Origin origin = builder.origin();
  IdVector<ValueId, Value> values(body.value_count());
  for (size_t i = 0; i < args.size(); ++i) values[body.inputs()[i]] = args[i];
  for (const Op& op : body.ops()) {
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
  for (const Output& out : body.outputs()) outputs.push_back(values[out.value]);
  return outputs;
}

Values AddTrimmed(Builder& builder, const Op& op, const Values& operands,
                  const std::vector<bool>& kept, CopyBody copy) {
  OpAttrs attrs = op.attrs;
  int which = 0;
  for (GraphRef* body : BodiesOf(attrs)) {
    const Graph& old = **body;
    Builder inner;
    Values args(old.inputs().size());
    for (size_t i = 0; i < args.size(); ++i) {
      if (!operands[i + FirstInputOperand(op)].id().valid()) continue;
      const Op& input = old.producer(old.inputs()[i]);
      inner.set_origin(input.origin);
      args[i] = inner.Add(input.attrs);
    }
    inner.set_origin(op.origin);
    const Values outputs = copy(inner, which++, old, std::move(args));
    for (int i = 0; i < std::ssize(outputs); ++i) {
      const int result = i - FirstResultOutput(op);
      if (result < 0 || kept[result]) {
        inner.AddOutput(old.outputs()[i].name, outputs[i]);
      }
    }
    if (!inner.ok()) {
      builder.Fail(inner.status());
      return {};
    }
    *body = std::make_shared<Graph>(*inner.Finish());
  }
  Values remaining = operands;
  std::erase(remaining, Value());
  const Values added = builder.AddMulti(std::move(attrs), remaining);
  if (!builder.ok()) return {};
  Values results(kept.size());
  auto next = added.begin();
  for (size_t i = 0; i < kept.size(); ++i) {
    if (kept[i]) results[i] = *next++;
  }
  return results;
}

}  // namespace tilewright
