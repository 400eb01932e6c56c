#include "ir/text_reader.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "support/text.h"

namespace tilewright {

std::string_view TextReader::second() const {
  TextReader ahead = *this;
  ahead.Take();
  return ahead.next_;
}

std::string_view TextReader::Take() {
  const std::string_view taken = next_;
  if (!taken.empty()) last_ = taken.data() - text_.data();
  for (;; rest_.remove_prefix(std::min(rest_.find('\n'), rest_.size()))) {
    rest_ = absl::StripLeadingAsciiWhitespace(rest_);
    if (!rest_.starts_with('#')) break;
  }
  next_ = rest_.substr(0, Length());
  rest_.remove_prefix(next_.size());
  return taken;
}

void TextReader::Expect(std::string_view token) {
  if (!Accept(token)) Refuse(Quoted(token), Take());
}

void TextReader::Refuse(std::string_view expected, std::string_view found) {
  Fail(Invalid("expected ", expected, ", found ",
               found.empty() ? "the end" : Quoted(found)));
}

void TextReader::Fail(const absl::Status& error) {
  if (error.ok() || !status_.ok()) return;
  const int64_t line = 1 + std::ranges::count(text_.substr(0, last_), '\n');
  status_ = InContext(error, absl::StrCat("line ", line));
  next_ = rest_ = "";
}

size_t TextReader::Length() const {
  size_t end = 0;
  if (rest_.starts_with('"')) {
    for (end = 1; end < rest_.size() && rest_[end] != '"'; ++end) {
      if (rest_[end] == '\\') ++end;
    }
    return end + 1;
  }
  while (end < rest_.size() &&
         (absl::ascii_isalnum(rest_[end]) ||
          std::string_view("_.+-%$").find(rest_[end]) != std::string::npos)) {
    ++end;
  }
  return std::max<size_t>(end, 1);
}

void TextReader::Read(DType& type) {
  ReadWord("an element type", type, ParseDType);
}
void TextReader::Read(Fn& fn) { ReadWord("a function", fn, ParseFn); }
void TextReader::Read(bool& flag) {
  const std::string_view word = Take();
  if (!absl::SimpleAtob(word, &flag)) Refuse("true or false", word);
}
void TextReader::Read(int64_t& number) {
  const std::string_view word = Take();
  if (!absl::SimpleAtoi(word, &number)) Refuse("an integer", word);
}
void TextReader::Read(std::string& text) {
  const std::string_view word = Take();
  if (word.size() < 2 || word.front() != '"' || word.back() != '"' ||
      !absl::CUnescape(word.substr(1, word.size() - 2), &text)) {
    Refuse("a quoted name", word);
  }
}
void TextReader::Read(Dims& dims) {
  Expect("[");
  ReadList("]", [&] { dims.push_back(Get<int64_t>()); });
}
void TextReader::Read(TensorType& type) { type = {Get<DType>(), Get<Dims>()}; }
void TextReader::Read(Permutation& from) {
  from = OrFail(Permutation::ComesFrom(Get<Dims>()));
}
Scalar TextReader::ToScalar(DType type, std::string_view word) {
  const std::optional<Scalar> value = Scalar::Parse(type, word);
  if (!value) Refuse(absl::StrCat("a number of type ", type), word);
  return value.value_or(Scalar{type});
}
DType TextReader::ReadTypeSuffix() {
  Expect(":");
  return Get<DType>();
}
void TextReader::Read(Scalar& value) {
  const std::string_view word = Take();
  value = ToScalar(ReadTypeSuffix(), word);
}

void TextReader::Read(Parameter& value) {
  const auto type = Get<TensorType>();
  std::vector<Scalar> values;
  Expect("{");
  ReadList("}", [&] { values.push_back(ToScalar(type.dtype, Take())); });
  Fail(CheckShape(type.shape));
  if (std::ssize(values) != type.elements()) {
    Fail(Invalid(type, " is given ", values.size(), " values"));
  }
  if (!status().ok()) return;
  Tensor tensor(type);
  for (int64_t i = 0; i < std::ssize(values); ++i) tensor.Set(i, values[i]);
  value = tensor;
}

int TextReader::ReadTerm(Expr& expr, const Names<int>& names, int depth) {
  if (depth > kMaxInstructions || expr.code.size() > kMaxInstructions) {
    Fail(Invalid("the expression is too long"));
  }
  if (!status().ok()) return expr.Const({});
  if (int index = 0;
      next().starts_with('$') && absl::SimpleAtoi(next().substr(1), &index)) {
    Take();
    return expr.Arg(index, ReadTypeSuffix());
  }
  if (!ParseFn(next())) {
    return second() == ":" ? expr.Const(Get<Scalar>()) : Find(names, Take());
  }
  Instruction step{Get<Fn>()};
  if (next() == ":") step.type = ReadTypeSuffix();
  std::vector<int> operands;
  Expect("(");
  ReadList(")", [&] { operands.push_back(ReadTerm(expr, names, depth + 1)); });
  if (!status().ok()) return 0;
  std::vector<DType> types;
  types.reserve(operands.size());
  for (const int operand : operands) types.push_back(expr.code[operand].type);
  step.type = OrFail(ResultOf(step.fn, types, step.type));
  if (status().ok()) std::ranges::copy(operands, step.operands.begin());
  return expr.Add(step);
}

void TextReader::Read(Expr& expr) {
  Names<int> names;
  Expect("{");
  while (second() == "=") {
    const std::string_view name = Take();
    Take();
    names[name] = ReadTerm(expr, names, 0);
    Expect(";");
  }
  const int result = ReadTerm(expr, names, 0);
  Expect("}");
  if (status().ok()) expr = expr.Extract(result);
}

}  // namespace tilewright
