#include "transforms/control.h"

#include <algorithm>

#include "ir/compose.h"
#include "ir/inline.h"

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

void AddLoop(Builder& builder, int64_t trips, Values& values,
             absl::FunctionRef<void(Value, Values&)> body) {
  const Scalar yes = Scalar::FromInt(DType::kBool, 1);
  Values all = {Full(builder, Scalar::FromInt(DType::kI64, 0))};
  all.insert(all.end(), values.begin(), values.end());
  const GraphRef whole = BuildBody(all, [&](Values& inputs) {
    Values inner(inputs.begin() + 1, inputs.end());
    body(inputs[0], inner);
    std::ranges::copy(inner, inputs.begin() + 1);
    inputs[0] = Full(inputs[0].builder(), yes);
  });
  if (!builder.ok()) return;

  std::vector<size_t> order;
  auto changes = [&](size_t i) {
    return whole->outputs()[i].value != whole->inputs()[i];
  };
  for (size_t i = 0; i < all.size(); ++i) {
    if (changes(i)) order.push_back(i);
  }
  const size_t carried = order.size();
  std::vector<bool> is_given(whole->value_count());
  for (const size_t i : order)
    is_given[whole->outputs()[i].value.index()] = true;
  for (size_t i = 0; i < all.size(); ++i) {
    const ValueId input = whole->inputs()[i];
    if (!changes(i) &&
        (!whole->users(input).empty() || is_given[input.index()]))
      order.push_back(i);
  }
  Values operands;
  for (const size_t i : order) operands.push_back(all[i]);
  const GraphRef trimmed = BuildBody(operands, [&](Values& inputs) {
    Values args(all.size());
    for (size_t i = 0; i < order.size(); ++i) args[order[i]] = inputs[i];
    const Values outputs = Inline(inputs[0].builder(), *whole, args);
    inputs.resize(carried);
    for (size_t i = 0; i < carried; ++i) inputs[i] = outputs[order[i]];
  });
  operands[0] = Full(builder, yes);
  const Values results = builder.AddMulti(op::Loop{trips, trimmed}, operands);
  for (size_t i = 1; builder.ok() && i < carried; ++i)
    values[order[i] - 1] = results[i - 1];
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
