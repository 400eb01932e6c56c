// Views: ops that only rearrange elements. The graph and the tile program's
// exchanges both use them.

#pragma once

#include <string_view>

#include "ir/permutation.h"
#include "ir/scalar.h"
#include "ir/shape.h"
#include "ir/tiling.h"
#include "support/fields.h"
#include "support/status.h"

namespace tilewright {
namespace op {

struct Reshape {
  static constexpr std::string_view kName = "reshape";
  Dims shape;
  TW_FIELDS(Reshape, shape)
};

struct Permute {
  static constexpr std::string_view kName = "permute";
  Permutation from;
  TW_FIELDS(Permute, from)
};

// Element i is the operand's element starts + i * steps. Steps are positive.
struct Slice {
  static constexpr std::string_view kName = "slice";
  Dims starts;
  Dims sizes;
  Dims steps;
  TW_FIELDS(Slice, starts, sizes, steps)
};

// Axes, here and in every op, are distinct and ascending.
struct Reverse {
  static constexpr std::string_view kName = "reverse";
  Dims axes;
  TW_FIELDS(Reverse, axes)
};

// Repeats axes of size one. The rank stays.
struct Broadcast {
  static constexpr std::string_view kName = "broadcast";
  Dims shape;
  TW_FIELDS(Broadcast, shape)
};

// Puts `value` before, after and between the elements. Counts are not negative.
struct Pad {
  static constexpr std::string_view kName = "pad";
  Dims low;
  Dims high;
  Dims interior;
  Scalar value;
  TW_FIELDS(Pad, low, high, interior, value)
};

// Operand i fills window i.
struct Concat {
  static constexpr std::string_view kName = "concat";
  Tiling tiling;
  TW_FIELDS(Concat, tiling)
};

// Result i is window i.
struct Split {
  static constexpr std::string_view kName = "split";
  Tiling tiling;
  TW_FIELDS(Split, tiling)
};

}  // namespace op

// Cuts a tensor, reshaped to `shape`, into `count` slices along `axis`. Slice i
// has the `size` positions from first + i * step on. So with -1, 8 and 10 it is
// eight rows of an image with a halo of one. Positions outside the tensor read
// as zero, and are not written.
struct Slicing {
  Dims shape;
  int64_t axis = 0;
  int64_t first = 0;
  int64_t step = 1;
  int64_t size = 1;
  int64_t count = 1;
  TW_FIELDS(Slicing, shape, axis, first, step, size, count)
};

// Checks slicings, of which each cuts a slice of the one before, and gives the
// shape of the last one's slices.
absl::StatusOr<Dims> SlicedShape(absl::Span<const Slicing> slicings,
                                 Dims shape);

// Checks a view against its operand's shape, and gives the result's.
absl::StatusOr<Dims> ViewShape(const op::Reshape& view, const Dims& operand);
absl::StatusOr<Dims> ViewShape(const op::Permute& view, const Dims& operand);
absl::StatusOr<Dims> ViewShape(const op::Slice& view, const Dims& operand);
absl::StatusOr<Dims> ViewShape(const op::Reverse& view, const Dims& operand);
absl::StatusOr<Dims> ViewShape(const op::Broadcast& view, const Dims& operand);
absl::StatusOr<Dims> ViewShape(const op::Pad& view, const Dims& operand);

template <typename T>
concept UnaryView = requires(T view, Dims shape) { ViewShape(view, shape); };

absl::Status CheckAxes(DimSpan axes, const Dims& shape);

// The slice that takes `box`.
op::Slice SliceOf(const Box& box);
// The slice of a pad's result that holds its operand.
op::Slice SliceOf(const op::Pad& pad, const Dims& operand);

// Axes that a reshape turns into each other: `from` of the operand hold the
// same elements as `to` of the result. Groups are as small as can be, and leave
// out axes of size one.
struct ReshapeGroup {
  Dims from;
  Dims to;
  TW_FIELDS(ReshapeGroup, from, to)
};
// The shapes have the same number of elements, and it is not zero.
std::vector<ReshapeGroup> GroupAxes(const Dims& from, const Dims& to);

}  // namespace tilewright
