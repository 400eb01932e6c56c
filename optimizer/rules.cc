// Each rule takes PyTorch's steps in PyTorch's order, so that they round alike.

#include "optimizer/rules.h"

#include <array>
#include <limits>

namespace tilewright::optimizer {
namespace {

using Name = std::string_view;

Value Descent(const Step& step) {
  return step.Uses("maximize") ? -step.gradient : step.gradient;
}

Value PlusDecay(const Step& step, Value x) {
  if (!step.Uses("weight_decay")) return x;
  return x + step.Get("weight_decay") * step.weight;
}

Value DecayedGradient(const Step& step) {
  return PlusDecay(step, Descent(step));
}

// Moves an average, which decays by `rate`, towards `x`.
Value Average(const Step& step, Name state, Name rate, Value x) {
  Value& mean = step.State(state);
  return mean = mean + step.Get(rate, Form::kComplement) * (x - mean);
}

Value BlendSquare(const Step& step, Value mean, Name rate, Value x) {
  const Value kept = mean * step.Get(rate);
  return kept + step.Get(rate, Form::kComplement) * x * x;
}

// As Average, towards the square of `x`.
Value AverageSquare(const Step& step, Name state, Name rate, Value x) {
  Value& mean = step.SquareState(state);
  return mean = BlendSquare(step, mean, rate, x);
}

// 1 - beta^t, which subtracting would give to only a few digits at first.
Value BiasCorrection(const Step& step, Name beta) {
  const Value log = step.Get(beta, Form::kLog);
  return step.scalars.Once("bias correction", {log}, [&] {
    return -Apply(Fn::kExpm1, {step.scalars.Count(log.dtype()) * log});
  });
}

Value CorrectedRate(const Step& step) {
  const Value lr = step.Get("lr");
  const Value correction = BiasCorrection(step, "beta1");
  return step.scalars.Once("corrected rate", {lr, correction},
                           [&] { return lr / correction; });
}

// While a changeable momentum is zero, PyTorch neither reads nor writes its
// buffer.
Value IfMomentum(const Step& step, Value with, Value without) {
  if (step.NumberOf("momentum").is_constant) return with;
  const Value momentum = step.Get("momentum");
  const Value has_momentum = step.scalars.Once(
      "has momentum", {momentum}, [&] { return Less(0, momentum); });
  return Select(has_momentum, with, without);
}

// Adds `x` to the momentum buffer, and gives the sum.
Value Accelerate(const Step& step, Value x) {
  Value& buffer = step.State("momentum_buffer");
  const Value sum = buffer * step.Get("momentum") + x;
  buffer = IfMomentum(step, sum, buffer);
  return sum;
}

// The first gradient that enters the buffer is not dampened.
Value Dampen(const Step& step, Value gradient) {
  Value& started = step.next_state("momentum_started", {gradient.dtype(), {}},
                                   0, /*is_square=*/false);
  const Value one = Like(started, 1);
  const Value share =
      Select(Equal(started, 0), one, step.Get("dampening", Form::kComplement));
  started = IfMomentum(step, Max(started, one), started);
  return share * gradient;
}

Value Sgd(const Step& step) {
  const Value gradient = DecayedGradient(step);
  Value direction = gradient;
  if (step.Uses("momentum")) {
    direction = Accelerate(
        step, step.Uses("dampening") ? Dampen(step, gradient) : gradient);
    // Without momentum there is no dampening.
    if (step.Uses("dampening")) {
      direction = IfMomentum(step, direction, gradient);
    }
    if (step.Uses("nesterov")) {
      direction = gradient + step.Get("momentum") * direction;
    }
  }
  return step.weight - step.Get("lr") * direction;
}

// Adam's direction, but for the bias correction of the first moment.
Value MomentRatio(const Step& step, Value gradient) {
  const Value first = Average(step, "exp_avg", "beta1", gradient);
  Value second = AverageSquare(step, "exp_avg_sq", "beta2", gradient);
  if (step.Uses("amsgrad")) {
    Value& greatest = step.SquareState("max_exp_avg_sq");
    second = greatest = Max(greatest, second);
  }
  const Value correction = BiasCorrection(step, "beta2");
  const Value root =
      step.scalars.Once("root", {correction}, [&] { return Sqrt(correction); });
  return first / (Sqrt(second) / root + step.Get("eps"));
}

Value AdamW(const Step& step) {
  Value weight = step.weight;
  if (step.Uses("weight_decay")) {
    const Value lr = step.Get("lr");
    const Value decay = step.Get("weight_decay");
    weight = weight * step.scalars.Once("kept", {lr, decay},
                                        [&] { return 1 - lr * decay; });
  }
  const Value ratio = MomentRatio(step, Descent(step));
  return weight - CorrectedRate(step) * ratio;
}

Value Adam(const Step& step) {
  if (step.Uses("decoupled_weight_decay")) return AdamW(step);
  const Value ratio = MomentRatio(step, DecayedGradient(step));
  return step.weight - CorrectedRate(step) * ratio;
}

Value AdaMax(const Step& step) {
  const Value gradient = DecayedGradient(step);
  const Value first = Average(step, "exp_avg", "beta1", gradient);
  Value& norm = step.State("exp_inf");
  const Value decayed = norm * step.Get("beta2");
  const Value size = Abs(gradient);
  norm = Max(decayed, size + step.Get("eps"));
  const Value ratio = first / norm;
  return step.weight - CorrectedRate(step) * ratio;
}

Value Lamb(const Step& step) {
  const Value ratio = MomentRatio(step, Descent(step));
  const Value direction =
      PlusDecay(step, ratio / BiasCorrection(step, "beta1"));
  const Values norms = step.norms({step.weight, direction});
  const Value weight_norm = norms[0];
  const Value norm = norms[1];
  const Value trust = Min(weight_norm, step.Get("max_weight_norm")) / norm;
  const Value has_zero = Equal(Min(weight_norm, norm), 0);
  const Value scale = Select(has_zero, Like(trust, 1), trust);
  return step.weight - step.Get("lr") * scale * direction;
}

Value AdaGrad(const Step& step) {
  const Value gradient = DecayedGradient(step);
  Value rate = step.Get("lr");
  if (step.Uses("lr_decay")) {
    const Value decay = step.Get("lr_decay");
    rate = step.scalars.Once("decayed rate", {rate, decay}, [&] {
      return rate / (1 + (step.scalars.Count(rate.dtype()) - 1) * decay);
    });
  }
  Value& sum =
      step.SquareState("sum", step.NumberOf("initial_accumulator_value").value);
  sum = sum + gradient * gradient;
  const Value root = Sqrt(sum);
  return step.weight - rate * (gradient / (root + step.Get("eps")));
}

Value RmsProp(const Step& step) {
  const Value gradient = DecayedGradient(step);
  Value variance = AverageSquare(step, "square_avg", "alpha", gradient);
  if (step.Uses("centered")) {
    const Value mean = Average(step, "grad_avg", "alpha", gradient);
    // Rounding can take the difference below zero, where PyTorch gives NaN.
    variance = Max(variance - mean * mean, 0);
  }
  const Value root = Sqrt(variance);
  Value direction = gradient / (root + step.Get("eps"));
  if (step.Uses("momentum")) direction = Accelerate(step, direction);
  return step.weight - step.Get("lr") * direction;
}

Value AdaDelta(const Step& step) {
  const Value gradient = DecayedGradient(step);
  const Value eps = step.Get("eps");
  const Value root =
      Sqrt(AverageSquare(step, "square_avg", "rho", gradient) + eps);
  Value& moves = step.SquareState("acc_delta");
  const Value delta = Sqrt(moves + eps) / root * gradient;
  moves = BlendSquare(step, moves, "rho", delta);
  return step.weight - step.Get("lr") * delta;
}

constexpr HyperParameter Amount(Name name, double value) {
  return {name, value, Domain::kNonNegative};
}
constexpr HyperParameter Switch(Name name) {
  return {name, 0, Domain::kSwitch};
}

constexpr HyperParameter kBeta1 = {"beta1", 0.9, Domain::kBelowOne};
constexpr HyperParameter kBeta2 = {"beta2", 0.999, Domain::kBelowOne};
constexpr HyperParameter kEps = Amount("eps", 1e-8);
constexpr HyperParameter kNoDecay = Amount("weight_decay", 0);
constexpr HyperParameter kDecay = Amount("weight_decay", 1e-2);
constexpr HyperParameter kMomentum = Amount("momentum", 0);
constexpr HyperParameter kAmsgrad = Switch("amsgrad");
constexpr HyperParameter kMaximize = Switch("maximize");

constexpr std::array kSgd = {Amount("lr", 1e-3),
                             kMomentum,
                             HyperParameter{"dampening", 0, Domain::kUpToOne},
                             kNoDecay,
                             Switch("nesterov"),
                             kMaximize};
constexpr std::array kAdam = {
    Amount("lr", 1e-3), kBeta1,   kBeta2,    kEps,
    kNoDecay,           kAmsgrad, kMaximize, Switch("decoupled_weight_decay")};
constexpr std::array kAdamW = {
    Amount("lr", 1e-3), kBeta1, kBeta2, kEps, kDecay, kAmsgrad, kMaximize};
constexpr std::array kAdaMax = {Amount("lr", 2e-3), kBeta1,   kBeta2, kEps,
                                kNoDecay,           kMaximize};
constexpr std::array kLamb = {
    Amount("lr", 1e-3),
    kBeta1,
    kBeta2,
    kEps,
    kDecay,
    kAmsgrad,
    kMaximize,
    HyperParameter{"max_weight_norm", std::numeric_limits<double>::infinity(),
                   Domain::kLimit}};
constexpr std::array kAdaGrad = {
    Amount("lr", 1e-2),
    Amount("lr_decay", 0),
    kNoDecay,
    HyperParameter{"initial_accumulator_value", 0, Domain::kInitialValue},
    Amount("eps", 1e-10),
    kMaximize};
constexpr std::array kRmsProp = {
    Amount("lr", 1e-2),
    HyperParameter{"alpha", 0.99, Domain::kUpToOne},
    kEps,
    kNoDecay,
    kMomentum,
    Switch("centered"),
    kMaximize};
constexpr std::array kAdaDelta = {Amount("lr", 1),
                                  HyperParameter{"rho", 0.9, Domain::kUpToOne},
                                  Amount("eps", 1e-6), kNoDecay, kMaximize};

constexpr auto kRules = std::to_array<Rule>({
    {"sgd", "SGD", kSgd, Sgd},
    {"adam", "Adam", kAdam, Adam},
    {"adamw", "AdamW", kAdamW, AdamW},
    {"adamax", "AdaMax", kAdaMax, AdaMax},
    {"lamb", "Lamb", kLamb, Lamb},
    {"adagrad", "AdaGrad", kAdaGrad, AdaGrad},
    {"rmsprop", "RMSProp", kRmsProp, RmsProp},
    {"adadelta", "AdaDelta", kAdaDelta, AdaDelta},
});

}  // namespace

absl::Span<const Rule> Rules() { return kRules; }

}  // namespace tilewright::optimizer
