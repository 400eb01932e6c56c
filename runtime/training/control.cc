#include "runtime/training/control.h"

#include <algorithm>

#include "ir/compose.h"

namespace tilewright {
namespace {

// A body whose outputs are what `fill` makes of inputs of the types of `like`.
GraphRef BuildBody(const Values& like, absl::FunctionRef<void(Values&)> fill) {
  Builder& outer = like.front().builder();
  Builder inner;
  inner.set_origin(outer.origin());
  Values values;
  for (const Value& value : like)
    values.push_back(inner.Input("", value.type()));
  if (outer.ok()) fill(values);
  for (const Value& value : values) inner.AddOutput("", value);
  outer.Fail(inner.status());
  return std::make_shared<Graph>(inner.Finish().value_or(Graph()));
}

}  // namespace

void Repeat(int64_t trips, Values& carried,
            absl::FunctionRef<void(Value, Values&)> body) {
  Builder& builder = carried.front().builder();
  const Value zero = Full(builder, Scalar::FromInt(DType::kI64, 0));
  if (trips == 1) return body(zero, carried);
  const Scalar yes = Scalar::FromInt(DType::kBool, 1);
  Values operands = {zero};
  operands.insert(operands.end(), carried.begin(), carried.end());
  const GraphRef graph = BuildBody(operands, [&](Values& values) {
    Values inner(values.begin() + 1, values.end());
    body(values[0], inner);
    std::ranges::copy(inner, values.begin() + 1);
    values[0] = Full(values[0].builder(), yes);
  });
  operands[0] = Full(builder, yes);
  const Values results = builder.AddMulti(op::Loop{trips, graph}, operands);
  if (builder.ok()) carried = results;
}

Value SendIf(Value condition, Value slots, Value index, Value value) {
  const Values operands = {slots, index, value};
  const op::If branch{
      BuildBody(operands,
                [](Values& in) { in = {in[0].builder().Add(op::Send(), in)}; }),
      BuildBody(operands, [](Values& in) { in.resize(1); })};
  return slots.builder().Add(branch, {condition, slots, index, value});
}

}  // namespace tilewright
