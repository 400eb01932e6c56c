// The ways in which each op can be cut into slices. A matmul has four
// dimensions: its groups, its rows, its columns and the axis that it sums over.

#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "ir/builder.h"

namespace tilewright::slicing {

// What a loop's trip covers: `size` positions from first + trip * step on.
struct Part {
  Value trip;
  int64_t first = 0;
  int64_t step = 1;
  int64_t size = 1;
  int64_t count = 1;  // Of trips.

  Value Start() const;
  // Whether every trip stays within [begin, end).
  bool StaysIn(int64_t begin, int64_t end) const {
    return first >= begin && first + (count - 1) * step + size <= end;
  }
  Slicing Of(const Dims& shape, int64_t axis) const {
    return {shape, axis, first, step, size, count};
  }
};

// Puts `fill` wherever a slice's position along `axis` is outside [begin, end).
Value Masked(Value slice, int64_t axis, const Part& part, int64_t begin,
             int64_t end, Scalar fill);

// What a slice of an op needs of one operand.
struct Use {
  enum Kind : uint8_t {
    kWhole,
    kSliced,
    kOffTiles,  // A slice of it, which the op loads itself.
    kTable,     // Some of its rows, wherever it lies.
    kCarried,   // The last trip's result takes its place.
    kAfter,     // Only the epilogue of the finished sum reads it.
  };
  Kind kind = kWhole;
  // Position i of the dimension reads `span` from offset + i * scale on.
  int64_t axis = 0;
  int64_t scale = 1;
  int64_t offset = 0;
  int64_t span = 1;
  // If set, positions outside [begin, end) must hold it. Otherwise those
  // outside the operand may hold anything.
  std::optional<Scalar> fill;
  int64_t begin = 0;
  int64_t end = 0;
};

struct Dimension {
  enum Kind : uint8_t {
    kParallel,  // A trip gives a slice of the results.
    kSummed,    // A trip gives a term of the result.
    kUpdated,   // A trip gives the result so far.
  };
  Kind kind = kParallel;
  int64_t extent = 1;
  // If parallel: a position is `unit` positions along the results' `axis`.
  int64_t axis = 0;
  int64_t unit = 1;
  bool must_divide = false;  // Whether no slice may pass the extent.
  std::vector<Use> uses;
  // Adds one trip's ops, given the operands as `uses` asks for them.
  std::function<Values(Values operands, const Part& part)> build;
};

// Leaves out those with one position. They refer to `op`, which must outlive
// them.
std::vector<Dimension> DimensionsOf(const Graph& graph, const Op& op);

// Whether a slice of the op gives the same slice of two results.
inline bool MakesPair(const Op& op) {
  return op.Is<op::Sort>() || op.Is<op::Pack>();
}

// For an op with a summed dimension: what combines its terms, and their type.
Fn FoldOf(const Op& op);
TensorType TermTypeOf(const Graph& graph, const Op& op);
// Rounds the sum, and applies the op's epilogue, which also takes `after`.
Value FinishSum(const Graph& graph, const Op& op, Value sum, Values after);

}  // namespace tilewright::slicing
