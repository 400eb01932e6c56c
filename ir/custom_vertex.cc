#include "ir/custom_vertex.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/log/check.h"

namespace tilewright {

Value ApplyVertex(std::string_view name, const Values& inputs,
                  absl::Span<const double> parameters,
                  std::optional<int64_t> width) {
  CHECK(!inputs.empty()) << "the vertex " << name << " needs an input";
  Builder& builder = inputs[0].builder();
  builder.Fail(FindVertex(name).status());
  Dims rows;
  for (const Value x : inputs) {
    if (x.rank() == 0) builder.Fail(Invalid("a vertex's input needs an axis"));
    if (!builder.ok()) return inputs[0];
    while (std::ssize(rows) < x.rank() - 1) rows.insert(rows.begin(), 1);
    const Dims shape = x.shape();
    auto size = shape.rbegin() + 1;
    for (auto row = rows.rbegin(); size != shape.rend(); ++row, ++size) {
      if (*row == 1) *row = *size;
    }
  }
  Values operands;
  for (const Value x : inputs)
    operands.push_back(BroadcastTo(x, Join({rows, {x.shape().back()}})));
  op::Custom custom{.vertex = std::string(name),
                    .width = width.value_or(inputs[0].shape().back())};
  for (const double one : parameters)
    custom.parameters.push_back(Scalar::FromDouble(DType::kF64, one));
  return builder.Add(std::move(custom), operands);
}

}  // namespace tilewright
