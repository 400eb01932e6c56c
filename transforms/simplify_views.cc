#include "transforms/simplify_views.h"

#include <optional>
#include <utility>
#include <vector>

#include "ir/compose.h"
#include "transforms/matching.h"
#include "transforms/remove_dead.h"
#include "transforms/view_algebra.h"

namespace tilewright {
namespace {

// An inner concat that has other users stays, since it is built in any case.
Values AddFlatConcat(const Graph& graph, const Op& op, const Values& operands) {
  const Tiling& tiling = op.As<op::Concat>()->tiling;
  std::vector<Box> windows;
  Values parts;
  int64_t count = std::ssize(operands);
  for (size_t i = 0; i < operands.size(); ++i) {
    const Box& outer = tiling.windows()[i];
    const auto* inner = MadeBy<op::Concat>(operands[i]);
    if (inner == nullptr || graph.users(op.operands[i]).size() > 1 ||
        graph.is_output(op.operands[i]) ||
        count + std::ssize(inner->tiling.windows()) - 1 > kMaxConcatParts) {
      windows.push_back(outer);
      parts.push_back(operands[i]);
      continue;
    }
    count += std::ssize(inner->tiling.windows()) - 1;
    for (Box window : inner->tiling.windows()) {
      for (size_t d = 0; d < outer.origin.size(); ++d) {
        window.origin[d] += outer.origin[d];
      }
      windows.push_back(std::move(window));
    }
    for (const Value part : SourcesOf(operands[i])) parts.push_back(part);
  }
  return AddView(
      op::Concat{Tiling::Create(tiling.shape(), std::move(windows)).value()},
      parts);
}

Value AddConvWithPadding(op::Conv conv, Values operands) {
  Builder& builder = operands[0].builder();
  const auto* outer = MadeBy<op::Pad>(operands[0]);
  if (outer == nullptr || outer->value.ToDouble() != 0 || conv.unpack.input) {
    return builder.Add(std::move(conv), operands);
  }
  op::Pad pad = *outer;
  const Value source = SourcesOf(operands[0]).front();
  for (int d = 2; d < source.rank() && source.elements() > 0; ++d) {
    ConvAxis axis = conv.axes[d - 2];
    ConvOperandAxis& input = axis.input;
    // The conv truncates before it pads.
    if (input.truncate_low != 0 || input.truncate_high != 0) continue;
    input.pad_low += pad.low[d] * input.dilation;
    input.pad_high += pad.high[d] * input.dilation;
    input.dilation *= pad.interior[d] + 1;
    if (!axis.OutputSize(source.dim(d), operands[1].dim(d)).ok()) continue;
    conv.axes[d - 2] = axis;
    pad.low[d] = pad.high[d] = pad.interior[d] = 0;
  }
  if (pad != *outer) operands[0] = AddView(pad, {source}).front();
  return builder.Add(std::move(conv), operands);
}

}  // namespace

absl::StatusOr<Graph> SimplifyViews(const Graph& graph) {
  auto rule = [&](const Op& op, Rewriter& rewriter) -> std::optional<Values> {
    const Values operands = rewriter.OperandsOf(op);
    if (op.Is<op::Concat>()) return AddFlatConcat(graph, op, operands);
    if (IsView(op.attrs)) return AddView(op.attrs, operands);
    if (const auto* conv = op.As<op::Conv>()) {
      return Values{AddConvWithPadding(*conv, operands)};
    }
    if (!op.Is<op::Map>()) return std::nullopt;
    return Values{BroadcastTo(
        rewriter.builder().Add(op.attrs, WithoutCommonBroadcast(operands)),
        operands.front().shape())};
  };
  return RewriteAndRemoveDead(graph, rule);
}

}  // namespace tilewright
