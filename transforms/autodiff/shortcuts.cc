#include "transforms/autodiff/shortcuts.h"

#include <algorithm>
#include <array>
#include <utility>

#include "transforms/matching.h"

namespace tilewright::autodiff {
namespace {

// Walks from a value to those it is made of. After one mismatch, nothing more
// matches.
class Matcher {
 public:
  // The operands of a map that is just `fn`. One of one operand gives it twice.
  std::array<Value, 2> Operands(Fn fn, Value x) {
    const auto* map = MadeBy<op::Map>(x);
    if (!Require(map != nullptr && map->expr.code.back().fn == fn)) return {};
    const std::vector<Instruction>& code = map->expr.code;
    const Instruction& a = code[code.back().operands[0]];
    const Instruction& b = code[code.back().operands[Info(fn).operands - 1]];
    if (!Require(a.fn == Fn::kArg && b.fn == Fn::kArg)) return {};
    const Values sources = Enter(x);
    return {sources[a.immediate], sources[b.immediate]};
  }

  Value Repeated(Value x) {
    return Require(MadeBy<op::Broadcast>(x) != nullptr) ? Enter(x)[0] : Value();
  }

  // Every reduce of a formula is over the same axes.
  Value Reduced(Fn fn, Value x) {
    const auto* reduce = MadeBy<op::Reduce>(x);
    if (!Require(reduce != nullptr && reduce->fn == fn &&
                 (axes_.empty() || axes_ == reduce->axes))) {
      return {};
    }
    axes_ = reduce->axes;
    return Enter(x)[0];
  }

  Value Averaged(Value x) {
    const auto [sum, count] = Operands(Fn::kDiv, x);
    const Value terms = Reduced(Fn::kAdd, sum);
    if (!ok_ || !Require(sum.elements() > 0)) return {};
    const int64_t expected = terms.elements() / sum.elements();
    Require(UniformOf(count) == static_cast<double>(expected));
    return terms;
  }

  // The x of x - max(x).
  Value Unshifted(Value shifted) {
    const auto [x, peak] = Operands(Fn::kSub, shifted);
    Require(Reduced(Fn::kMax, Repeated(peak)) == x);
    return x;
  }

  bool Require(bool condition) { return ok_ = ok_ && condition; }
  bool ok() const { return ok_; }
  const Dims& axes() const { return axes_; }

  std::optional<Shortcut> Finish(Value source,
                                 std::function<Value(Value)> gradient) const {
    if (!ok_) return std::nullopt;
    return Shortcut{source, Values(entered_.begin() + 1, entered_.end()),
                    std::move(gradient)};
  }

 private:
  Values Enter(Value x) {
    entered_.push_back(x);
    return SourcesOf(x);
  }

  bool ok_ = true;
  Dims axes_;
  Values entered_;
};

// The softmax of a row that is wholly masked is NaN. Unless the model then puts
// something else in its place, so is the loss. So the row has no gradient.
Value UnlessMasked(Value y, Value gradient) {
  return Where(Equal(y, y), gradient);
}

std::optional<Shortcut> Softmax(Value y) {
  Matcher match;
  const auto [powers, sum] = match.Operands(Fn::kDiv, y);
  match.Require(match.Reduced(Fn::kAdd, match.Repeated(sum)) == powers);
  const Value x = match.Unshifted(match.Operands(Fn::kExp, powers)[0]);
  return match.Finish(x, [y, axes = match.axes()](Value g) {
    return UnlessMasked(y, y * (g - Reduce(Fn::kAdd, g * y, axes)));
  });
}

std::optional<Shortcut> LogSoftmax(Value y) {
  Matcher match;
  const auto [shifted, log] = match.Operands(Fn::kSub, y);
  const Value sum = match.Operands(Fn::kLog, match.Repeated(log))[0];
  match.Require(match.Operands(Fn::kExp, match.Reduced(Fn::kAdd, sum))[0] ==
                shifted);
  const Value x = match.Unshifted(shifted);
  return match.Finish(x, [y, axes = match.axes()](Value g) {
    const Value total = Reduce(Fn::kAdd, g, axes);
    return UnlessMasked(y, g - Exp(y) * total);
  });
}

// The h and the gain of h * gain, if the gain is the same all along `axes`.
std::optional<std::pair<Value, Value>> WithoutGain(Value scaled,
                                                   const Dims& axes) {
  Matcher match;
  const auto [h, factor] = match.Operands(Fn::kMul, scaled);
  const Value gain = match.Repeated(factor);
  if (!match.ok() || std::ranges::any_of(axes, [&](int64_t axis) {
        return gain.dim(axis) > 1;
      }))
    return std::nullopt;
  return std::pair(h, gain);
}

// (x - mean) * (1 / sqrt(variance + epsilon)).
std::optional<Shortcut> Standardized(Value y) {
  Matcher match;
  const auto [centred, factor] = match.Operands(Fn::kMul, y);
  const Value inverse = match.Repeated(factor);
  const auto [one, deviation] = match.Operands(Fn::kDiv, inverse);
  const auto [variance, epsilon] =
      match.Operands(Fn::kAdd, match.Operands(Fn::kSqrt, deviation)[0]);
  match.Require(UniformOf(one) == 1 && UniformOf(epsilon).has_value());
  match.Require(match.Operands(Fn::kMul, match.Averaged(variance)) ==
                std::array{centred, centred});
  const auto [x, mean] = match.Operands(Fn::kSub, centred);
  match.Require(match.Averaged(match.Repeated(mean)) == x);
  return match.Finish(x, [y, inverse, axes = match.axes()](Value g) {
    // Applied last, a batch norm's gain lets these two sums be the ones that
    // its own gradient and the bias's need.
    Value scale = inverse;
    if (const auto parts = WithoutGain(g, axes)) {
      g = parts->first;
      scale = inverse * parts->second;
    }
    const Value offset = Mean(g, axes);
    const Value slope = Mean(g * y, axes);
    return (g - offset - y * slope) * scale;
  });
}

}  // namespace

std::optional<Shortcut> FindShortcut(Value result) {
  for (const auto find : {Softmax, LogSoftmax, Standardized}) {
    if (std::optional<Shortcut> shortcut = find(result)) return shortcut;
  }
  return std::nullopt;
}

}  // namespace tilewright::autodiff
