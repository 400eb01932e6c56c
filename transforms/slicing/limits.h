// What slicing aims for, and which tensors and ops are too large by that aim.

#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "ir/graph.h"

namespace tilewright::slicing {

// Rough costs in cycles, which only have to rank the ways to slice.
struct Costs {
  std::function<double(const Graph&, const Op&)> of_op;
  double of_step = 0;      // Whatever its size.
  double of_transfer = 0;  // Likewise.
  double of_remote_byte = 0;
  double of_exchanged_byte = 0;
};

// A pipelined plan holds at most this share of a streamed operand at once.
inline constexpr int64_t kPipelinedPieces = 64;

struct Limits {
  int64_t room = 0;   // For tensors, on all tiles.
  int64_t large = 0;  // A tensor of so many bytes is never whole on the tiles.
  // What a trip may load and store if that is to overlap with computing.
  std::optional<int64_t> transfers;
  bool streams_weights = false;  // Whether every trip will fetch its weights.
  // Whether a conv's or matmul's plan can stream a large operand by itself.
  bool pipelines_products = false;
  bool outputs_go_to_host = true;  // Or else large ones stay in remote memory.
  Costs costs;
};

// The value that `value` is a reshape of, or else itself.
ValueId WithoutReshapes(const Graph& graph, ValueId value);

// What reading a value takes. A broadcast's repeats take nothing.
int64_t BytesToRead(const Graph& graph, ValueId value);

// Whether an op's result is its first operand, updated where that lies.
bool WritesOffTiles(const Op& op);
// Whether an op takes only some of that operand, which stays off the tiles.
bool LeavesOffTiles(const Graph& graph, const Op& op, size_t operand);

struct Demand {
  int64_t all = 0;
  int64_t largest = 0;
};
// The bytes of the operands and results that an op has on the tiles at once.
Demand DemandOf(const Graph& graph, const Op& op);

// Whether an operand lies in remote memory, from where the op's own plan takes
// it piece by piece.
bool IsPipelined(const Graph& graph, const Op& op, size_t operand,
                 const Limits& limits);
// The demand without such operands.
Demand DemandOf(const Graph& graph, const Op& op, const Limits& limits);

}  // namespace tilewright::slicing
