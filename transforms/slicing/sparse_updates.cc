#include "transforms/slicing/sparse_updates.h"

#include <algorithm>
#include <map>
#include <optional>
#include <vector>

#include "ir/compose.h"
#include "ir/footprint.h"
#include "ir/rewriter.h"
#include "transforms/memory/replay.h"
#include "transforms/slicing/limits.h"

namespace tilewright::slicing {
namespace {

// What a value is where the gradient is zero.
enum class Untouched : uint8_t { kZero, kWeight, kOther };

Untouched Evaluate(const Expr& expr, const std::vector<Untouched>& args) {
  using enum Untouched;
  if (expr.empty()) return args[0];
  std::vector<Untouched> values;
  auto of = [&](const Instruction& step) {
    auto in = [&](int i) { return values[step.operands[i]]; };
    switch (step.fn) {
      case Fn::kArg:
        return args[step.immediate];
      case Fn::kConst:
        return step.immediate == 0 ? kZero : kOther;
      case Fn::kCast:
        return in(0) == kZero || (IsFloat(step.type) &&
                                  BitsOf(step.type) >= BitsOf(expr.type()))
                   ? in(0)
                   : kOther;
      case Fn::kMul:
        return in(0) == kZero || in(1) == kZero ? kZero : kOther;
      case Fn::kDiv:
      case Fn::kNeg:
      case Fn::kAbs:
        return in(0) == kZero ? kZero : kOther;
      case Fn::kAdd:
        if (in(0) == kZero) return in(1);
        [[fallthrough]];
      case Fn::kSub:
        return in(1) == kZero ? in(0) : kOther;
      case Fn::kSelect:
        return in(1) == in(2) ? in(1) : kOther;
      default:
        return kOther;
    }
  };
  for (const Instruction& step : expr.code) values.push_back(of(step));
  return values.back();
}

// A gradient, with each row's updates added up.
struct Rows {
  Value indices;  // Ascending, with repeats.
  Value once;  // Each row's sum at its first index, and zeros at the repeats.
  Value each;  // Its sum at each of them.
};

Rows Merge(Value indices, Value updates, int64_t rows) {
  Builder& builder = indices.builder();
  const int64_t count = indices.dim(1);
  const auto size = static_cast<double>(rows);
  // An index that is out of range stays so.
  const Value forwards = Select(Less(indices, 0) & LessEqual(-size, indices),
                                indices + size, indices);
  const Values sorted = builder.AddMulti(op::Sort{1}, {forwards});
  if (!builder.ok()) return {indices, updates, updates};
  const Value previous =
      Slice(Pad(sorted[0], {0, 1}, {0, 0}, {DType::kI64}), 1, 0, count);
  const Value positions = Iota(builder, {1, count}, 1);
  const Value firsts = builder.Add(
      op::Scan{Fn::kMax, 1},
      {Select(Equal(sorted[0], previous), Like(positions, 0), positions)});
  const Value once =
      builder.Add(op::Scatter{Fn::kAdd},
                  {Full(builder, {updates.dtype()}, updates.shape()), firsts,
                   builder.Add(op::Gather(), {updates, sorted[1]})});
  return {sorted[0], once, builder.Add(op::Gather(), {once, firsts})};
}

class Finder {
 public:
  Finder(const Graph& graph, int64_t carried, int64_t large)
      : graph_(graph), footprint_(graph, carried), carried_(carried) {
    for (const Op& op : graph.ops()) {
      const auto* scatter = op.As<op::Scatter>();
      if (scatter == nullptr || scatter->fn != Fn::kAdd ||
          !IsZero(op.operands[0]))
        continue;
      const TensorType& table = graph.type(op.results[0]);
      if (table.shape[0] == 1 && table.bytes() >= large &&
          graph.type(op.operands[2]).bytes() * 2 < large)
        TakeReadersOf(op);
    }
  }

  // The scatter whose result an op reads, if the op can do with its rows.
  const Op* GradientOf(const Op& op) const {
    const auto found = gradients_.find(op.id);
    return found == gradients_.end() ? nullptr : found->second;
  }

  ValueId Root(ValueId value) const { return WithoutReshapes(graph_, value); }

  // The one element that a value repeats.
  std::optional<ValueId> ScalarOf(ValueId value) const {
    while (graph_.type(value).elements() > 1) {
      const Op& op = graph_.producer(value);
      if (!op.Is<op::Reshape>() && !op.Is<op::Broadcast>()) return std::nullopt;
      value = op.operands[0];
    }
    return value;
  }

 private:
  bool IsZero(ValueId value) const {
    const std::optional<ValueId> scalar = ScalarOf(value);
    const auto* constant =
        scalar ? graph_.producer(Root(*scalar)).As<op::Constant>() : nullptr;
    if (constant == nullptr) return false;
    const absl::StatusOr<Tensor> tensor = constant->value.Peek();
    return tensor.ok() && tensor->Get(0).bits == 0;
  }

  // The carried input that a map's result replaces, if nothing reads it later.
  ValueId WeightOf(const Op& op) const {
    for (int64_t i = 0; i < carried_; ++i) {
      const ValueId input = graph_.inputs()[i];
      if (Root(graph_.outputs()[i].value) != op.results[0]) continue;
      const bool is_kept =
          std::ranges::any_of(graph_.outputs(), [&](const Output& output) {
            return absl::c_linear_search(footprint_.roots(output.value), input);
          });
      if (!is_kept && footprint_.last_use(input) == op.id) return input;
    }
    return {};
  }

  bool NeedsOnlyRows(const Op& op, ValueId gradient) const {
    const ValueId weight = op.Is<op::Map>() ? WeightOf(op) : ValueId();
    std::vector<Untouched> args;
    for (const ValueId operand : op.operands) {
      if (Root(operand) == gradient) {
        args.push_back(Untouched::kZero);
      } else if (Root(operand) == weight) {
        args.push_back(Untouched::kWeight);
      } else if (ScalarOf(operand)) {
        args.push_back(Untouched::kOther);
      } else {
        return false;
      }
    }
    if (const auto* map = op.As<op::Map>())
      return Evaluate(map->expr, args) == Untouched::kWeight &&
             !map->expr.Uses(Fn::kStochasticCast);
    // Such as the gradient's norm.
    const auto* reduce = op.As<op::Reduce>();
    return reduce != nullptr && reduce->fn == Fn::kAdd &&
           graph_.type(op.results[0]).elements() == 1 &&
           Evaluate(reduce->prologue, args) == Untouched::kZero;
  }

  void TakeReadersOf(const Op& scatter) {
    std::vector<ValueId> views = {scatter.results[0]};
    std::vector<OpId> readers;
    for (size_t next = 0; next < views.size(); ++next) {
      if (graph_.is_output(views[next])) return;
      for (const OpId user : graph_.users(views[next])) {
        const Op& op = graph_.op(user);
        if (op.Is<op::Reshape>()) {
          views.push_back(op.results[0]);
        } else if (NeedsOnlyRows(op, scatter.results[0])) {
          readers.push_back(user);
        } else {
          return;
        }
      }
    }
    for (const OpId reader : readers) gradients_[reader] = &scatter;
  }

  const Graph& graph_;
  const Footprint footprint_;
  const int64_t carried_;
  std::map<OpId, const Op*> gradients_;
};

}  // namespace

absl::StatusOr<Graph> UpdateOnlyRows(const Graph& graph, int64_t carried,
                                     int64_t large) {
  const Finder finder(graph, carried, large);
  std::map<OpId, Rows> merged;
  return Rewriter::Run(
      graph, [&](const Op& op, Rewriter& rewriter) -> std::optional<Values> {
        Builder& builder = rewriter.builder();
        if (op.Is<op::Loop>()) {
          const absl::StatusOr<OpAttrs> attrs =
              WithBodies(op, [&](const Graph& body) {
                return UpdateOnlyRows(body, CarriedBy(op), large);
              });
          builder.Fail(attrs.status());
          return builder.AddMulti(attrs.value_or(op.attrs),
                                  rewriter.OperandsOf(op));
        }
        const Op* scatter = finder.GradientOf(op);
        if (scatter == nullptr) return std::nullopt;
        const Dims& table = graph.type(scatter->results[0]).shape;
        if (!merged.contains(scatter->id))
          merged[scatter->id] = Merge(rewriter[scatter->operands[1]],
                                      rewriter[scatter->operands[2]], table[1]);
        const Rows& rows = merged.at(scatter->id);
        Value weight;
        Values operands;
        for (const ValueId operand : op.operands) {
          if (finder.Root(operand) == scatter->results[0]) {
            operands.push_back(op.Is<op::Map>() ? rows.each : rows.once);
          } else if (const std::optional<ValueId> scalar =
                         finder.ScalarOf(operand)) {
            operands.push_back(
                BroadcastTo(Reshape(rewriter[*scalar], {}), rows.each.shape()));
          } else {
            weight = rewriter[finder.Root(operand)];
            operands.push_back(builder.Add(
                op::Gather(), {Reshape(weight, table), rows.indices}));
          }
        }
        Value result;
        if (const auto* reduce = op.As<op::Reduce>()) {
          result = builder.Add(
              op::Reduce{
                  reduce->fn, {0, 1, 2}, reduce->prologue, reduce->epilogue},
              operands);
        } else {
          result = builder.Add(
              op::StoreRows(),
              {weight, rows.indices, builder.Add(op.attrs, operands)});
        }
        return Values{Reshape(result, graph.type(op.results[0]).shape)};
      });
}

}  // namespace tilewright::slicing
