#include "transforms/fold_constants.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "ir/compose.h"
#include "ir/inline.h"
#include "transforms/bodies.h"
#include "transforms/known_values.h"
#include "transforms/matching.h"
#include "transforms/remove_dead.h"
#include "transforms/view_algebra.h"

namespace tilewright {
namespace {

class Folder {
 public:
  explicit Folder(Builder& builder) : builder_(builder), known_(builder) {}

  Values Add(const Op& op, Values operands) {
    if (HasBodies(op)) return AddControlFlow(op, operands);
    if (!std::ranges::all_of(
            operands, [&](Value x) { return known_.FactsOf(x).known; })) {
      if (op.Is<op::Matmul>() || op.Is<op::Gather>()) StoreRows(operands[0]);
      if (op.Is<op::Matmul>()) StoreRows(operands[1]);
      if (op.Is<op::Conv>()) Store(operands[1]);
      return builder_.AddMulti(op.attrs, operands);
    }
    if (IsView(op.attrs)) {
      Values results = AddView(op.attrs, operands);
      for (Value& result : results) {
        const Value core = Unbroadcast(result);
        if (!known_.FactsOf(core).tiny) continue;
        const Value constant = known_.AsConstant(core);
        if (constant != core) result = BroadcastTo(constant, result.shape());
      }
      return results;
    }
    if (op.Is<op::Map>()) {
      const Value core =
          builder_.Add(op.attrs, WithoutCommonBroadcast(operands));
      return {BroadcastTo(Fold({core}).front(), operands.front().shape())};
    }
    const Values results = builder_.AddMulti(op.attrs, operands);
    return operands.empty() ? results : Fold(results);
  }

 private:
  Values InlineFolded(const Graph& body, const Values& args) {
    return Inline(builder_, body, args,
                  [&](const Op& op, const Values& in) { return Add(op, in); });
  }

  // Makes constants of an op's results, if all are worth it.
  Values Fold(Values results) {
    if (std::ranges::all_of(results, [&](Value x) {
          const KnownValues::Facts& facts = known_.FactsOf(x);
          return facts.affordable &&
                 (IsSmall(x.type()) || x.type().bytes() <= facts.stored);
        })) {
      for (Value& result : results) result = known_.AsConstant(result);
    }
    return results;
  }

  void Store(Value& weight) {
    const KnownValues::Facts& facts = known_.FactsOf(weight);
    if (facts.linear && (facts.generated || IsMadeUp(weight)))
      weight = known_.AsConstant(weight);
  }

  // Whether other nodes compute a weight from less than a bit for each element.
  // A node's own tables, such as a DFT's, are cheaper to make in each run.
  bool IsMadeUp(Value weight) {
    if (IsSmall(weight.type()) ||
        known_.FactsOf(weight).stored >= weight.elements() / 8)
      return false;
    while (IsView(ProducerOf(weight).attrs)) weight = SourcesOf(weight)[0];
    return ProducerOf(weight).origin != builder_.origin();
  }

  // Real values repeated for a batch are one weight, not one for each.
  void StoreRows(Value& weight) {
    if (weight.dim(0) == 1 || Unbroadcast(weight).elements() == 1)
      Store(weight);
  }

  std::optional<bool> Condition(Value x) {
    if (!known_.FactsOf(x).affordable) return std::nullopt;
    const std::optional<Parameter> value = known_.Compute(x);
    if (!value || !value->is_held()) return std::nullopt;
    return value->Read()->Get(0).ToInt() != 0;
  }

  Values AddControlFlow(const Op& op, const Values& operands) {
    const std::optional<bool> condition = Condition(operands.front());
    const auto args = operands.begin() + 1;
    if (const auto* branch = op.As<op::If>(); branch != nullptr && condition) {
      return InlineFolded(*condition ? *branch->then_body : *branch->else_body,
                          Values(args, operands.end()));
    }
    if (const auto* loop = op.As<op::Loop>();
        loop != nullptr && (loop->trips == 0 || condition == false)) {
      return {args, args + CarriedCount(op)};
    }
    Values outside = operands;
    for (size_t i = 1 + CarriedCount(op); i < operands.size(); ++i) {
      if (known_.FactsOf(Unbroadcast(operands[i])).tiny) outside[i] = Value();
    }
    if (outside == operands) return builder_.AddMulti(op.attrs, operands);
    auto sink = [&](Builder& inner, int, const Graph& body, Values inputs) {
      for (size_t i = 0; i < inputs.size(); ++i) {
        if (inputs[i] != Value()) continue;
        const Value x = operands[i + FirstInputOperand(op)];
        inputs[i] = BroadcastTo(
            inner.Constant(known_.Compute(Unbroadcast(x)).value()), x.shape());
      }
      return Folder(inner).InlineFolded(body, inputs);
    };
    return AddTrimmed(builder_, op, outside,
                      std::vector<bool>(op.results.size(), true), sink);
  }

  Builder& builder_;
  KnownValues known_;
};

}  // namespace

absl::StatusOr<Graph> FoldConstants(const Graph& graph) {
  std::optional<Folder> folder;
  return RewriteAndRemoveDead(graph, [&](const Op& op, Rewriter& rewriter) {
    if (!folder) folder.emplace(rewriter.builder());
    return folder->Add(op, rewriter.OperandsOf(op));
  });
}

}  // namespace tilewright
