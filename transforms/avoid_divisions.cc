#include "transforms/avoid_divisions.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "ir/compose.h"
#include "transforms/products.h"
#include "transforms/remove_dead.h"

namespace tilewright {
namespace {

std::optional<Scalar> ExactReciprocal(const Instruction& divisor) {
  if (divisor.fn != Fn::kConst || !IsFloat(divisor.type)) return std::nullopt;
  const double value = Scalar{divisor.type, divisor.immediate}.ToDouble();
  const Scalar reciprocal = Scalar::FromDouble(divisor.type, 1 / value);
  int exponent = 0;
  const bool is_exact = std::fabs(std::frexp(value, &exponent)) == 0.5 &&
                        reciprocal.ToDouble() * value == 1;
  return is_exact ? std::optional(reciprocal) : std::nullopt;
}

// Multiplies by constants' reciprocals, and by argument `inverted`, if any.
Expr WithMultiplications(const Expr& expr, std::optional<uint64_t> inverted) {
  Expr faster;
  std::vector<int> positions;
  for (Instruction step : expr.code) {
    const Instruction& divisor = expr.code[step.operands[1]];
    for (int i = 0; i < Info(step.fn).operands; ++i)
      step.operands[i] = positions[step.operands[i]];
    if (step.fn == Fn::kDiv) {
      if (const std::optional<Scalar> factor = ExactReciprocal(divisor)) {
        step.fn = Fn::kMul;
        step.operands[1] = faster.Const(*factor);
      } else if (divisor.fn == Fn::kArg && divisor.immediate == inverted) {
        step.fn = Fn::kMul;
      }
    }
    positions.push_back(faster.Add(step));
  }
  return faster.Extract(positions.back());
}

// The reduction that a value is a broadcast of, if it is one with this
// function.
const Op* BroadcastReduction(const Graph& graph, ValueId value, Fn fn) {
  const Op& view = graph.producer(value);
  if (!view.Is<op::Broadcast>()) return nullptr;
  const Op& op = graph.producer(view.operands[0]);
  const auto* reduce = op.As<op::Reduce>();
  return reduce != nullptr && reduce->fn == fn ? &op : nullptr;
}

// Whether a value is the sum of exp(x - max(x)), broadcast back along its
// lines.
bool IsSoftmaxSum(const Graph& graph, ValueId value) {
  const Op* sum = BroadcastReduction(graph, value, Fn::kAdd);
  if (sum == nullptr) return false;
  const Op& powers = graph.producer(sum->operands[0]);
  if (!powers.Is<op::Map>() || powers.operands.size() != 2) return false;
  const Op* most = BroadcastReduction(graph, powers.operands[1], Fn::kMax);
  if (most == nullptr || most->operands[0] != powers.operands[0] ||
      most->As<op::Reduce>()->axes != sum->As<op::Reduce>()->axes)
    return false;
  Expr expected;
  auto wide = [&](int i) {
    const DType type = graph.type(powers.operands[i]).dtype;
    const int argument = expected.Arg(i, type);
    return type == DType::kF32
               ? argument
               : expected.Add({Fn::kCast, DType::kF32, {argument}});
  };
  const int shifted = expected.Add({Fn::kSub, DType::kF32, {wide(0), wide(1)}});
  const Expr& found = powers.As<op::Map>()->expr;
  return expected.Extract(expected.Add({Fn::kExp, DType::kF32, {shifted}})) ==
         found.Extract(static_cast<int>(found.code.size()) - 1);
}

// Whether an argument is read only as a divisor.
bool OnlyDivides(const Expr& expr, uint64_t argument) {
  return std::ranges::all_of(expr.code, [&](const Instruction& step) {
    for (int i = 0; i < Info(step.fn).operands; ++i) {
      const Instruction& read = expr.code[step.operands[i]];
      if (read.fn == Fn::kArg && read.immediate == argument &&
          (step.fn != Fn::kDiv || i != 1))
        return false;
    }
    return true;
  });
}

}  // namespace

absl::StatusOr<Graph> AvoidDivisions(const Graph& graph) {
  return RewriteAndRemoveDead(
      graph, [&](const Op& op, Rewriter& rewriter) -> std::optional<Values> {
        Builder& builder = rewriter.builder();
        if (IsProduct(op) && EpilogueOrIdentity(graph, op).Uses(Fn::kDiv)) {
          return builder.AddMulti(
              WithEpilogue(op,
                           WithMultiplications(EpilogueOrIdentity(graph, op),
                                               std::nullopt)),
              rewriter.OperandsOf(op));
        }
        const auto* map = op.As<op::Map>();
        if (map == nullptr || !map->expr.Uses(Fn::kDiv)) return std::nullopt;
        Values operands = rewriter.OperandsOf(op);
        std::optional<uint64_t> inverted;
        for (size_t i = 0; i < operands.size() && !inverted; ++i) {
          if (!IsSoftmaxSum(graph, op.operands[i]) ||
              !OnlyDivides(map->expr, i))
            continue;
          inverted = i;
          const Value sum =
              rewriter[graph.producer(op.operands[i]).operands[0]];
          Expr reciprocal;
          reciprocal.Add({Fn::kDiv,
                          DType::kF32,
                          {reciprocal.Const(Scalar::FromDouble(DType::kF32, 1)),
                           reciprocal.Arg(0, DType::kF32)}});
          operands[i] = BroadcastTo(builder.Add(op::Map{reciprocal}, {sum}),
                                    operands[i].shape());
        }
        return Values{builder.Add(
            op::Map{WithMultiplications(map->expr, inverted)}, operands)};
      });
}

}  // namespace tilewright
