#include "report/numbers.h"

#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace tilewright {

std::string Grouped(int64_t number) {
  std::string digits = absl::StrCat(number);
  const int64_t first = number < 0 ? 1 : 0;
  for (int64_t at = std::ssize(digits) - 3; at > first; at -= 3)
    digits.insert(at, ",");
  return digits;
}

double Share(int64_t part, int64_t whole) {
  return whole == 0 ? 0
                    : static_cast<double>(part) / static_cast<double>(whole);
}

std::string Percent(double share) {
  return absl::StrFormat("%.1f%%", 100 * share);
}

std::string Percent(int64_t part, int64_t whole) {
  return Percent(Share(part, whole));
}

std::string Duration(double seconds) {
  if (seconds >= 1) return absl::StrFormat("%.2f s", seconds);
  return seconds >= 1e-3 ? absl::StrFormat("%.2f ms", seconds * 1e3)
                         : absl::StrFormat("%.1f us", seconds * 1e6);
}

std::string Rate(double per_second) {
  return per_second >= 100 ? Grouped(std::llround(per_second))
                           : absl::StrFormat("%.3g", per_second);
}

std::string Joules(double joules) {
  if (joules >= 1) return absl::StrFormat("%.2f J", joules);
  return joules >= 1e-3 ? absl::StrFormat("%.2f mJ", joules * 1e3)
                        : absl::StrFormat("%.2f uJ", joules * 1e6);
}

}  // namespace tilewright
