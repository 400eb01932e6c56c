// The IR graph: ops in SSA form, stored in topological order. Ids are indices,
// so everything that walks a graph is deterministic. Graphs are immutable: a
// pass builds a new one.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "ir/ops.h"  // IWYU pragma: export
#include "support/fields.h"
#include "support/strong_id.h"

namespace tilewright {

using OpId = StrongId<struct OpTag>;
using ValueId = StrongId<struct ValueTag>;
using ValueIds = absl::InlinedVector<ValueId, 4>;

// The ONNX node that an op came from, and what the op does for it.
struct Origin {
  std::string node;
  std::string op_type;  // ONNX's, perhaps with a suffix, as in "ConvGrad".
  OpRole role = OpRole::kPlain;
  bool is_recomputed = false;  // Whether it runs a second time to save memory.
  TW_FIELDS(Origin, node, op_type, role, is_recomputed)

  // Returns the prefix of error messages: `node "/layer1/conv1" (Conv)`.
  std::string ToString() const;
};

struct Op {
  OpId id;
  OpAttrs attrs;
  ValueIds operands;
  ValueIds results;
  Origin origin;

  // The attributes if this is a T, else null.
  template <typename T>
  const T* As() const {
    return std::get_if<T>(&attrs);
  }
  template <typename T>
  bool Is() const {
    return std::holds_alternative<T>(attrs);
  }
};

inline bool IsProduct(const Op& op) {
  return op.Is<op::Conv>() || op.Is<op::Matmul>();
}

inline bool HasBodies(const Op& op) {
  return op.Is<op::If>() || op.Is<op::Loop>();
}

// A loop's trip count, for cost estimates. 1 if unknown, or for any other op.
inline double TripsOf(const Op& op) {
  const auto* loop = op.As<op::Loop>();
  return loop != nullptr ? static_cast<double>(loop->trips.value_or(1)) : 1;
}

struct Output {
  std::string name;
  ValueId value;
};

class Graph {
 public:
  const IdVector<OpId, Op>& ops() const { return ops_; }
  const Op& op(OpId id) const { return ops_[id]; }

  int64_t value_count() const { return values_.size(); }
  const TensorType& type(ValueId id) const { return values_[id].type; }
  const Op& producer(ValueId id) const { return ops_[values_[id].producer]; }
  // The ops that take a value, in order, once for each time they take it.
  absl::Span<const OpId> users(ValueId id) const { return values_[id].users; }
  bool is_output(ValueId id) const { return values_[id].is_output; }

  const std::vector<ValueId>& inputs() const { return inputs_; }
  const std::string& input_name(ValueId input) const {
    return producer(input).As<op::Input>()->name;
  }
  // How many of the inputs are state.
  int64_t state_count() const { return state_count_; }
  const std::vector<Output>& outputs() const { return outputs_; }

  // These two check nothing. Builder is the way to make a graph.
  const Op& Append(OpAttrs attrs, ValueIds operands,
                   absl::Span<const TensorType> result_types, Origin origin);
  void AppendOutput(Output output);

 private:
  struct ValueInfo {
    TensorType type;
    OpId producer;
    absl::InlinedVector<OpId, 2> users;
    bool is_output = false;
  };

  IdVector<OpId, Op> ops_;
  IdVector<ValueId, ValueInfo> values_;
  std::vector<ValueId> inputs_;
  int64_t state_count_ = 0;
  std::vector<Output> outputs_;
};

// Whether `test` holds for some op, here or in a body. It is given the graph
// that the op is in.
bool HasOp(const Graph& graph,
           absl::FunctionRef<bool(const Graph&, const Op&)> test);

template <typename... Kinds>
bool HasOpOf(const Graph& graph) {
  return HasOp(graph, [](const Graph&, const Op& op) {
    return (op.Is<Kinds>() || ...);
  });
}

}  // namespace tilewright
