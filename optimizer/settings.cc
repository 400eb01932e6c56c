#include "optimizer/settings.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <utility>

#include "ir/scalar.h"
#include "support/suggestion.h"
#include "support/text.h"

namespace tilewright::optimizer {
namespace {

using Names = absl::Span<const std::string>;

// Gives what `x` must be, if it is outside the domain. NaN is outside them all.
std::optional<std::string_view> Unmet(Domain domain, double x) {
  auto require = [](bool holds, std::string_view what) {
    return holds ? std::nullopt : std::optional(what);
  };
  const bool finite = x <= std::numeric_limits<float>::max();
  switch (domain) {
    case Domain::kNonNegative:
    case Domain::kInitialValue:
      return require(x >= 0 && finite, "0 or more, and finite in fp32");
    case Domain::kPositive:
      return require(x >= std::numeric_limits<float>::min() && finite,
                     "above 0 and finite in fp32");
    case Domain::kUpToOne:
      return require(x >= 0 && x <= 1, "from 0 to 1");
    case Domain::kBelowOne:
      return require(x >= 0 && x < 1, "0 or more, and below 1");
    case Domain::kLimit:
      return require(x > 0, "above 0");
    case Domain::kSwitch:
      return require(x == 0 || x == 1, "0 (false) or 1 (true)");
  }
  return std::nullopt;
}

// Gives the number's position.
absl::StatusOr<int> AddNumber(Number number, Domain domain,
                              Settings& settings) {
  if (const auto unmet = Unmet(domain, number.value)) {
    return Invalid(number.label, " is ", ExactText(number.value),
                   ", but must be ", *unmet);
  }
  if (number.value == 0) number.value = 0;  // Drops the sign.
  if (domain == Domain::kSwitch || domain == Domain::kInitialValue) {
    number.is_constant = true;
  }
  settings.numbers.push_back(std::move(number));
  return static_cast<int>(settings.numbers.size()) - 1;
}

std::string Label(std::string_view name, const std::string& tensor) {
  return absl::StrCat(name, tensor.empty() ? "" : " of " + Quoted(tensor));
}

// By name, and then by tensor.
using Stated = std::map<std::string, std::map<std::string, Number>>;

absl::StatusOr<Stated> ReadStated(const OptimizerSpec& spec,
                                  absl::Span<const HyperParameter> parameters,
                                  Names weights) {
  std::vector<std::string> names;
  for (const HyperParameter& parameter : parameters) {
    names.emplace_back(parameter.name);
  }
  Stated stated;
  for (const auto& [name, value, is_constant, tensor] : spec.settings) {
    if (std::ranges::count(names, name) == 0) {
      const std::string near = Suggestion(name, names);
      return Invalid("there is no hyper-parameter ", Quoted(name),
                     near.empty() ? ". There are " + QuotedList(names) : near);
    }
    if (!tensor.empty() && std::ranges::count(weights, tensor) == 0) {
      return Invalid(name, " is set for ", Quoted(tensor),
                     ", which is not a trainable tensor",
                     Suggestion(tensor, weights));
    }
    const Number number{Label(name, tensor), value, is_constant};
    if (!stated[name].emplace(tensor, number).second) {
      return Invalid(number.label, " is set twice");
    }
  }
  return stated;
}

absl::Status AddParameter(const HyperParameter& parameter,
                          std::map<std::string, Number> by_tensor,
                          Names weights, Settings& settings) {
  by_tensor.emplace(
      "", Number{std::string(parameter.name), parameter.default_value});
  std::map<std::string, int> positions;
  for (const auto& [tensor, number] : by_tensor) {
    ABSL_ASSIGN_OR_RETURN(positions[tensor],
                          AddNumber(number, parameter.domain, settings));
  }
  for (size_t i = 0; i < weights.size(); ++i) {
    settings.of_weight[i][parameter.name] =
        positions.at(positions.contains(weights[i]) ? weights[i] : "");
  }
  return absl::OkStatus();
}

absl::Status CheckNesterov(const Settings& settings, Names weights) {
  for (size_t i = 0; i < weights.size(); ++i) {
    auto value = [&](std::string_view name) {
      return settings.numbers[settings.of_weight[i].at(name)].value;
    };
    if (settings.of_weight[i].contains("nesterov") && value("nesterov") != 0 &&
        (value("momentum") == 0 || value("dampening") != 0)) {
      return Invalid("nesterov needs a momentum above 0 and no dampening, but ",
                     Quoted(weights[i]), " has momentum ", value("momentum"),
                     " and dampening ", value("dampening"));
    }
  }
  return absl::OkStatus();
}

absl::Status AddClip(const ClipGroup& group, Names weights,
                     Settings& settings) {
  const std::string label =
      absl::StrCat("clip group ", settings.clips.size() + 1);
  std::vector<bool> is_member(weights.size(), group.tensors.empty());
  for (const std::string& pattern : group.tensors) {
    bool matched = false;
    for (size_t i = 0; i < weights.size(); ++i) {
      if (MatchesGlob(pattern, weights[i])) is_member[i] = matched = true;
    }
    if (!matched) {
      return Invalid(label, " has ", Quoted(pattern),
                     ", which matches no trainable tensor",
                     Suggestion(pattern, weights));
    }
  }
  Settings::Clip clip;
  for (int i = 0; i < std::ssize(weights); ++i) {
    if (!is_member[i]) continue;
    for (size_t other = 0; other < settings.clips.size(); ++other) {
      if (std::ranges::binary_search(settings.clips[other].weights, i)) {
        return Invalid(Quoted(weights[i]), " is in both clip group ", other + 1,
                       " and ", label);
      }
    }
    clip.weights.push_back(i);
  }
  ABSL_ASSIGN_OR_RETURN(
      clip.max_norm,
      AddNumber({"max_norm of " + label, group.max_norm, group.is_constant},
                Domain::kPositive, settings));
  settings.clips.push_back(std::move(clip));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Settings> ResolveSettings(
    const OptimizerSpec& spec, absl::Span<const HyperParameter> parameters,
    Names weights) {
  ABSL_ASSIGN_OR_RETURN(Stated stated, ReadStated(spec, parameters, weights));
  Settings settings;
  settings.of_weight.resize(weights.size());
  for (const HyperParameter& parameter : parameters) {
    ABSL_RETURN_IF_ERROR(AddParameter(
        parameter, stated[std::string(parameter.name)], weights, settings));
  }
  ABSL_RETURN_IF_ERROR(CheckNesterov(settings, weights));
  for (const ClipGroup& group : spec.clip_groups) {
    ABSL_RETURN_IF_ERROR(AddClip(group, weights, settings));
  }
  return settings;
}

std::string ExactText(double value) {
  return Scalar::FromDouble(DType::kF64, value).ToString();
}

}  // namespace tilewright::optimizer
