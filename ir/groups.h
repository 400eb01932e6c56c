// Carries a packed tensor's groups through views. Its scales are a smaller
// tensor than its codes, so they need views of their own: where codes [64, 8]
// in groups of [32, 1] are reshaped to [4, 16, 8], the scales [2, 8] are
// repeated to [4, 8] and reshaped to [4, 1, 8].
#pragma once

#include <variant>

#include "absl/functional/function_ref.h"
#include "ir/packing.h"
#include "ir/views.h"

namespace tilewright {

using GroupView = std::variant<op::Reshape, op::Permute, op::Slice, op::Reverse,
                               op::Broadcast, op::Pad>;

class Groups {
 public:
  // Called with each view that the scales or zero points need, in order.
  using Sink = absl::FunctionRef<void(const GroupView&)>;

  // `shape` is that of the codes.
  Groups(Dims shape, PerGroup operand)
      : shape_(std::move(shape)), operand_(std::move(operand)) {}

  const Dims& shape() const { return shape_; }
  const PerGroup& operand() const { return operand_; }

  // Follows a view of the codes. Groups that it would cut are made smaller.
  // Padding gets scales and zero points whose bits are zero.
  void Follow(const GroupView& view, Sink sink);

  // Makes the groups along an axis `size` long, which must divide them.
  void Refine(int64_t axis, int64_t size, Sink sink);

 private:
  Dims Grouped() const { return GroupedShape(shape_, operand_.groups); }
  void Take(const op::Reshape& view, const Dims& to, Sink sink);
  void Take(const op::Permute& view, const Dims& to, Sink sink);
  void Take(op::Slice view, const Dims& to, Sink sink);
  void Take(const op::Reverse& view, const Dims& to, Sink sink);
  void Take(const op::Broadcast& view, const Dims& to, Sink sink);
  void Take(op::Pad view, const Dims& to, Sink sink);

  Dims shape_;
  PerGroup operand_;
};

// The largest groups of a reshape's result that each lie within one of `groups`
// of its operand.
Dims GroupsAfterReshape(const Dims& from, const Dims& groups, const Dims& to);

}  // namespace tilewright
