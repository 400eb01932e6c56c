// Carries a home layout through a view, in either direction, so that each
// element stays on its tile.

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

// Where a tensor lies. With no home, only the layout's order means anything.
struct Trace {
  Layout layout;
  bool is_home = false;
};

// Where the result of `views` lies, given where their operand does.
Trace Follow(Trace trace, absl::Span<const View> views);

// The shape of a view that is known to fit its operand.
Dims ShapeAfter(const View& view, const Dims& operand);

}  // namespace tilewright
