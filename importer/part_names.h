// Names for the parts of sequences and optionals. Inputs, results and graphs
// hold only named tensors, so these are passed as several. A sequence "s" of
// two tensors is "s[0]", "s[1]" and the mark "s[]", an empty tensor of the
// element type. An empty optional "o" is the mark "o[none]".

#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"

namespace tilewright {

// The input, a u64 scalar, from which a graph draws its random numbers.
inline constexpr std::string_view kRandomKeyName = "random key";

inline std::string ElementName(std::string_view sequence, int64_t position) {
  return absl::StrCat(sequence, "[", position, "]");
}
inline std::string SequenceMark(std::string_view sequence) {
  return absl::StrCat(sequence, "[]");
}
inline std::string NothingMark(std::string_view optional) {
  return absl::StrCat(optional, "[none]");
}

// Whether `part` has the form of a mark or an element of `name`.
inline bool IsPartOf(std::string_view part, std::string_view name) {
  return part.starts_with(absl::StrCat(name, "[")) && part.ends_with(']');
}

// The keys of `map` that stand for `name`: itself, or a mark and then any
// elements. Empty if the map lacks it.
template <typename Map>
std::vector<std::string> PartNames(const std::string& name, const Map& map) {
  if (map.contains(name)) return {name};
  if (map.contains(NothingMark(name))) return {NothingMark(name)};
  std::vector<std::string> parts;
  for (std::string next = SequenceMark(name); map.contains(next);
       next = ElementName(name, std::ssize(parts) - 1)) {
    parts.push_back(next);
  }
  return parts;
}

}  // namespace tilewright
