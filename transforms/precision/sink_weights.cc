#include "transforms/precision/sink_weights.h"

#include <algorithm>
#include <optional>

#include "ir/inline.h"
#include "ir/rewriter.h"
#include "transforms/bodies.h"
#include "transforms/known_values.h"
#include "transforms/matching.h"
#include "transforms/precision/selection.h"
#include "transforms/remove_dead.h"

namespace tilewright {
namespace {

class Sinker {
 public:
  Sinker(Builder& builder, const MayNarrow& is_fp8)
      : builder_(builder), known_(builder), is_fp8_(is_fp8) {}

  Values Add(const Op& op, const Values& in) {
    if (!HasBodies(op)) return builder_.AddMulti(op.attrs, in);
    Values left = in;
    for (size_t i = 0; i < in.size(); ++i) {
      if (MultipliesOperand(op, i) && IsWeight(in[i])) left[i] = Value();
    }
    auto copy = [&](Builder& inner, int, const Graph& body, Values args) {
      for (size_t i = 0; i < args.size(); ++i) {
        if (args[i] == Value())
          args[i] = Repeated(inner, in[i + FirstInputOperand(op)]);
      }
      Sinker sinker(inner, is_fp8_);
      return Inline(inner, body, args, [&](const Op& one, const Values& own) {
        return sinker.Add(one, own);
      });
    };
    return AddTrimmed(builder_, op, left,
                      std::vector<bool>(op.results.size(), true), copy);
  }

 private:
  bool IsWeight(Value x) {
    if (x == Value() || x.dtype() != DType::kF16) return false;
    const Op& op = ProducerOf(x);
    if (!OnlySelects(op)) return op.Is<op::Constant>();
    return IsWeight(SourcesOf(x)[0]) && (!TakesPart(op) || known_.Compute(x));
  }

  // Makes a weight again, in another graph. A part of a constant goes alone, or
  // each body would store the whole.
  Value Repeated(Builder& inner, Value x) {
    const Op& op = ProducerOf(x);
    if (!OnlySelects(op)) return inner.Add(op.attrs);
    if (TakesPart(op)) return inner.Constant(known_.Compute(x).value());
    return inner.Add(op.attrs, {Repeated(inner, SourcesOf(x)[0])});
  }

  bool MultipliesOperand(const Op& op, size_t operand) const {
    return std::cmp_greater(operand, CarriedCount(op)) &&
           std::ranges::any_of(BodiesOf(op.attrs), [&](const GraphRef& body) {
             return IsMultiplied(
                 *body, body->inputs()[operand - FirstInputOperand(op)]);
           });
  }

  bool IsMultiplied(const Graph& graph, ValueId value) const {
    return std::ranges::any_of(graph.users(value), [&](OpId id) {
      const Op& op = graph.op(id);
      const size_t operand =
          std::ranges::find(op.operands, value) - op.operands.begin();
      if (IsProduct(op)) return operand < 2 && is_fp8_(op.origin.node);
      if (HasBodies(op)) return MultipliesOperand(op, operand);
      return OnlySelects(op) &&
             std::ranges::any_of(op.results, [&](ValueId result) {
               return IsMultiplied(graph, result);
             });
    });
  }

  Builder& builder_;
  KnownValues known_;
  const MayNarrow& is_fp8_;
};

}  // namespace

absl::StatusOr<Graph> SinkWeights(const Graph& graph, const MayNarrow& is_fp8) {
  std::optional<Sinker> sinker;
  return RewriteAndRemoveDead(graph, [&](const Op& op, Rewriter& rewriter) {
    if (!sinker) sinker.emplace(rewriter.builder(), is_fp8);
    return sinker->Add(op, rewriter.OperandsOf(op));
  });
}

}  // namespace tilewright
