#include "transforms/precision/sink_weights.h"

#include <algorithm>

#include "ir/inline.h"
#include "ir/rewriter.h"
#include "transforms/bodies.h"
#include "transforms/matching.h"
#include "transforms/remove_dead.h"

namespace tilewright {
namespace {

class Sinker {
 public:
  explicit Sinker(const MayNarrow& is_fp8) : is_fp8_(is_fp8) {}

  Values Add(Builder& builder, const Op& op, const Values& in) const {
    if (!HasBodies(op)) return builder.AddMulti(op.attrs, in);
    Values left = in;
    for (size_t i = 0; i < in.size(); ++i) {
      if (IsWeight(in[i]) && MultipliesOperand(op, i)) left[i] = Value();
    }
    auto copy = [&](Builder& inner, int, const Graph& body, Values args) {
      for (size_t i = 0; i < args.size(); ++i) {
        if (args[i] == Value())
          args[i] = Repeated(inner, in[i + FirstInputOperand(op)]);
      }
      return Inline(inner, body, args, [&](const Op& one, const Values& own) {
        return Add(inner, one, own);
      });
    };
    return AddTrimmed(builder, op, left,
                      std::vector<bool>(op.results.size(), true), copy);
  }

 private:
  static bool Rearranges(Value x) {
    return MadeBy<op::Reshape>(x) != nullptr ||
           MadeBy<op::Permute>(x) != nullptr;
  }

  static bool IsWeight(Value x) {
    while (Rearranges(x)) x = SourcesOf(x)[0];
    return x.dtype() == DType::kF16 && MadeBy<op::Constant>(x) != nullptr;
  }

  // Makes a weight again, in another graph.
  static Value Repeated(Builder& builder, Value x) {
    const OpAttrs& attrs = ProducerOf(x).attrs;
    return Rearranges(x)
               ? builder.Add(attrs, {Repeated(builder, SourcesOf(x)[0])})
               : builder.Add(attrs);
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
      return (op.Is<op::Reshape>() || op.Is<op::Permute>()) &&
             IsMultiplied(graph, op.results[0]);
    });
  }

  const MayNarrow& is_fp8_;
};

}  // namespace

absl::StatusOr<Graph> SinkWeights(const Graph& graph, const MayNarrow& is_fp8) {
  const Sinker sinker(is_fp8);
  return RewriteAndRemoveDead(graph, [&](const Op& op, Rewriter& rewriter) {
    return sinker.Add(rewriter.builder(), op, rewriter.OperandsOf(op));
  });
}

}  // namespace tilewright
