// Ops whose output sizes depend on the data.

#include <algorithm>
#include <array>
#include <cmath>

#include "importer/ops/families.h"
#include "importer/ops/formulas.h"
#include "importer/padded_ops.h"

namespace tilewright::importer {
namespace {

// Only a segment's outputs can have open sizes. A node that is no segment,
// since it reads only constants and shapes or stands in a subgraph, is computed
// now. Training has no segments, so it pads what a mask picks.
Values Add(const Node& node, OpAttrs attrs, absl::Span<const Value> operands) {
  Frame& frame = node.frame();
  auto varies = [&](Value x) { return frame.StageOf(x) != Stage::kConstant; };
  if (frame.is_training() && node.ok() &&
      std::ranges::any_of(operands, varies)) {
    const auto* compress = std::get_if<op::Compress>(&attrs);
    if (compress == nullptr) {
      return {
          node.Refuse("the size of its output depends on the data, but "
                      "training needs every shape to be fixed")};
    }
    const Value mask = Cast(operands[1], DType::kBool);
    if (varies(mask))
      return {PickPadded(frame, operands[0], compress->axis, mask)};
    const Value all = Iota(node.builder(), mask.shape(), 0);
    return {Take(operands[0], Add(node, op::Compress{0}, {all, mask})[0],
                 compress->axis)};
  }
  Values results = node.builder().AddMulti(std::move(attrs), operands);
  if (!node.ok()) return {operands[0]};
  if (!node.source().is_segment) {
    for (Value& result : results) {
      result = node.builder().Constant(node.Known(result));
    }
  }
  return results;
}

Value AsVector(Value x) { return Reshape(x, {x.elements()}); }

// Without an axis, these ops work on the flattened input.
Value InputAlongAxis(const Node& node) {
  return node.has("axis") ? node.input(0) : AsVector(node.input(0));
}

Values Compress(Node& node) {
  const Value x = InputAlongAxis(node);
  const int64_t axis = AxisOf(x, node.Int("axis", 0));
  const Value condition = node.input(1);
  node.CheckRank(condition, "the condition", 1, 1);
  const int64_t size = std::min(x.dim(axis), condition.elements());
  return Add(node, op::Compress{axis},
             {Slice(x, axis, 0, size), Slice(condition, 0, 0, size)});
}

Values NonZero(Node& node) {
  const Value x = node.input(0);
  Values rows = {Filled(node.builder(), DType::kI64, 0, {0, x.elements()})};
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axis == 0) rows.clear();
    rows.push_back(Flatten(Iota(node.builder(), x.shape(), axis), 0));
  }
  return Add(node, op::Compress{1},
             {Concat(rows, 0), AsVector(Cast(x, DType::kBool))});
}

Values Unique(Node& node) {
  const Value x = InputAlongAxis(node);
  return Add(node,
             op::Unique{AxisOf(x, node.Int("axis", 0)), node.Flag("sorted")},
             {x});
}

Values NonMaxSuppression(Node& node) {
  Value boxes = node.input(0);
  if (node.Flag("center_point_box")) {
    const Value centres = Slice(boxes, -1, 0, 2);
    const Value halves = Slice(boxes, -1, 2, 2) * 0.5;
    boxes = Concat({centres - halves, centres + halves}, -1);
  }
  auto limit = [&](int index, DType type, double absent) {
    return node.has_input(index) && node.input(index).elements() > 0
               ? node.ScalarInput(index)
               : Filled(node.builder(), type, absent);
  };
  return Add(node, op::NonMaxSuppression(),
             {boxes, node.input(1), limit(2, DType::kI64, 0),
              limit(3, DType::kF32, 0), limit(4, DType::kF32, -INFINITY)});
}

constexpr std::string_view kPadded =
    "In training it stays on the device, [padded](training.md#masks).";

constexpr auto kOps = std::to_array<OpEntry>({
    {"Compress", Compress, kPadded, OpKind::kSizeDependsOnData},
    {"NonMaxSuppression", NonMaxSuppression, "", OpKind::kSizeDependsOnData},
    {"NonZero", NonZero, kPadded, OpKind::kSizeDependsOnData},
    {"Unique", Unique, "", OpKind::kSizeDependsOnData},
});

}  // namespace

OpEntries SelectionOps() { return kOps; }

}  // namespace tilewright::importer
