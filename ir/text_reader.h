// Reads the values that ir/text_writer.h writes. The parsers of graphs and of
// tile programs build on it.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_join.h"
#include "ir/expr.h"
#include "ir/parameter.h"
#include "ir/roles.h"
#include "ir/tiling.h"

namespace tilewright {

// Splits text into words, quoted strings and single marks, and passes over
// comments from "#" to the line's end. The first error sticks, and the text
// then seems to end.
class TextReader {
 public:
  explicit TextReader(std::string_view text) : text_(text), rest_(text) {
    Take();
  }

  const absl::Status& status() const { return status_; }
  std::string_view next() const { return next_; }
  bool NextIsValue() const { return next_.starts_with('%'); }
  std::string_view second() const;  // The token after the next.

  std::string_view Take();
  bool Accept(std::string_view token) {
    return next_ == token && !Take().empty();
  }
  void Expect(std::string_view token);
  void Refuse(std::string_view expected, std::string_view found);
  void Fail(const absl::Status& error);

  void Read(DType& type);
  void Read(Fn& fn);
  void Read(bool& flag);
  void Read(int64_t& number);
  void Read(std::string& text);
  void Read(Dims& dims);
  void Read(TensorType& type);
  void Read(Permutation& from);
  void Read(Scalar& value);
  void Read(Parameter& value);
  void Read(Expr& expr);
  template <HasWords T>
  void Read(T& value) {
    if (!AcceptWord(value))
      Refuse("one of: " + absl::StrJoin(WordsOf(value), ", "), Take());
  }
  // What TextWriter::Marks wrote.
  void ReadMarks(OpRole& role, bool& is_recomputed) {
    AcceptWord(role);
    is_recomputed = Accept("recomputed");
  }

 protected:
  template <typename T>
  using Names = absl::flat_hash_map<std::string_view, T>;

  template <typename T>
  T OrFail(absl::StatusOr<T> result) {
    Fail(result.status());
    return result.ok() ? *std::move(result) : T();
  }

  template <typename T>
  T Find(const Names<T>& names, std::string_view name) {
    if (const auto it = names.find(name); it != names.end()) return it->second;
    Refuse("a name defined above", name);
    return T();
  }

  // Items between commas, up to and including `close`.
  template <typename ReadItem>
  void ReadList(std::string_view close, ReadItem read_item) {
    if (Accept(close)) return;
    for (read_item(); Accept(",");) read_item();
    Expect(close);
  }

  // Takes a token and gives it to `parse`, which returns an optional.
  template <typename T, typename Parse>
  void ReadWord(std::string_view expected, T& value, Parse parse) {
    const std::string_view word = Take();
    const std::optional<T> parsed = parse(word);
    if (!parsed) Refuse(expected, word);
    value = parsed.value_or(T());
  }

 private:
  template <typename T>
  T Get() {
    T value{};
    Read(value);
    return value;
  }

  template <HasWords T>
  bool AcceptWord(T& value) {
    for (size_t i = 0; i < WordsOf(value).size(); ++i) {
      if (!Accept(WordsOf(value)[i])) continue;
      value = static_cast<T>(i);
      return true;
    }
    return false;
  }

  size_t Length() const;
  Scalar ToScalar(DType type, std::string_view word);
  DType ReadTypeSuffix();
  int ReadTerm(Expr& expr, const Names<int>& names, int depth);

  std::string_view text_;
  std::string_view rest_;
  std::string_view next_;
  size_t last_ = 0;  // Where the token last taken starts.
  absl::Status status_;
};

// Adds lists and structs. `Self` derives from it, and has a Read for each type
// of its own that they may hold.
template <typename Self>
class FieldReader : public TextReader {
 public:
  using TextReader::Read;

  template <typename T>
  T Get() {
    T value{};
    static_cast<Self&>(*this).Read(value);
    return value;
  }

  // Reads "name=value" for any of the struct's fields, in any order.
  template <typename T>
  void ReadFields(T& value) {
    while (!NextIsValue() && second() == "=") {
      const std::string_view key = Take();
      Take();
      bool known = false;
      ForEachField(value, [&](std::string_view name, auto& field) {
        if (name != key) return;
        known = true;
        field = Get<std::remove_reference_t<decltype(field)>>();
      });
      if (!known) Refuse(absl::StrCat("one of: ", T::kFieldNames), key);
    }
  }

  void Read(Tiling& tiling) {
    const auto shape = Get<Dims>();
    tiling = OrFail(Tiling::Create(shape, Get<std::vector<Box>>()));
  }

  template <typename T>
  void Read(std::optional<T>& value) {
    value = Get<T>();
  }
  template <typename T>
  void Read(std::vector<T>& items) {
    Expect("[");
    ReadList("]", [&] { items.push_back(Get<T>()); });
  }
  template <HasFields T>
  void Read(T& value) {
    Expect("(");
    ReadFields(value);
    Expect(")");
  }

 private:
  friend Self;
  explicit FieldReader(std::string_view text) : TextReader(text) {}
};

}  // namespace tilewright
