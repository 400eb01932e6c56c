#include "runtime/sweep/points.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "backend/target_format.h"
#include "compiler/option_table.h"
#include "support/suggestion.h"
#include "support/text.h"

namespace tilewright {
namespace {

std::vector<std::string> OpenDimensions(const Model& model) {
  std::vector<std::string> names;
  for (const Declaration& input : model.inputs()) {
    for (const Dimension& dim :
         input.shape.value_or(std::vector<Dimension>())) {
      if (!dim.size && !dim.name.empty()) names.push_back(dim.name);
    }
  }
  return names;
}

absl::Status CheckAxes(const Model& model, absl::Span<const SweepAxis> axes) {
  if (axes.empty()) return Invalid("a sweep needs something to vary");
  std::vector<std::string> known = OpenDimensions(model);
  known.insert(known.end(), {"target", "precision", "weights", "group_size",
                             "passes", "chips", "io_tiles", "batch"});
  std::ranges::move(TargetFields(), std::back_inserter(known));
  std::set<std::string> seen;
  int64_t points = 1;
  for (const auto& [name, values] : axes) {
    if (!absl::c_linear_search(known, name)) {
      return Invalid(
          "cannot vary ", Quoted(name),
          ": it is not target, precision, weights, group_size, passes, chips, "
          "io_tiles, batch, a field of the target or an open dimension of the "
          "model",
          Suggestion(name, known));
    }
    if (!seen.insert(name).second)
      return Invalid(Quoted(name), " is varied twice");
    if (values.empty()) return Invalid(Quoted(name), " is given no values");
    points *= std::ssize(values);
    if (points > kMaxSweepPoints)
      return Invalid("a sweep can have at most ", kMaxSweepPoints, " points");
  }
  return absl::OkStatus();
}

absl::StatusOr<int64_t> ParseCount(std::string_view text) {
  int64_t count = 0;
  if (absl::SimpleAtoi(text, &count) && count > 0) return count;
  return Invalid("expected a whole number from 1 up");
}

// Turns "128KiB" into "131072", and leaves other text alone.
std::string WithoutUnit(const std::string& text) {
  int64_t unit = 1;
  for (const std::string_view suffix : {"KiB", "MiB", "GiB"}) {
    unit *= 1024;
    std::string_view digits = text;
    int32_t count = 0;
    if (absl::ConsumeSuffix(&digits, suffix) &&
        absl::SimpleAtoi(digits, &count))
      return absl::StrCat(count * unit);
  }
  return text;
}

absl::Status SetBatch(const Model& model, int64_t batch, Options& options) {
  auto is_weight = [&](const std::string& name) {
    return absl::c_any_of(options.weight_inputs, [&](const std::string& glob) {
      return MatchesGlob(glob, name);
    });
  };
  for (const Declaration& input : model.inputs()) {
    if (!input.shape || input.shape->empty() || is_weight(input.name)) continue;
    const Dimension& first = input.shape->front();
    if (first.size.value_or(batch) != batch) {
      return Invalid("the model fixes axis 0 of ", Quoted(input.name), " at ",
                     first.size.value_or(0), ". Export it with that axis open");
    }
    if (!first.size && !first.name.empty()) options.dims[first.name] = batch;
  }
  for (auto& [name, shape] : options.shapes) {
    if (!shape.empty() && !is_weight(name)) shape[0] = batch;
  }
  return absl::OkStatus();
}

// A whole shape would otherwise hide the dimension's size.
void SetDimension(const Model& model, const std::string& name, int64_t size,
                  Options& options) {
  options.dims[name] = size;
  for (const Declaration& input : model.inputs()) {
    const auto given = options.shapes.find(input.name);
    if (given == options.shapes.end() || !input.shape) continue;
    for (size_t i = 0; i < std::min(input.shape->size(), given->second.size());
         ++i) {
      if ((*input.shape)[i].name == name) given->second[i] = size;
    }
  }
}

absl::Status Set(const Model& model, const std::string& name,
                 const std::string& value, Options& options) {
  if (name == "target") {
    ABSL_ASSIGN_OR_RETURN(options.target, LoadTarget(value));
  } else if (name == "precision") {
    options.precision = ParsePrecision(value);
    if (!options.precision)
      return Invalid("expected fp32, fp16, bf16, fp8, bfp8 or bfp4");
  } else if (name == "chips") {
    ABSL_ASSIGN_OR_RETURN(options.chips, ParseCount(value));
  } else if (absl::c_linear_search(OpenDimensions(model), name)) {
    ABSL_ASSIGN_OR_RETURN(const int64_t size, ParseCount(value));
    SetDimension(model, name, size, options);
  } else if (name == "weights") {
    // It comes before the globs that the other options have, which then win.
    std::erase_if(options.weights,
                  [](const auto& one) { return one.first == "*"; });
    ABSL_RETURN_IF_ERROR(OptionNamed(name).set(options, "", value));
    std::ranges::rotate(options.weights, options.weights.end() - 1);
  } else if (name == "io_tiles" || name == "group_size" || name == "passes") {
    return OptionNamed(name).set(options, "", value);
  } else if (name == "batch") {
    ABSL_ASSIGN_OR_RETURN(const int64_t batch, ParseCount(value));
    return SetBatch(model, batch, options);
  } else {
    ABSL_ASSIGN_OR_RETURN(options.target,
                          WithField(options.target, name, WithoutUnit(value)));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<SweepPoint>> SweepPoints(
    const Model& model, const Options& base, absl::Span<const SweepAxis> axes) {
  ABSL_RETURN_IF_ERROR(CheckAxes(model, axes));
  std::vector<SweepPoint> points = {{{}, base}};
  for (const SweepAxis& axis : axes) {
    std::vector<SweepPoint> longer;
    for (const SweepPoint& point : points) {
      for (const std::string& value : axis.values)
        longer.emplace_back(point).values.push_back(value);
    }
    points = std::move(longer);
  }
  // A whole target goes first, so that it doesn't undo a field.
  for (const bool is_target : {true, false}) {
    for (size_t i = 0; i < axes.size(); ++i) {
      if ((axes[i].name == "target") != is_target) continue;
      for (auto& [values, options] : points) {
        ABSL_RETURN_IF_ERROR(
            InContext(Set(model, axes[i].name, values[i], options),
                      absl::StrCat(axes[i].name, "=", values[i])));
      }
    }
  }
  return points;
}

}  // namespace tilewright
