#include "transforms/bodies.h"

#include <memory>
#include <utility>

namespace tilewright {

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
