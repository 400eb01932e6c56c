#include "ir/rewriter.h"

namespace tilewright {

absl::StatusOr<Graph> Rewriter::Run(const Graph& graph, Rule rule) {
  Rewriter rewriter(graph);
  Builder& builder = rewriter.builder_;
  for (const Op& op : graph.ops()) {
    builder.set_origin(op.origin);
    std::optional<Values> results;
    if (!op.Is<op::Input>()) results = rule(op, rewriter);
    if (!results) results = builder.AddMulti(op.attrs, rewriter.OperandsOf(op));
    for (size_t i = 0; i < results->size(); ++i) {
      const Value result = (*results)[i];
      if (result.type() != graph.type(op.results[i])) {
        builder.Fail(absl::InternalError(
            absl::StrCat("a result of ", NameOf(op.attrs), " changed from ",
                         graph.type(op.results[i]), " to ", result.type())));
      }
      rewriter.values_[op.results[i]] = result;
    }
    if (!builder.ok()) return InContext(builder.status(), op.origin.ToString());
  }
  for (const auto& [name, value] : graph.outputs()) {
    builder.AddOutput(name, rewriter[value]);
  }
  return builder.Finish();
}

Values Rewriter::OperandsOf(const Op& old) const {
  Values operands;
  for (const ValueId id : old.operands) operands.push_back(values_[id]);
  return operands;
}

}  // namespace tilewright
