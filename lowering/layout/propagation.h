// Propagates a home layout through a view (a reshape, slice, pad and so on),
// forwards or backwards, so that each element stays on its tile.

#pragma once

#include <optional>

#include "backend/program/program.h"

namespace tilewright {

// The layout of a view's result, of shape `to`, given its operand's. None where
// no grid of blocks matches. Padding joins the nearest block.
std::optional<Layout> Propagate(const Layout& layout, const View& view,
                                const Dims& to);

// The layout of a view's operand, of shape `from`, given its result's. Elements
// that the view drops join the nearest block, unless that would make it large.
std::optional<Layout> Unwind(const Layout& layout, const View& view,
                             const Dims& from);

// The same, back through several views.
std::optional<Layout> Unwind(const Layout& layout, absl::Span<const View> views,
                             const Dims& from);

// What is known of a tensor's layout. Unless `is_home`, only the layout's order
// of axes is meaningful.
struct Trace {
  Layout layout;
  bool is_home = false;
};

// Returns the trace of the result of `views`, given their operand's.
Trace Follow(Trace trace, absl::Span<const View> views);

// Returns the shape of a view's result. The view must be valid for `operand`.
Dims ShapeAfter(const View& view, const Dims& operand);

}  // namespace tilewright
