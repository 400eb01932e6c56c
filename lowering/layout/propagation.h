// Carries a home layout through a view, in either direction, so that each
// element stays on its tile.

#pragma once

#include <optional>

#include "backend/program.h"

namespace tilewright {

// The layout of a view's result, of shape `to`, given its operand's. None where
// no grid of blocks matches. Padding joins the nearest block.
std::optional<Layout> Propagate(const Layout& layout, const View& view,
                                const Dims& to);

// The layout of a view's operand, of shape `from`, given its result's. Elements
// that the view drops join the nearest block, unless that would make it large.
std::optional<Layout> Unwind(const Layout& layout, const View& view,
                             const Dims& from);

// The shape of a view that is known to fit its operand.
Dims ShapeAfter(const View& view, const Dims& operand);

}  // namespace tilewright
