#include "transforms/inline_graph.h"

#include "absl/log/check.h"
#include "transforms/bodies.h"

namespace tilewright {

Values InlineGraph(Builder& builder, const Graph& graph,
                   absl::Span<const Value> inputs) {
  CHECK_EQ(inputs.size(), graph.inputs().size());
  Values outputs = Inline(builder, graph, {inputs.begin(), inputs.end()},
                          [&](const Op& op, const Values& operands) {
                            return builder.AddMulti(op.attrs, operands);
                          });
  if (!builder.ok()) outputs.assign(outputs.size(), {&builder, ValueId()});
  return outputs;
}

}  // namespace tilewright
