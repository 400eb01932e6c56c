#include "importer/ops/named_activations.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "absl/strings/match.h"
#include "importer/ops/formulas.h"
#include "support/text.h"

namespace tilewright::importer {
namespace {

template <Value (*kFormula)(Value)>
Value NoParameter(Value x, double, double) {
  return kFormula(x);
}

template <Value (*kFormula)(Value, double)>
Value OneParameter(Value x, double alpha, double) {
  return kFormula(x, alpha);
}

constexpr auto kActivations = std::to_array<NamedActivation>({
    {"Affine", [](Value x, double a, double b) { return a * x + b; }, 1, 0},
    {"Clip", Clamp, -INFINITY, INFINITY},
    {"Elu", OneParameter<Elu>, 1},
    {"HardSigmoid", HardSigmoid, 0.2, 0.5},
    {"LeakyRelu", OneParameter<LeakyRelu>, 0.01},
    {"ParametricSoftplus",
     [](Value x, double a, double b) { return a * Softplus(b * x); }, 1, 1},
    {"Relu", [](Value x, double, double) { return Max(x, 0); }},
    {"ScaledTanh", [](Value x, double a, double b) { return a * Tanh(b * x); },
     1, 1},
    {"Selu", [](Value x, double a, double b) { return b * Elu(x, a); },
     1.67326319217681884765625, 1.05070102214813232421875},
    {"Sigmoid", NoParameter<Sigmoid>},
    {"Softplus", NoParameter<Softplus>},
    {"Softsign", NoParameter<Softsign>},
    {"Tanh", NoParameter<Tanh>},
    {"ThresholdedRelu", OneParameter<ThresholdedRelu>, 1},
});

}  // namespace

const NamedActivation* FindActivation(const Node& node, std::string_view name) {
  for (const NamedActivation& one : kActivations) {
    if (absl::EqualsIgnoreCase(one.name, name)) return &one;
  }
  node.Check(false, "there is no activation ", Quoted(name));
  return nullptr;
}

}  // namespace tilewright::importer
