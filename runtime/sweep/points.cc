#include "runtime/sweep/points.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "backend/target_format.h"
#include "compiler/option_table.h"
#include "support/suggestion.h"
#include "support/text.h"

namespace tilewright {
namespace {

constexpr auto kOptions = std::to_array<std::string_view>(
    {"target", "precision", "weights", "group_size", "passes", "chips",
     "parallel", "shards", "io_tiles"});

absl::Status CheckAxes(const SweepSubject& subject,
                       absl::Span<const SweepAxis> axes) {
  if (axes.empty()) return Invalid("a sweep needs something to vary");
  std::vector<std::string> known = subject.axes();
  known.insert(known.end(), kOptions.begin(), kOptions.end());
  std::ranges::move(TargetFields(), std::back_inserter(known));
  std::set<std::string> seen;
  int64_t points = 1;
  for (const auto& [name, values] : axes) {
    if (!absl::c_linear_search(known, name)) {
      return Invalid("cannot vary ", Quoted(name), ": it is not ",
                     absl::StrJoin(kOptions, ", "), ", ",
                     subject.DescribeAxes(), Suggestion(name, known));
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

absl::Status Set(const SweepSubject& subject, const std::string& name,
                 const std::string& value, SweepPoint& point) {
  Options& options = point.options;
  if (name == "target") {
    ABSL_ASSIGN_OR_RETURN(options.target, LoadTarget(value));
  } else if (name == "precision") {
    options.precision = ParsePrecision(value);
    if (!options.precision)
      return Invalid("expected fp32, fp16, bf16, fp8, bfp8 or bfp4");
  } else if (name == "chips") {
    if (!absl::SimpleAtoi(value, &options.chips.emplace()) || options.chips < 1)
      return Invalid("expected a whole number from 1 up");
  } else if (absl::c_linear_search(subject.axes(), name)) {
    return subject.Set(name, value, point);
  } else if (name == "weights") {
    // It comes before the globs that the other options have, which then win.
    std::erase_if(options.weights,
                  [](const auto& one) { return one.first == "*"; });
    ABSL_RETURN_IF_ERROR(OptionNamed(name).set(options, "", value));
    std::ranges::rotate(options.weights, options.weights.end() - 1);
  } else if (absl::c_linear_search(kOptions, name)) {
    return OptionNamed(name).set(options, "", value);
  } else {
    ABSL_ASSIGN_OR_RETURN(options.target,
                          WithField(options.target, name, WithoutUnit(value)));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<SweepPoint>> SweepPoints(
    const SweepSubject& subject, const SweepPoint& base,
    absl::Span<const SweepAxis> axes) {
  ABSL_RETURN_IF_ERROR(CheckAxes(subject, axes));
  std::vector<SweepPoint> points = {base};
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
      for (SweepPoint& point : points) {
        ABSL_RETURN_IF_ERROR(
            InContext(Set(subject, axes[i].name, point.values[i], point),
                      absl::StrCat(axes[i].name, "=", point.values[i])));
      }
    }
  }
  return points;
}

}  // namespace tilewright
