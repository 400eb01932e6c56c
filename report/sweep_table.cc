#include "report/sweep_table.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "report/numbers.h"
#include "support/text.h"

namespace tilewright {
namespace {

using Cells = std::vector<std::string>;

bool HasTokens(const SweepResult& sweep) {
  return std::ranges::any_of(sweep.rows(),
                             &SweepResult::Row::has_tokens_per_second);
}

std::string CsvText(std::string_view text) {
  const bool is_formula =
      text.find_first_of("=+-@\t\r") == 0 ||
      absl::StripLeadingAsciiWhitespace(text).find_first_of("=+-@") == 0;
  std::string cell = absl::StrCat(is_formula ? "'" : "", text);
  if (cell.find_first_of(",;\t\"\r\n") == std::string::npos) return cell;
  return absl::StrCat("\"", absl::StrReplaceAll(cell, {{"\"", "\"\""}}), "\"");
}

// Without the last, which is a remark of any length.
Cells Figures(const SweepResult::Row& row, double best_seconds) {
  if (!row.error().empty()) return {"error", "-", "-", "-", "-", "-", "-", "-"};
  const std::string peak = FormatBytes(row.peak_tile_bytes());
  if (!row.fits()) return {"no", peak, "-", "-", "-", "-", "-", "-"};
  return {
      "yes",
      peak,
      Duration(row.seconds()),
      "+" + Percent(best_seconds > 0 ? row.seconds() / best_seconds - 1 : 0),
      Rate(row.samples_per_second()),
      Percent(row.utilisation()),
      row.bound(),
      absl::StrCat(row.busiest(), " ", Percent(row.busiest_share()))};
}

}  // namespace

std::string Tabulate(const SweepResult& sweep) {
  // Each of several models has its own best.
  const bool by_model = sweep.axes_size() > 0 && sweep.axes(0) == "model";
  auto model_of = [&](const SweepResult::Row& row) {
    return by_model ? row.values(0) : "";
  };
  std::map<std::string, double> best_seconds;
  for (const SweepResult::Row& row : sweep.rows()) {
    double& best =
        best_seconds.try_emplace(model_of(row), HUGE_VAL).first->second;
    if (row.fits()) best = std::min(best, row.seconds());
  }
  std::vector<Cells> lines(1);
  for (const std::string& axis : sweep.axes())
    lines[0].push_back(absl::Utf8SafeCEscape(axis));
  lines[0].insert(lines[0].end(),
                  {"Fits", "Worst tile", "Latency", "Over best", "Samples/s",
                   "Utilisation", "Bound", "Busiest"});
  const bool has_tokens = HasTokens(sweep);
  if (has_tokens) {
    lines[0].insert(lines[0].end(), {"Tokens/s a user", "First token"});
  }
  lines[0].insert(lines[0].end(), {"mm2", "Watts", "Pareto"});
  for (const SweepResult::Row& row : sweep.rows()) {
    Cells& cells = lines.emplace_back(row.values().begin(), row.values().end());
    for (const std::string& cell : Figures(row, best_seconds[model_of(row)]))
      cells.push_back(cell);
    if (has_tokens) {
      cells.push_back(row.has_tokens_per_second()
                          ? Rate(row.tokens_per_second_per_user())
                          : "-");
      cells.push_back(row.has_tokens_per_second()
                          ? Duration(row.first_token_seconds())
                          : "-");
    }
    cells.push_back(row.has_area_mm2() ? Rate(row.area_mm2()) : "-");
    cells.push_back(row.has_watts() ? Rate(row.watts()) : "-");
    cells.push_back(row.pareto() ? "*"
                    : row.over_limits().empty()
                        ? row.error()
                        : "misses the limit on " +
                              absl::StrJoin(row.over_limits(), ", "));
  }
  std::vector<int> widths(lines[0].size() - 1);
  for (const Cells& cells : lines) {
    for (size_t i = 0; i < widths.size(); ++i)
      widths[i] = std::max(widths[i], static_cast<int>(cells[i].size()));
  }
  std::string text;
  for (const Cells& cells : lines) {
    for (size_t i = 0; i < widths.size(); ++i)
      absl::StrAppendFormat(&text, "%*s  ", widths[i], cells[i]);
    text += cells.back();
    absl::StripTrailingAsciiWhitespace(&text);
    text += "\n";
  }
  for (const std::string& warning : sweep.warnings())
    absl::StrAppend(&text, "Warning: ", warning, "\n");
  const auto untimed = std::ranges::find_if(
      sweep.rows(), [](const auto& row) { return !row.not_timed().empty(); });
  if (untimed != sweep.rows().end()) {
    absl::StrAppend(&text, "The times don't count ",
                    absl::StrJoin(untimed->not_timed(), " or "), "\n");
  }
  return text;
}

std::string ToCsv(const SweepResult& sweep) {
  std::string csv;
  auto add_texts = [&](const auto& texts) {
    for (const std::string& text : texts)
      absl::StrAppend(&csv, CsvText(text), ",");
  };
  add_texts(sweep.axes());
  csv +=
      "fits,pareto,seconds,samples_per_second,cycles,utilisation,"
      "peak_tile_bytes,total_tile_bytes,peak_layer,decisions,error,"
      "runs_per_second,bound,busiest,busiest_share,not_timed,"
      "area_mm2,watts,joules_per_sample,over_limits";
  const bool has_tokens = HasTokens(sweep);
  csv += has_tokens ? ",first_token_seconds,tokens_per_second_per_user,tokens_"
                      "per_second,joules_per_token\r\n"
                    : "\r\n";
  for (const SweepResult::Row& row : sweep.rows()) {
    add_texts(row.values());
    absl::StrAppendFormat(&csv, "%v,%v,", row.fits(), row.pareto());
    csv += row.fits() ? absl::StrFormat("%.9g,%.9g,%d,%.9g,", row.seconds(),
                                        row.samples_per_second(), row.cycles(),
                                        row.utilisation())
                      : ",,,,";
    csv += row.error().empty() ? absl::StrCat(row.peak_tile_bytes(), ",",
                                              row.total_tile_bytes(), ",")
                               : ",,";
    absl::StrAppend(&csv, CsvText(row.peak_layer()), ",",
                    CsvText(absl::StrJoin(row.decisions(), ". ")), ",",
                    CsvText(row.error()), ",");
    csv += row.fits() ? absl::StrFormat("%.9g,%s,%s,%.9g,",
                                        row.runs_per_second(), row.bound(),
                                        row.busiest(), row.busiest_share())
                      : ",,,,";
    csv += CsvText(absl::StrJoin(row.not_timed(), ". "));
    auto add_number = [&](bool is_set, double value) {
      csv += is_set ? absl::StrFormat(",%.9g", value) : ",";
    };
    add_number(row.has_area_mm2(), row.area_mm2());
    add_number(row.fits(), row.watts());
    add_number(row.fits(), row.joules_per_sample());
    absl::StrAppend(&csv, ",", absl::StrJoin(row.over_limits(), " "));
    if (has_tokens) {
      for (const double value :
           {row.first_token_seconds(), row.tokens_per_second_per_user(),
            row.tokens_per_second(), row.joules_per_token()})
        add_number(row.has_tokens_per_second(), value);
    }
    csv += "\r\n";
  }
  return csv;
}

}  // namespace tilewright
