#include "ir/graph.h"

#include <algorithm>
#include <utility>

#include "support/text.h"

namespace tilewright {

std::string Origin::ToString() const {
  return absl::StrCat("node ", Quoted(node), " (", op_type, ")");
}

const Op& Graph::Append(OpAttrs attrs, ValueIds operands,
                        absl::Span<const TensorType> result_types,
                        Origin origin) {
  Op op{OpId(ops_.size()),
        std::move(attrs),
        std::move(operands),
        {},
        std::move(origin)};
  for (const ValueId operand : op.operands) {
    if (values_.contains(operand)) values_[operand].users.push_back(op.id);
  }
  for (const TensorType& type : result_types) {
    op.results.push_back(values_.Add({type, op.id}));
  }
  if (const auto* input = op.As<op::Input>()) {
    inputs_.push_back(op.results.front());
    if (input->role == InputRole::kState) ++state_count_;
  }
  return ops_[ops_.Add(std::move(op))];
}

void Graph::AppendOutput(Output output) {
  if (values_.contains(output.value)) values_[output.value].is_output = true;
  outputs_.push_back(std::move(output));
}

bool HasOp(const Graph& graph,
           absl::FunctionRef<bool(const Graph&, const Op&)> test) {
  return std::ranges::any_of(graph.ops(), [&](const Op& op) {
    return test(graph, op) ||
           std::ranges::any_of(BodiesOf(op.attrs), [&](const GraphRef& body) {
             return HasOp(*body, test);
           });
  });
}

}  // namespace tilewright
