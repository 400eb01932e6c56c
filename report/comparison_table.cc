#include "report/comparison_table.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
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

}  // namespace

std::string Tabulate(const Comparison& comparison) {
  std::string text =
      absl::StrCat(comparison.precision(), " on ", Quoted(comparison.target()),
                   " against fp32\n\n");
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
  return text;
}

}  // namespace tilewright
