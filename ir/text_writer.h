// Writes the values that graphs and tile programs share in their text forms:
// numbers, types, tensors, expressions, and any struct with TW_FIELDS.
// ir/text_reader.h reads them back.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "ir/expr.h"
#include "ir/parameter.h"
#include "ir/roles.h"
#include "ir/tiling.h"
#include "support/text.h"

namespace tilewright {

class TextWriter {
 public:
  // A tensor that has more than `max_elements`, or is not in memory, shows
  // "..." for its values.
  explicit TextWriter(int64_t max_elements) : max_elements_(max_elements) {}

  static std::string Text(int64_t number) { return absl::StrCat(number); }
  static std::string Text(bool flag) { return flag ? "true" : "false"; }
  static std::string Text(const std::string& name) { return Quoted(name); }
  static std::string Text(DType type) { return absl::StrCat(type); }
  static std::string Text(Fn fn) { return std::string(Info(fn).name); }
  static std::string Text(const Dims& dims) { return ToString(dims); }
  static std::string Text(const TensorType& type) { return absl::StrCat(type); }
  static std::string Text(const Permutation& p) { return Text(p.sources()); }
  static std::string Text(const Scalar& value) {
    return absl::StrCat(value.ToString(), ":", value.type);
  }
  static std::string Text(const Expr& unordered);
  template <HasWords T>
  static std::string Text(T value) {
    return std::string(WordsOf(value)[static_cast<size_t>(value)]);
  }
  std::string Text(const Parameter& value) const;

  // What follows an origin or a layer, such as " gradient recomputed".
  static std::string Marks(OpRole role, bool is_recomputed) {
    return absl::StrCat(role == OpRole::kPlain ? "" : " " + Text(role),
                        is_recomputed ? " recomputed" : "");
  }

  bool Abridges(const Parameter& value) const {
    return value.elements() > max_elements_ || value.is_missing() ||
           value.is_cache() || value.shards() > 1;
  }

 private:
  int64_t max_elements_;
};

// Adds lists and structs. `Self` derives from it, and has a Text for each type
// of its own that they may hold.
template <typename Self>
class FieldWriter : public TextWriter {
 public:
  using TextWriter::Text;

  std::string Text(const Tiling& tiling) const {
    return Text(tiling.shape()) + Text(tiling.windows());
  }
  template <typename T>
  std::string Text(const std::optional<T>& value) const {
    return value ? self().Text(*value) : "";
  }
  template <typename T>
  std::string Text(const std::vector<T>& items) const {
    return absl::StrCat("[", List(items), "]");
  }
  template <HasFields T>
  std::string Text(const T& value) const {
    return absl::StrCat("(", Fields(value).erase(0, 1), ")");
  }

  template <typename Items>
  std::string List(const Items& items) const {
    return absl::StrJoin(items, ", ", [&](std::string* out, const auto& item) {
      *out += self().Text(item);
    });
  }

  // " name=value" for each field that is not at its default.
  template <typename T>
  std::string Fields(const T& value) const {
    std::string text;
    ForEachField(
        value,
        [&](std::string_view name, const auto& field, const auto& unset) {
          if (field != unset)
            absl::StrAppend(&text, " ", name, "=", self().Text(field));
        },
        T());
    return text;
  }

 private:
  friend Self;
  explicit FieldWriter(int64_t max_elements) : TextWriter(max_elements) {}

  const Self& self() const { return static_cast<const Self&>(*this); }
};

}  // namespace tilewright
