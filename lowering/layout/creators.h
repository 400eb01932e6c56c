// Chooses the layout of an input or a constant to suit its "creator": the
// consumer for which moving it would cost most. A conv's weights, for example,
// are laid out for that conv's plan.

#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "backend/program/program.h"
#include "ir/graph.h"

namespace tilewright {

// The home layout in which an op would like to find an operand.
struct Wish {
  // The higher, the more it would cost to move the operand.
  enum class Priority : uint8_t { kInput, kTable, kWeights };
  Priority priority;
  Layout layout;
};

using WishFinder = absl::FunctionRef<std::optional<Wish>(
    const Graph& graph, const Op& op, int operand)>;

// Searches forward from `value`, through views and casts and into bodies, and
// maps each consumer's wish back to a layout of `value`. Candidates rank by
// priority, then by the elements they cover, then by the earlier op. Returns
// nullopt if no wish maps back. `log` gets a line with the winner and the
// others.
std::optional<Layout> FindCreator(const Graph& graph, ValueId value,
                                  WishFinder wish_of,
                                  std::string* log = nullptr);

// Whether a value is a broadcast, perhaps rearranged.
bool IsRepeated(const Graph& graph, ValueId value);

// Whether `op` is elementwise and all its other operands are broadcasts, as in
// a cast or a scaling. Its result then has the layout of `operand`.
bool IsMapOfOne(const Graph& graph, const Op& op, ValueId operand);

// The op as a view of one operand, if it is one.
std::optional<View> AsView(const OpAttrs& attrs);

}  // namespace tilewright
