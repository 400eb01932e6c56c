#include "runtime/sweep/goals.h"

#include <algorithm>
#include <cmath>

#include "support/status.h"
#include "support/suggestion.h"
#include "support/text.h"

namespace tilewright {
namespace {

using Row = SweepResult::Row;
using Field = google::protobuf::FieldDescriptor;

absl::Status CheckColumn(std::string_view option, const std::string& name) {
  std::vector<std::string> columns;
  for (int i = 0; i < Row::descriptor()->field_count(); ++i) {
    const Field& field = *Row::descriptor()->field(i);
    if (field.type() == Field::TYPE_DOUBLE || field.type() == Field::TYPE_INT64)
      columns.emplace_back(field.name());
  }
  if (std::ranges::count(columns, name) > 0) return absl::OkStatus();
  return Invalid(option, " has ", Quoted(name),
                 ", which is no column of numbers", Suggestion(name, columns));
}

double Sign(std::string_view column) {
  return column.find("per_second") != std::string::npos ||
                 column == "utilisation"
             ? -1
             : 1;
}

// Less is better. A row that lacks the column has none.
std::optional<double> CostOf(const Row& row, const std::string& column) {
  const Field* field = Row::descriptor()->FindFieldByName(column);
  const auto& values = *Row::GetReflection();
  if (!values.HasField(row, field)) return std::nullopt;
  return Sign(column) *
         (field->type() == Field::TYPE_DOUBLE
              ? values.GetDouble(row, field)
              : static_cast<double>(values.GetInt64(row, field)));
}

}  // namespace

absl::Status StateGoals(const SweepGoals& goals, SweepResult& result) {
  for (const auto& [column, limit] : goals.limits) {
    ABSL_RETURN_IF_ERROR(CheckColumn("limits", column));
    if (!std::isfinite(limit))
      return Invalid("the limit on ", column, " is ", limit);
    (*result.mutable_limits())[column] = limit;
  }
  const std::vector<std::string> usual = {"total_tile_bytes", "seconds",
                                          "samples_per_second"};
  for (const std::string& column :
       goals.pareto.empty() ? usual : goals.pareto) {
    ABSL_RETURN_IF_ERROR(CheckColumn("pareto", column));
    result.add_pareto_columns(column);
  }
  return absl::OkStatus();
}

void JudgeRows(bool by_first_axis, SweepResult& result) {
  const std::map<std::string, double> limits(result.limits().begin(),
                                             result.limits().end());
  std::map<std::string, std::vector<std::pair<std::vector<double>, Row*>>>
      rivals;
  for (Row& row : *result.mutable_rows()) {
    for (const auto& [column, limit] : limits) {
      if (CostOf(row, column) > Sign(column) * limit)
        row.add_over_limits(column);
    }
    if (!row.fits() || !row.over_limits().empty()) continue;
    std::vector<double> costs;
    for (const std::string& column : result.pareto_columns())
      costs.push_back(CostOf(row, column).value_or(0));
    rivals[by_first_axis ? row.values(0) : ""].emplace_back(std::move(costs),
                                                            &row);
  }
  for (auto& [model, rows] : rivals) {
    // Only an earlier row can now beat a later one, and then one on the front
    // does.
    std::ranges::sort(rows);
    std::vector<const std::vector<double>*> front;
    for (const auto& [costs, row] : rows) {
      row->set_pareto(
          std::ranges::none_of(front, [&](const std::vector<double>* other) {
            return *other != costs &&
                   std::ranges::equal(*other, costs, std::less_equal());
          }));
      if (row->pareto()) front.push_back(&costs);
    }
  }
}

}  // namespace tilewright
