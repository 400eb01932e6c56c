#include "support/text.h"

#include <array>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "utf8_validity.h"

namespace tilewright {

std::string Quoted(std::string_view name) {
  return absl::StrCat("\"", absl::Utf8SafeCEscape(name), "\"");
}

std::string Printable(std::string_view text) {
  return utf8_range::IsStructurallyValid(text) ? std::string(text)
                                               : absl::CHexEscape(text);
}

std::string QuotedList(absl::Span<const std::string> names) {
  constexpr size_t kShown = 12;
  std::string text = absl::StrJoin(
      names.subspan(0, kShown), ", ",
      [](std::string* out, const std::string& name) { *out += Quoted(name); });
  if (names.size() > kShown) {
    absl::StrAppend(&text, " and ", names.size() - kShown, " more");
  }
  return text;
}

std::string FormatBytes(int64_t bytes) {
  constexpr std::array kUnits = {"B", "KiB", "MiB", "GiB", "TiB"};
  auto amount = static_cast<double>(bytes);
  size_t unit = 0;
  for (; amount >= 1024 && unit + 1 < kUnits.size(); ++unit) amount /= 1024;
  return absl::StrFormat("%.*f %s", unit == 0 || amount >= 100 ? 0 : 1, amount,
                         kUnits[unit]);
}

}  // namespace tilewright
