#include "ir/parser.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "ir/builder.h"
#include "ir/verifier.h"
#include "support/text.h"

namespace tilewright {
namespace {

// Splits text into words, quoted strings and single marks. The first error
// sticks, and the text then seems to end.
class Tokens {
 public:
  explicit Tokens(std::string_view text) : text_(text), rest_(text) { Take(); }

  const absl::Status& status() const { return status_; }
  std::string_view next() const { return next_; }
  bool NextIsValue() const { return next_.starts_with('%'); }
  // The token after the next.
  std::string_view second() const {
    Tokens ahead = *this;
    ahead.Take();
    return ahead.next_;
  }

  std::string_view Take() {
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

  bool Accept(std::string_view token) {
    return next_ == token && !Take().empty();
  }

  void Expect(std::string_view token) {
    if (!Accept(token)) Refuse(Quoted(token), Take());
  }

  void Refuse(std::string_view expected, std::string_view found) {
    Fail(Invalid("expected ", expected, ", found ",
                 found.empty() ? "the end" : Quoted(found)));
  }

  void Fail(const absl::Status& error) {
    if (error.ok() || !status_.ok()) return;
    const int64_t line = 1 + std::ranges::count(text_.substr(0, last_), '\n');
    status_ = InContext(error, absl::StrCat("line ", line));
    next_ = rest_ = "";
  }

 private:
  size_t Length() const {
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

  std::string_view text_;
  std::string_view rest_;
  std::string_view next_;
  size_t last_ = 0;  // Where the token last taken starts.
  absl::Status status_;
};

class Parser : public Tokens {
 public:
  using Tokens::Tokens;

  Graph ReadGraph() {
    Builder builder;
    Names<Value> names;
    while (status().ok() && !Accept("return")) ReadOp(builder, names);
    while (next().starts_with('"')) {
      auto name = Get<std::string>();
      builder.AddOutput(std::move(name), Find(names, Take()));
      if (!Accept(",")) break;
    }
    return OrFail(builder.Finish());
  }

 private:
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

  template <typename T>
  T Get() {
    T value{};
    Read(value);
    return value;
  }

  // Items between commas, up to and including `close`.
  template <typename ReadItem>
  void ReadList(std::string_view close, ReadItem read_item) {
    if (Accept(close)) return;
    for (read_item(); Accept(",");) read_item();
    Expect(close);
  }

  void ReadOp(Builder& builder, Names<Value>& names) {
    std::vector<std::string_view> results;
    if (NextIsValue()) ReadList("=", [&] { results.push_back(Take()); });
    const std::string_view name = Take();
    Values operands;
    Expect("(");
    ReadList(")", [&] { operands.push_back(Find(names, Take())); });
    OpAttrs attrs = ReadAttrs(name);
    std::vector<TensorType> types;
    for (bool more = Accept(":"); more; more = Accept(",")) {
      types.push_back(Get<TensorType>());
    }
    builder.set_origin(Accept("from")
                           ? Origin{Get<std::string>(), Get<std::string>()}
                           : Origin());
    if (!status().ok()) return;
    const Values values = builder.AddMulti(std::move(attrs), operands);
    Fail(builder.status());
    if (values.size() != results.size()) {
      Fail(Invalid(name, " has ", values.size(), " results"));
      return;
    }
    if (!types.empty() &&
        !std::ranges::equal(types, values, {}, {}, &Value::type)) {
      Fail(Invalid("the results of ", name, " are not of the stated types"));
    }
    for (size_t i = 0; i < values.size(); ++i) {
      if (!names.emplace(results[i], values[i]).second) {
        Fail(Invalid(results[i], " is defined twice"));
      }
    }
  }

  template <size_t kIndex = 0>
  OpAttrs ReadAttrs(std::string_view name) {
    if constexpr (kIndex == std::variant_size_v<OpAttrs>) {
      Refuse("an op", name);
      return {};
    } else {
      using T = std::variant_alternative_t<kIndex, OpAttrs>;
      if (name != T::kName) return ReadAttrs<kIndex + 1>(name);
      T attrs;
      ReadFields(attrs);
      return attrs;
    }
  }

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

  // Takes a token and gives it to `parse`, which returns an optional.
  template <typename T, typename Parse>
  void ReadWord(std::string_view expected, T& value, Parse parse) {
    const std::string_view word = Take();
    const std::optional<T> parsed = parse(word);
    if (!parsed) Refuse(expected, word);
    value = parsed.value_or(T());
  }

  void Read(DType& type) { ReadWord("an element type", type, ParseDType); }
  void Read(Fn& fn) { ReadWord("a function", fn, ParseFn); }
  void Read(bool& flag) {
    const std::string_view word = Take();
    if (!absl::SimpleAtob(word, &flag)) Refuse("true or false", word);
  }
  void Read(int64_t& number) {
    const std::string_view word = Take();
    if (!absl::SimpleAtoi(word, &number)) Refuse("an integer", word);
  }
  void Read(std::string& text) {
    const std::string_view word = Take();
    if (word.size() < 2 || word.front() != '"' || word.back() != '"' ||
        !absl::CUnescape(word.substr(1, word.size() - 2), &text)) {
      Refuse("a quoted name", word);
    }
  }
  void Read(Dims& dims) {
    Expect("[");
    ReadList("]", [&] { dims.push_back(Get<int64_t>()); });
  }
  void Read(TensorType& type) { type = {Get<DType>(), Get<Dims>()}; }
  void Read(Permutation& from) {
    from = OrFail(Permutation::ComesFrom(Get<Dims>()));
  }
  void Read(Tiling& tiling) {
    const auto shape = Get<Dims>();
    tiling = OrFail(Tiling::Create(shape, Get<std::vector<Box>>()));
  }

  Scalar ToScalar(DType type, std::string_view word) {
    const std::optional<Scalar> value = Scalar::Parse(type, word);
    if (!value) Refuse(absl::StrCat("a number of type ", type), word);
    return value.value_or(Scalar{type});
  }
  DType ReadTypeSuffix() {
    Expect(":");
    return Get<DType>();
  }
  void Read(Scalar& value) {
    const std::string_view word = Take();
    value = ToScalar(ReadTypeSuffix(), word);
  }

  void Read(Tensor& tensor) {
    const auto type = Get<TensorType>();
    std::vector<Scalar> values;
    Expect("{");
    ReadList("}", [&] { values.push_back(ToScalar(type.dtype, Take())); });
    Fail(CheckShape(type.shape));
    if (std::ssize(values) != type.elements()) {
      Fail(Invalid(type, " is given ", values.size(), " values"));
    }
    if (!status().ok()) return;
    tensor = Tensor(type);
    for (int64_t i = 0; i < std::ssize(values); ++i) tensor.Set(i, values[i]);
  }

  int ReadTerm(Expr& expr, const Names<int>& names, int depth) {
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
    ReadList(")",
             [&] { operands.push_back(ReadTerm(expr, names, depth + 1)); });
    if (!status().ok()) return 0;
    std::vector<DType> types;
    types.reserve(operands.size());
    for (const int operand : operands) types.push_back(expr.code[operand].type);
    step.type = OrFail(ResultOf(step.fn, types, step.type));
    if (status().ok()) std::ranges::copy(operands, step.operands.begin());
    return expr.Add(step);
  }

  void Read(Expr& expr) {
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

  void Read(GraphRef& body) {
    if (++depth_ > kMaxNesting) Fail(Invalid("bodies nest too deeply"));
    Expect("{");
    body = std::make_shared<Graph>(ReadGraph());
    Expect("}");
    --depth_;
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

  int depth_ = 0;
};

}  // namespace

absl::StatusOr<Graph> ParseGraph(std::string_view text) {
  Parser parser(text);
  Graph graph = parser.ReadGraph();
  if (!parser.next().empty()) parser.Refuse("the end", parser.Take());
  ABSL_RETURN_IF_ERROR(parser.status());
  ABSL_RETURN_IF_ERROR(Verify(graph));
  return graph;
}

}  // namespace tilewright
