#include "transforms/precision/retype.h"

#include <cmath>
#include <vector>

#include "absl/strings/str_format.h"
#include "ir/minifloat.h"

namespace tilewright {
namespace {

// Calls visit(index, value). Tensor::Get is too slow for a model's weights.
template <typename Visitor>
void ForEachFloat(const Tensor& tensor, Visitor visit) {
  const DType type = tensor.dtype();
  const int64_t count = tensor.elements();
  if (type == DType::kF32) {
    const float* values = tensor.As<float>().data();
    for (int64_t i = 0; i < count; ++i) visit(i, values[i]);
  } else if (IsHalf(type)) {
    const uint16_t* codes = tensor.As<uint16_t>().data();
    for (int64_t i = 0; i < count; ++i)
      visit(i, DecodeMinifloat(type, codes[i]));
  } else {
    for (int64_t i = 0; i < count; ++i) visit(i, tensor.Get(i).ToDouble());
  }
}

int AddCast(Expr& expr, int at, DType to) {
  const Instruction step = expr.code[at];
  if (step.type == to) return at;
  const bool undoes_widening = step.fn == Fn::kCast &&
                               step.type == DType::kF32 && IsHalf(to) &&
                               expr.code[step.operands[0]].type == to;
  return undoes_widening ? step.operands[0] : expr.Add({Fn::kCast, to, {at}});
}

Tensor Convert(const Tensor& tensor, DType to, double factor) {
  Tensor converted({to, tensor.shape()});
  auto* halves = reinterpret_cast<uint16_t*>(converted.mutable_data());
  ForEachFloat(tensor, [&](int64_t i, double value) {
    if (IsHalf(to)) {
      halves[i] = static_cast<uint16_t>(EncodeMinifloat(to, value * factor));
    } else {
      converted.Set(i, Scalar::FromDouble(to, value * factor));
    }
  });
  return converted;
}

}  // namespace

Parameter Converted(const Parameter& value, DType to, double factor) {
  if (value.dtype() == to && factor == 1) return value;
  return Parameter::Derived(
      {to, value.shape()},
      {absl::StrFormat("convert, times %a", factor),
       {value},
       [=](absl::Span<const Tensor> in) { return Convert(in[0], to, factor); },
       Parameter::Recipe::Kind::kElementwise});
}

double LargestFinite(const Parameter& value) {
  double largest = 0;
  const absl::Status read = value.ForEachPart([&](const Tensor& part) {
    ForEachFloat(part, [&](int64_t, double one) {
      if (std::fabs(one) > largest && std::isfinite(one))
        largest = std::fabs(one);
    });
  });
  return read.ok() ? largest : 1;
}

Expr Retyped(const Expr& expr, absl::Span<const DType> args,
             absl::FunctionRef<DType(DType)> retype, DType result) {
  Expr next;
  std::vector<int> copies;
  for (Instruction step : expr.code) {
    const DType type = retype(step.type);
    int at = 0;
    if (step.fn == Fn::kArg) {
      at = next.Arg(static_cast<int>(step.immediate), args[step.immediate]);
    } else if (step.fn == Fn::kConst) {
      const Scalar value{step.type, step.immediate};
      at = next.Const(type == step.type ? value : value.Cast(type));
    } else if (step.fn == Fn::kCast) {
      at = copies[step.operands[0]];
    } else {
      // These two mean something only for their own types.
      const bool is_fixed =
          step.fn == Fn::kBitcast || step.fn == Fn::kStochasticCast;
      for (int i = 0; i < Info(step.fn).operands; ++i) {
        int& operand = step.operands[i];
        operand = is_fixed
                      ? AddCast(next, copies[operand], expr.code[operand].type)
                      : copies[operand];
      }
      if (!is_fixed) step.type = type;
      at = next.Add(step);
    }
    copies.push_back(AddCast(next, at, type));
  }
  return next.Extract(AddCast(next, copies.back(), result));
}

OpAttrs RetypedView(OpAttrs view, DType to) {
  if (auto* pad = std::get_if<op::Pad>(&view); pad && pad->value.type != to)
    pad->value = pad->value.Cast(to);
  return view;
}

}  // namespace tilewright
