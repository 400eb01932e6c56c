#include "transforms/merge_common.h"

#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "ir/compose.h"
#include "ir/rewriter.h"

namespace tilewright {

absl::StatusOr<Graph> MergeCommon(const Graph& graph) {
  absl::node_hash_map<std::pair<OpAttrs, ValueIds>, Values> ops;
  absl::flat_hash_map<Parameter::Identity, Value> weights;
  auto rule = [&](const Op& op, Rewriter& rewriter) -> std::optional<Values> {
    Builder& builder = rewriter.builder();
    if (const auto* constant = op.As<op::Constant>();
        constant != nullptr && !IsSmall(constant->value.type())) {
      const Parameter& weight = constant->value;
      Value& first = weights[weight.identity()];
      if (first == Value()) first = builder.Constant(weight);
      return Values{Reshape(first, weight.shape())};
    }
    ValueIds operands;
    for (const ValueId id : op.operands) operands.push_back(rewriter[id].id());
    const auto [entry, is_new] = ops.try_emplace({op.attrs, operands});
    if (is_new) {
      entry->second = builder.AddMulti(op.attrs, rewriter.OperandsOf(op));
    }
    return entry->second;
  };
  return Rewriter::Run(graph, rule);
}

}  // namespace tilewright
