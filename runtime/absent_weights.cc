#include "runtime/absent_weights.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "support/suggestion.h"
#include "support/text.h"

namespace tilewright {
namespace {

std::set<std::string> SymbolsOf(const Model& model) {
  std::set<std::string> symbols;
  for (const Declaration& input : model.inputs()) {
    for (const Dimension& dim : input.shape.value_or(std::vector<Dimension>()))
      symbols.insert(dim.name);
  }
  return symbols;
}

}  // namespace

absl::StatusOr<Estimated> WithWeightInputs(Estimated given) {
  auto& [model, options, feeds] = given;
  if (options.weight_inputs.empty()) return given;
  std::vector<std::string> names;
  for (const Declaration& input : model.inputs()) {
    if (input.is_plain()) names.push_back(input.name);
  }
  std::set<std::string> chosen;
  for (const std::string& glob : std::exchange(options.weight_inputs, {})) {
    auto matches = [&](const std::string& name) {
      return MatchesGlob(glob, name);
    };
    if (std::ranges::none_of(names, matches)) {
      return Invalid("weight_inputs has ", Quoted(glob),
                     ", which matches no input", Suggestion(glob, names));
    }
    std::ranges::copy_if(names, std::inserter(chosen, chosen.end()), matches);
  }
  // An input's shape also sizes the dimensions that it shares with others.
  for (const Declaration& input : model.inputs()) {
    const auto fed = feeds.find(input.name);
    if (!input.shape ||
        (fed == feeds.end() && !options.shapes.contains(input.name)))
      continue;
    const Dims shape = fed != feeds.end() ? fed->second.shape()
                                          : options.shapes.at(input.name);
    for (size_t i = 0; i < std::min(shape.size(), input.shape->size()); ++i) {
      if (const Dimension& dim = (*input.shape)[i];
          !dim.size && !dim.name.empty())
        options.dims.try_emplace(dim.name, shape[i]);
    }
  }
  std::map<std::string, Parameter> weights;
  for (const Declaration& input : model.inputs()) {
    if (!chosen.contains(input.name)) continue;
    ABSL_ASSIGN_OR_RETURN(const Binding bound,
                          BindInput(input, options, feeds));
    weights[input.name] =
        bound.value ? Parameter(*bound.value, input.name)
                    : Parameter::Missing(
                          input.name, bound.type,
                          Invalid("weight_inputs names it, and it is not fed"));
    options.shapes.erase(input.name);
    feeds.erase(input.name);
  }
  const std::set<std::string> before = SymbolsOf(model);
  model = model.WithWeights(weights);
  const std::set<std::string> after = SymbolsOf(model);
  std::erase_if(options.dims, [&](const auto& dim) {
    return before.contains(dim.first) && !after.contains(dim.first);
  });
  return given;
}

void WarnOfMissingWeights(const Model& model, Profile& profile) {
  if (model.missing().empty()) return;
  profile.add_warnings(absl::StrCat(
      "the estimate takes missing weights to have ordinary values. Missing: ",
      model.missing().size(), ", starting with ",
      model.missing()[0].message()));
}

absl::Status CheckCanRun(const Model& model, const Options& options) {
  if (!options.weight_inputs.empty()) {
    return Invalid(
        "weight_inputs is for estimates and sweeps. To run the "
        "model, feed those inputs or store them as initializers");
  }
  if (options.fixed_scales && options.calibration.empty() &&
      options.Uses(Precision::kFp8)) {
    return Invalid(
        "fixed_scales is for estimates and sweeps. To run the model with fixed "
        "scales, give sample feeds as calibration");
  }
  return model.missing().empty() ? CheckOptions(model, options)
                                 : model.missing()[0];
}

}  // namespace tilewright
