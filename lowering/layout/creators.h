// Lays out a tensor that no op produces, an input or a constant, for the
// consumer that cares most.

#pragma once

#include <cstdint>
#include <optional>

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

// Searches forward from `value` through views and casts and into bodies, and
// unwinds each wish back to it. Candidates rank by priority, then by the
// elements they cover, then by the earlier op. None if no wish unwinds.
std::optional<Layout> FindCreator(const Graph& graph, ValueId value,
                                  WishFinder wish_of);

// Whether a value is a broadcast, perhaps rearranged.
bool IsRepeated(const Graph& graph, ValueId value);

// Whether `op` is elementwise and only repeats its other operands, as a cast or
// a scaling does. Its result then lies like `operand`.
bool IsMapOfOne(const Graph& graph, const Op& op, ValueId operand);

// The op as a view of one operand, if it is one.
std::optional<View> AsView(const OpAttrs& attrs);

}  // namespace tilewright
