#include "ir/printer.h"

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "support/text.h"

namespace tilewright {
namespace {

class Printer {
 public:
  explicit Printer(int64_t max_elements) : max_elements_(max_elements) {}

  std::string Text(const Graph& graph) const {
    std::string text;
    for (const Op& op : graph.ops()) {
      std::vector<TensorType> types;
      for (const ValueId id : op.results) types.push_back(graph.type(id));
      absl::StrAppend(
          &text, List(op.results), op.results.empty() ? "" : " = ",
          NameOf(op.attrs), "(", List(op.operands), ")",
          std::visit([&](auto& op) { return Fields(op); }, op.attrs),
          types.empty() ? "" : " : ", List(types));
      if (op.origin != Origin()) {
        absl::StrAppend(&text, " from ", Quoted(op.origin.node), " ",
                        Quoted(op.origin.op_type));
      }
      text += "\n";
    }
    return absl::StrCat(text, graph.outputs().empty() ? "return" : "return ",
                        List(graph.outputs()), "\n");
  }

 private:
  static std::string Text(int64_t number) { return absl::StrCat(number); }
  static std::string Text(bool flag) { return flag ? "true" : "false"; }
  static std::string Text(const std::string& name) { return Quoted(name); }
  static std::string Text(Fn fn) { return std::string(Info(fn).name); }
  static std::string Text(ValueId id) { return absl::StrCat("%", id); }
  static std::string Text(const Dims& dims) { return ToString(dims); }
  static std::string Text(const TensorType& type) { return absl::StrCat(type); }
  static std::string Text(const Permutation& p) { return Text(p.sources()); }
  static std::string Text(const Scalar& value) {
    return absl::StrCat(value.ToString(), ":", value.type);
  }
  static std::string Text(const Output& output) {
    return absl::StrCat(Quoted(output.name), " ", Text(output.value));
  }

  std::string Text(const Tiling& tiling) const {
    return Text(tiling.shape()) + Text(tiling.windows());
  }

  std::string Text(const Tensor& tensor) const {
    std::string text = absl::StrCat(tensor.type(), "{");
    if (tensor.elements() > max_elements_) return text + "...}";
    for (int64_t i = 0; i < tensor.elements(); ++i) {
      absl::StrAppend(&text, i == 0 ? "" : ",", tensor.Get(i).ToString());
    }
    return text + "}";
  }

  std::string Text(const GraphRef& body) const {
    std::string text = "{\n" + Text(*body);
    text.pop_back();
    return absl::StrReplaceAll(text, {{"\n", "\n  "}}) + "\n}";
  }

  static std::string Text(const Expr& unordered) {
    const Expr expr =
        unordered.Extract(static_cast<int>(unordered.code.size()) - 1);
    std::vector<int> uses(expr.code.size());
    for (const Instruction& step : expr.code) {
      for (int i = 0; i < Info(step.fn).operands; ++i) ++uses[step.operands[i]];
    }
    std::string named;
    int names = 0;
    std::vector<std::string> terms;
    for (const auto& [fn, type, operands, immediate] : expr.code) {
      std::string term = Text(fn);
      if (fn == Fn::kArg) term = absl::StrCat("$", immediate, ":", type);
      if (fn == Fn::kConst) term = Text(Scalar{type, immediate});
      if (fn == Fn::kCast || fn == Fn::kBitcast || fn == Fn::kStochasticCast)
        absl::StrAppend(&term, ":", type);
      for (int i = 0; i < Info(fn).operands; ++i) {
        absl::StrAppend(&term, i == 0 ? "(" : ", ", terms[operands[i]],
                        i + 1 == Info(fn).operands ? ")" : "");
      }
      if (uses[terms.size()] > 1 && Info(fn).operands > 0) {
        absl::StrAppend(&named, "t", ++names, " = ", term, "; ");
        term = absl::StrCat("t", names);
      }
      terms.push_back(std::move(term));
    }
    return absl::StrCat("{", named, terms.back(), "}");
  }

  template <typename T>
  std::string Text(const std::optional<T>& value) const {
    return value ? Text(*value) : "";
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
      *out += Text(item);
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
            absl::StrAppend(&text, " ", name, "=", Text(field));
        },
        T());
    return text;
  }

  int64_t max_elements_;
};

}  // namespace

std::string ToText(const Graph& graph, int64_t max_elements) {
  return Printer(max_elements).Text(graph);
}

}  // namespace tilewright
