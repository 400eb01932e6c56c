#include "ir/text_writer.h"

#include <utility>

namespace tilewright {

std::string TextWriter::Text(const Parameter& value) const {
  std::string text = absl::StrCat(value.type(), "{");
  if (Abridges(value)) return text + "...}";
  const absl::StatusOr<Tensor> tensor = value.Read();
  if (!tensor.ok()) return text + "...}";
  for (int64_t i = 0; i < tensor->elements(); ++i)
    absl::StrAppend(&text, i == 0 ? "" : ",", tensor->Get(i).ToString());
  return text + "}";
}

std::string TextWriter::Text(const Expr& unordered) {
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

}  // namespace tilewright
