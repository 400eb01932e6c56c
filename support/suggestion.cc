#include "support/suggestion.h"

#include <fnmatch.h>

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "support/text.h"

namespace tilewright {
namespace {

// The fewest insertions, deletions, replacements and swaps of neighbours.
int EditDistance(std::string_view a, std::string_view b) {
  std::vector<int> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  std::vector<int> above = row;
  std::vector<int> two_above = row;
  for (int i = 1; i <= std::ssize(a); ++i) {
    two_above.swap(above);
    above.swap(row);
    row[0] = i;
    for (int j = 1; j <= std::ssize(b); ++j) {
      row[j] = std::min({above[j] + 1, row[j - 1] + 1,
                         above[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        row[j] = std::min(row[j], two_above[j - 2] + 1);
      }
    }
  }
  return row.back();
}

}  // namespace

std::string Suggestion(std::string_view name,
                       absl::Span<const std::string> known) {
  const std::string lower = absl::AsciiStrToLower(name);
  // With more edits than a third of its letters, it is another name.
  int fewest = std::max(1, static_cast<int>(name.size() / 3)) + 1;
  std::string suggestion;
  for (const std::string& candidate : known) {
    if (std::abs(std::ssize(candidate) - std::ssize(name)) >= fewest) continue;
    const int edits = EditDistance(lower, absl::AsciiStrToLower(candidate));
    if (edits < fewest) {
      fewest = edits;
      suggestion = absl::StrCat(". Did you mean ", Quoted(candidate), "?");
    }
  }
  return suggestion;
}

bool MatchesGlob(const std::string& pattern, const std::string& name) {
  // A name may itself hold brackets.
  return pattern == name || fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

}  // namespace tilewright
