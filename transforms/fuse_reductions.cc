#include "transforms/fuse_reductions.h"

#include <optional>

#include "transforms/remove_dead.h"

namespace tilewright {
namespace {

bool HasOneUser(const Graph& graph, ValueId value) {
  return graph.users(value).size() == 1 && !graph.is_output(value);
}

const Expr* FusableExpr(const Op& op) {
  const auto* map = op.As<op::Map>();
  return map != nullptr && !map->expr.Uses(Fn::kStochasticCast) ? &map->expr
                                                                : nullptr;
}

}  // namespace

absl::StatusOr<Graph> FuseReductions(const Graph& graph) {
  return RewriteAndRemoveDead(
      graph, [&](const Op& op, Rewriter& rewriter) -> std::optional<Values> {
        const Op* reduction = &op;
        const Expr* epilogue = FusableExpr(op);
        if (epilogue != nullptr && op.operands.size() == 1 &&
            HasOneUser(graph, op.operands[0]))
          reduction = &graph.producer(op.operands[0]);
        const auto* plain = reduction->As<op::Reduce>();
        if (plain == nullptr || !plain->prologue.empty() ||
            !plain->epilogue.empty())
          return std::nullopt;
        op::Reduce fused = *plain;
        if (reduction != &op) fused.epilogue = *epilogue;
        const Op* reader = reduction;
        const Op& before = graph.producer(reduction->operands[0]);
        if (const Expr* prologue = FusableExpr(before);
            prologue != nullptr && HasOneUser(graph, before.results[0])) {
          fused.prologue = *prologue;
          reader = &before;
        }
        rewriter.builder().set_origin(reduction->origin);
        return Values{rewriter.builder().Add(std::move(fused),
                                             rewriter.OperandsOf(*reader))};
      });
}

}  // namespace tilewright
