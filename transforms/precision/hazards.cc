#include "transforms/precision/hazards.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace tilewright {
namespace {

Hazard HazardOfConstant(const Instruction& step, DType narrow) {
  return HazardOf(std::fabs(Scalar{step.type, step.immediate}.ToDouble()),
                  narrow);
}

Hazard HazardOfStep(const Expr& expr, const Instruction& step,
                    absl::Span<const Hazard> earlier) {
  auto is_constant = [&](int i) {
    return expr.code[step.operands[i]].fn == Fn::kConst;
  };
  Hazard worst = Hazard::kNone;
  for (int i = 0; i < Info(step.fn).operands; ++i) {
    // A clip's bound or a mean's count doesn't show in the result.
    const bool is_hidden =
        is_constant(i) && (step.fn == Fn::kMax || step.fn == Fn::kMin ||
                           (step.fn == Fn::kDiv && i == 1));
    if (!is_hidden) worst = std::max(worst, earlier[step.operands[i]]);
  }
  switch (step.fn) {
    case Fn::kExp:
    case Fn::kExpm1:
    case Fn::kSinh:
    case Fn::kCosh:
    case Fn::kTan:
      return Hazard::kRange;
    case Fn::kLog:
      return Hazard::kContagious;
    case Fn::kSigmoid:
    case Fn::kTanh:
    case Fn::kErf:
    case Fn::kSin:
    case Fn::kCos:
    case Fn::kLog1p:
      return Hazard::kNone;
    case Fn::kPow:
      return std::max(worst, Hazard::kRange);
    case Fn::kMul:
      return step.operands[0] == step.operands[1]
                 ? std::max(worst, Hazard::kRange)
                 : worst;
    case Fn::kDiv:
      if (is_constant(0)) return std::max(worst, Hazard::kRange);
      // A ratio of two tensors, as in a softmax or a norm, cancels their scale.
      return is_constant(1) || worst == Hazard::kContagious ? worst
                                                            : Hazard::kNone;
    default:
      return worst;
  }
}

}  // namespace

Hazard HazardOf(double magnitude, DType narrow) {
  if (magnitude == 0 || !std::isfinite(magnitude)) return Hazard::kNone;
  if (magnitude > Scalar::Highest(narrow).ToDouble())
    return Hazard::kContagious;
  const double least_normal = narrow == DType::kF16 ? 0x1p-14 : 0x1p-126;
  return magnitude < least_normal ? Hazard::kRange : Hazard::kNone;
}

Hazard HazardOf(const Expr& expr, absl::Span<const Hazard> args, DType narrow) {
  std::vector<Hazard> hazards;
  for (const Instruction& step : expr.code) {
    hazards.push_back(step.type != DType::kF32 ? Hazard::kNone
                      : step.fn == Fn::kArg    ? args[step.immediate]
                      : step.fn == Fn::kConst
                          ? HazardOfConstant(step, narrow)
                          : HazardOfStep(expr, step, hazards));
  }
  return hazards.back();
}

bool IsPlain(const Expr& expr, DType narrow, bool scaling) {
  return std::ranges::all_of(expr.code, [&](const Instruction& step) {
    const Instruction& first = expr.code[step.operands[0]];
    const bool takes_f32 =
        Info(step.fn).operands > 0 && first.type == DType::kF32;
    if (step.type != DType::kF32 && !takes_f32) return true;
    switch (step.fn) {
      case Fn::kArg:
      case Fn::kSelect:
      case Fn::kEq:
      case Fn::kLt:
      case Fn::kLe:
      case Fn::kMax:
      case Fn::kMin:
      case Fn::kAdd:
      case Fn::kSub:
      case Fn::kNeg:
      case Fn::kAbs:
        return true;
      case Fn::kConst:
        return HazardOfConstant(step, narrow) == Hazard::kNone;
      case Fn::kCast:
        return first.type == narrow || first.type == DType::kBool ||
               step.type == narrow;
      case Fn::kErf:  // In bf16, the 1 + erf of a GELU would lose its tail.
        return scaling && narrow == DType::kF16;
      case Fn::kMul:
        return scaling && step.operands[0] != step.operands[1];
      case Fn::kDiv:
        return scaling && expr.code[step.operands[1]].fn == Fn::kConst;
      default:
        return false;
    }
  });
}

}  // namespace tilewright
