#include "transforms/autodiff/elementwise.h"

#include <numbers>
#include <string>
#include <vector>

#include "absl/log/log.h"
#include "transforms/matching.h"

namespace tilewright::autodiff {
namespace {

// The share of the gradient that a max or a min gives its first operand where
// the two are equal.
double TieShare(const Site& site) {
  const std::string& type = site.origin.op_type;
  if (type == "Clip") return 1;
  // The last two are smooth, but are written with a max and an abs whose
  // corners cancel.
  if (type == "Max" || type == "Min" || type == "Softplus" || type == "Mish") {
    return 0.5;
  }
  if (!site.varies[1] && UniformOf(site.operands[1])) return 0;
  return !site.varies[0] && UniformOf(site.operands[0]) ? 1 : 0.5;
}

Value ExtremeGradient(Fn fn, const Site& site, int operand) {
  const Value own = site.operands[operand];
  const Value other = site.operands[1 - operand];
  const Value g = site.gradients[0];
  auto loses = [&](Fn compare, Value x) {
    return fn == Fn::kMax ? Apply(compare, {x, other})
                          : Apply(compare, {other, x});
  };
  const double share = operand == 0 ? TieShare(site) : 1 - TieShare(site);
  // Goes by the result, which the next layer keeps in any case.
  if (share == 0) return Unless(loses(Fn::kLe, site.results[0]), g);
  return Unless(loses(Fn::kLt, own),
                share == 1 ? g : Select(Equal(own, other), g * share, g));
}

// Whether `x` is a sum or a mean of powers of magnitudes, so that its root is a
// norm or a standard deviation.
bool IsSumOfPowers(Value x) {
  constexpr int kMaxDepth = 16;
  for (int depth = 0; depth < kMaxDepth; ++depth) {
    const Op& op = ProducerOf(x);
    const Values operands = SourcesOf(x);
    if (const auto* map = op.As<op::Map>()) {
      const Fn fn = map->expr.code.back().fn;
      if (fn == Fn::kAbs ||
          (fn == Fn::kMul && operands[0] == operands.back()) ||
          (fn == Fn::kPow && UniformOf(operands.back()) >= 1))
        return true;
      if (fn != Fn::kCast && fn != Fn::kMul && fn != Fn::kDiv) return false;
    } else if (!IsView(op.attrs) && !op.Is<op::Reduce>() &&
               !op.Is<op::Window>()) {
      return false;
    }
    x = operands[0];
  }
  return false;
}

// As in PyTorch, a norm has the subgradient zero at the origin.
Value UnlessAtOrigin(Value radicand, Value gradient) {
  return IsSumOfPowers(radicand) ? Unless(Equal(radicand, 0), gradient)
                                 : gradient;
}

Value PowerSlope(Value base, Value exponent) {
  if (UniformOf(exponent) == 2) return base * 2;
  const Value slope =
      Unless(Equal(exponent, 0), exponent * Pow(base, exponent - 1));
  return UniformOf(exponent).value_or(1) < 1 ? UnlessAtOrigin(base, slope)
                                             : slope;
}

// The gradient for one operand of a site that is a single function.
Value OperandGradient(Fn fn, const Site& site, int operand) {
  const Value a = site.operands.front();
  const Value b = site.operands.back();
  const Value y = site.results[0];
  const Value g = site.gradients[0];
  const bool first = operand == 0;
  switch (fn) {
    case Fn::kCast:
    case Fn::kStochasticCast:
      return Cast(g, a.dtype());
    case Fn::kSelect:
      if (site.origin.role == OpRole::kStraightThrough)
        return operand == 2 ? g : Value();
      return operand == 1 ? Where(a, g) : Unless(a, g);
    case Fn::kMax:
    case Fn::kMin:
      return ExtremeGradient(fn, site, operand);
    case Fn::kAdd:
      return g;
    case Fn::kSub:
      return first ? g : -g;
    case Fn::kMul:
      return g * (first ? b : a);
    case Fn::kDiv:
      return first ? g / b : -g * (y / b);
    case Fn::kRem:
      return first ? g : g * Apply(Fn::kRound, {(y - a) / b});
    case Fn::kPow:
      return g * (first ? PowerSlope(a, b)
                        : Unless(Equal(a, 0) & LessEqual(0, b), y * Log(a)));
    case Fn::kNeg:
      return -g;
    case Fn::kAbs:
      return Select(Less(a, 0), -g, Where(Less(0, a), g));
    case Fn::kFloor:
    case Fn::kCeil:
    case Fn::kRound:
      return {};
    case Fn::kSqrt:
      return UnlessAtOrigin(a, g / (y * 2));
    case Fn::kExp:
      return g * y;
    case Fn::kExpm1:
      // From the operand, as an ELU's unused branch may have overflowed.
      return Unless(Equal(g, 0), g * Exp(a));
    case Fn::kLog:
      return g / a;
    case Fn::kLog1p:
      return g / (a + 1);
    case Fn::kSigmoid:
      return g * y * (1 - y);
    case Fn::kTanh:
      return g * (1 - y * y);
    case Fn::kErf:
      return g * Exp(-(a * a)) * (2 * std::numbers::inv_sqrtpi);
    case Fn::kSin:
      return g * Apply(Fn::kCos, {a});
    case Fn::kCos:
      return -g * Apply(Fn::kSin, {a});
    case Fn::kTan:
      return g * (1 + y * y);
    case Fn::kAsin:
      return g / Sqrt(1 - a * a);
    case Fn::kAcos:
      return -g / Sqrt(1 - a * a);
    case Fn::kAtan:
      return g / (1 + a * a);
    case Fn::kSinh:
      return g * Apply(Fn::kCosh, {a});
    case Fn::kCosh:
      return g * Apply(Fn::kSinh, {a});
    case Fn::kAsinh:
      return g / Sqrt(a * a + 1);
    case Fn::kAcosh:
      return g / Sqrt(a * a - 1);
    case Fn::kAtanh:
      return g / (1 - a * a);
    case Fn::kArg:
    case Fn::kConst:
    case Fn::kBitcast:
    case Fn::kEq:
    case Fn::kLt:
    case Fn::kLe:
    case Fn::kNot:
    case Fn::kAnd:
    case Fn::kOr:
    case Fn::kXor:
    case Fn::kShl:
    case Fn::kShr:
    case Fn::kRandom:
      break;
  }
  LOG(FATAL) << "no gradient should reach " << Info(fn).name;
}

// A site for each instruction. Fusion puts what they compute together again.
std::vector<Site> Expand(const Expr& expr, const Site& site) {
  std::vector<Site> steps;
  std::vector<bool> varies;
  for (const auto& [fn, type, operands, immediate] : expr.code) {
    Site step{.origin = site.origin, .gradients = {Value()}};
    varies.push_back(fn == Fn::kArg && site.varies[immediate]);
    for (int i = 0; i < Info(fn).operands; ++i) {
      step.operands.push_back(steps[operands[i]].results[0]);
      step.varies.push_back(varies[operands[i]]);
      if (varies[operands[i]]) varies.back() = true;
    }
    if (fn == Fn::kArg) {
      step.results = {site.operands[immediate]};
    } else if (fn == Fn::kConst) {
      step.results = {
          Full(site.builder(), {type, immediate}, site.results[0].shape())};
    } else if (varies.size() == expr.code.size()) {
      step.results = site.results;
    } else if (fn == Fn::kCast) {
      step.results = {Cast(step.operands[0], type)};
    } else if (fn == Fn::kBitcast) {
      step.results = {Bitcast(step.operands[0], type)};
    } else if (fn == Fn::kStochasticCast) {
      step.results = {StochasticCast(step.operands[0], type, step.operands[1])};
    } else {
      step.results = {Apply(fn, step.operands)};
    }
    steps.push_back(std::move(step));
  }
  return steps;
}

}  // namespace

Values Backward(const op::Map& map, const Site& site) {
  std::vector<Site> steps = Expand(map.expr, site);
  steps.back().gradients = site.gradients;
  Values gradients(site.operands.size());
  for (size_t at = steps.size(); at-- > 0;) {
    const auto& [fn, type, operands, immediate] = map.expr.code[at];
    const Site& step = steps[at];
    if (IsZero(step.gradients[0])) continue;
    if (fn == Fn::kArg) Accumulate(gradients[immediate], step.gradients[0]);
    if (fn == Fn::kBitcast && step.varies[0]) {
      return site.Refuse("it reinterprets bits");
    }
    for (int i = 0; i < Info(fn).operands; ++i) {
      if (!step.wants(i)) continue;
      Accumulate(steps[operands[i]].gradients[0], OperandGradient(fn, step, i));
    }
  }
  return gradients;
}

}  // namespace tilewright::autodiff
