// A packed tensor in a graph under construction: its codes, scales and zero
// points, which can be viewed as one tensor without being unpacked.
#pragma once

#include <optional>

#include "ir/compose.h"
#include "ir/groups.h"

namespace tilewright {

// The view that makes `result` from the first operand of `op`, if it is one
// that a packed tensor can follow.
std::optional<GroupView> GroupViewOf(const Op& op, ValueId result);

// Goes back through such views, and lists them with the last first.
Value BeforeViews(Value x, std::vector<GroupView>& views);

// Adds the view, simplified.
Value Viewed(Value x, const GroupView& view);

struct Packed {
  // Finds the Unpack that `x` is a view of, and gives its operands those views.
  static std::optional<Packed> Behind(Value x);

  Values operands() const;
  Value Unpacked() const;

  void Follow(const GroupView& view);
  // Gives each position along `axis` its own scale and zero point. With
  // `even_if_whole` unset, those that span the axis stay as they are.
  void Spread(int64_t axis, bool even_if_whole);

  // Calls visit(value, description) for the scales and the zero points.
  template <typename Visitor>
  void ForEachGrouped(Visitor visit) {
    if (how.scales) visit(scales, *how.scales);
    if (how.zeros) visit(zeros, *how.zeros);
  }

  Unpacking how;
  Value codes;
  Value scales;  // These two are set if `how` lists them.
  Value zeros;
};

// How a tensor of this rank is packed with its groups along `axis`.
op::Pack BlockFloatsAlong(Packing format, int rank, int64_t axis);

}  // namespace tilewright
