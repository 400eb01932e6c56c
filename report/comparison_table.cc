#include "report/comparison_table.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "support/text.h"

namespace tilewright {
namespace {

std::string Title(const Comparison::Row& row) {
  std::string title = absl::StrCat(Quoted(row.name()), " (", row.op(), ")");
  if (!row.fused().empty()) {
    absl::StrAppend(&title, " with ",
                    QuotedList(std::vector<std::string>(row.fused().begin(),
                                                        row.fused().end())));
  }
  return title;
}

void AddRows(std::string& text, std::string_view heading,
             const google::protobuf::RepeatedPtrField<Comparison::Row>& rows) {
  absl::StrAppendFormat(&text, "%8s %10s %10s %10s %11s  %-5s %s\n", "Error",
                        "Max error", "Max value", "Overflows", "Underflows",
                        "Type", heading);
  for (const Comparison::Row& row : rows) {
    absl::StrAppendFormat(&text, "%8.1e %10.3g %10.3g %10d %11d  %-5s %s\n",
                          row.error(), row.max_abs_error(), row.max_abs_value(),
                          row.overflows(), row.underflows(), row.type(),
                          Title(row));
  }
  text += "\n";
}

// In single quotes, so that a shell takes a name as it is.
std::string ForShell(std::string_view name, std::string_view value) {
  return absl::StrCat("'",
                      absl::StrReplaceAll(Printable(name), {{"'", "'\\''"}}),
                      "=", value, "'");
}

std::string Advise(const Comparison::Suggestion& advice) {
  if (!advice.reached()) {
    return absl::StrFormat(
        "\nThe outputs' error is %.3g. With every layer wide it is still %.3g, "
        "which is over %g.\n",
        advice.error_before(), advice.error(), advice.max_error());
  }
  if (advice.layers().empty()) {
    return absl::StrFormat(
        "\nThe outputs' error of %.3g is within %g already.\n", advice.error(),
        advice.max_error());
  }
  std::string text = absl::StrFormat(
      "\nWith %d %s kept wide, the outputs' error goes from %.3g to %.3g, and "
      "the cycles from %d to %d. Add:\n",
      advice.layers_size(), advice.layers_size() == 1 ? "layer" : "layers",
      advice.error_before(), advice.error(), advice.cycles_before(),
      advice.cycles());
  for (const Comparison::Suggestion::Layer& layer : advice.layers()) {
    text += " ";
    if (!layer.precision().empty())
      text += " --precision " + ForShell(layer.name(), layer.precision());
    for (const std::string& weight : layer.weights())
      text += " --weights " + ForShell(weight, "none");
    text += "\n";
  }
  return text;
}

}  // namespace

std::string Tabulate(const Comparison& comparison) {
  std::string text = absl::StrCat(
      comparison.precision(),
      comparison.weights().empty() ? ""
                                   : " with weights in " + comparison.weights(),
      " on ", Quoted(comparison.target()), " against fp32\n\n");
  AddRows(text, "Layers", comparison.layers());
  AddRows(text, "Outputs", comparison.outputs());
  const auto wrong = std::ranges::find_if(
      comparison.layers(), [&](const Comparison::Row& row) {
        // Names may repeat.
        return row.overflows() > 0 || row.error() > comparison.tolerance();
      });
  if (wrong == comparison.layers().end()) {
    absl::StrAppend(&text, "No layer overflows or has an error over ",
                    comparison.tolerance(), ".\n");
  } else {
    absl::StrAppend(
        &text, "The first layer to go wrong is ", Title(*wrong), ": ",
        wrong->overflows() > 0
            ? absl::StrFormat("%d of its %d elements overflow",
                              wrong->overflows(), wrong->elements())
            : absl::StrFormat("its error of %.3g is over %g", wrong->error(),
                              comparison.tolerance()),
        ".\n");
  }
  if (comparison.has_suggestion()) text += Advise(comparison.suggestion());
  return text;
}

}  // namespace tilewright
