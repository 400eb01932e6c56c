#include "support/decimal.h"

#include "absl/strings/ascii.h"

namespace tilewright {

std::string WithoutLeadingZeros(std::string_view text) {
  std::string result;
  char closer = 0;  // Of the string or the comment that is open.
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    const char last = result.empty() ? ' ' : result.back();
    const char next = i + 1 < text.size() ? text[i + 1] : ' ';
    if (closer == 0 && c == '0' && absl::ascii_isdigit(next) &&
        !absl::ascii_isalnum(last) && last != '_' && last != '.')
      continue;
    result += c;
    if (closer == 0) {
      if (c == '"' || c == '\'' || c == '#') closer = c == '#' ? '\n' : c;
    } else if (c == '\\' && closer != '\n' && i + 1 < text.size()) {
      result += text[++i];
    } else if (c == closer) {
      closer = 0;
    }
  }
  return result;
}

}  // namespace tilewright
