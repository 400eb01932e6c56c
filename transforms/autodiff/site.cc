#include "transforms/autodiff/site.h"

#include "transforms/matching.h"

namespace tilewright::autodiff {
namespace {

// Where `term` only scatters rows into zeros, adds them straight to `total`.
std::optional<Value> AddRows(Value total, Value term) {
  while (MadeBy<op::Reshape>(term) != nullptr) term = SourcesOf(term).front();
  const auto* scatter = MadeBy<op::Scatter>(term);
  if (scatter == nullptr || scatter->fn != Fn::kAdd) return std::nullopt;
  Values operands = SourcesOf(term);
  if (UniformOf(operands[0]) != 0) return std::nullopt;
  operands[0] = Reshape(total, term.shape());
  return Reshape(total.builder().Add(op::Scatter{Fn::kAdd}, operands),
                 total.shape());
}

}  // namespace

Values Site::Refuse(std::string_view reason) const {
  builder().Fail(Unsupported(
      origin.ToString(),
      ": it is on the way to the loss, but has no gradient: ", reason,
      ". Freeze the weights before it"));
  return {};
}

std::optional<double> UniformOf(Value x) {
  while (MadeBy<op::Broadcast>(x) != nullptr ||
         MadeBy<op::Reshape>(x) != nullptr) {
    x = SourcesOf(x).front();
  }
  const auto* constant = MadeBy<op::Constant>(x);
  if (constant == nullptr || x.elements() != 1) return std::nullopt;
  const absl::StatusOr<Tensor> value = constant->value.Peek();
  return value.ok() ? std::optional(value->Get(0).ToDouble()) : std::nullopt;
}

void Accumulate(Value& total, Value term) {
  if (IsZero(term)) return;
  if (IsZero(total)) {
    total = term;
    return;
  }
  std::optional<Value> sum = AddRows(total, term);
  if (!sum) sum = AddRows(term, total);
  total = sum ? *sum : total + term;
}

}  // namespace tilewright::autodiff
