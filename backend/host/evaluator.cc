#include "backend/host/evaluator.h"

#include <algorithm>
#include <optional>

#include "absl/log/log.h"
#include "backend/fabric.h"
#include "backend/host/kernels.h"
#include "support/interrupt.h"

namespace tilewright {
namespace {

using host::Operands;
using host::Tensors;
using Result = absl::StatusOr<Tensors>;

struct Surroundings {
  Fabric* fabric = nullptr;
  std::optional<Watcher> watcher;
};

Result RunGraph(const Graph& graph, Operands inputs,
                const Surroundings& around);

Result Run(const op::Input&, Operands, const Dims&) {
  LOG(FATAL) << "an input has no value of its own";
}

Result Run(const op::Constant& op, Operands, const Dims&) {
  ABSL_ASSIGN_OR_RETURN(Tensor value, op.value.Read());
  return Tensors{std::move(value)};
}

Result Run(const op::Iota& op, Operands, const Dims& shape) {
  return Tensors{Tensor::FromInts({DType::kI64, shape}, Range(0, op.size))};
}

Result Run(const op::Remote&, Operands in, const Dims&) {
  return Tensors{in[0]};
}

template <typename T>
  requires std::same_as<T, op::Put> || std::same_as<T, op::Get>
Result Run(const T&, Operands, const Dims&) {
  return Unsupported("the host backend has no pipeline stages");
}

template <typename T>
  requires std::same_as<T, op::Attend> || std::same_as<T, op::Pick>
Result Run(const T&, Operands, const Dims&) {
  return Unsupported("the host backend has no key/value cache");
}

// The next three may use the links.

Result Run(const op::AllToAll& op, Operands in, const Surroundings& around) {
  Fabric* const fabric = around.fabric;
  if (fabric == nullptr) return Invalid("the graph needs links to other chips");
  TensorType type = in[0].type();
  type.shape[0] = op.peers;
  Tensor received(type);
  ABSL_RETURN_IF_ERROR(
      fabric->AllToAll(/*stage=*/0, {op.peers, op.stride},
                       absl::MakeSpan(in[0].data(), in[0].type().bytes()),
                       absl::MakeSpan(received.mutable_data(), type.bytes())));
  return Tensors{std::move(received)};
}

Result Run(const op::If& op, Operands in, const Surroundings& around) {
  return RunGraph(in[0].Get(0).ToInt() != 0 ? *op.then_body : *op.else_body,
                  in.subspan(1), around);
}

Result Run(const op::Loop& op, Operands in, const Surroundings& around) {
  Tensors state(in.begin(), in.end());
  for (int64_t trip = 0; trip != op.trips && state[0].Get(0).ToInt() != 0;
       ++trip) {
    if (trip == kMaxLoopTrips) {
      return Invalid("the loop has not ended after ", trip, " iterations");
    }
    state[0] = Tensor(Scalar::FromInt(DType::kI64, trip));
    ABSL_ASSIGN_OR_RETURN(const Tensors next,
                          RunGraph(*op.body, state, around));
    std::ranges::copy(next, state.begin());
  }
  return Tensors(state.begin() + 1,
                 state.begin() + std::ssize(op.body->outputs()));
}

// Every other op has a kernel, which can fail only on the values it is given.
template <typename T>
Result Run(const T& op, Operands in, const Dims& shape) try {
  auto result = host::Compute(op, in, shape);
  if constexpr (std::is_same_v<decltype(result), Tensor>) {
    return Tensors{std::move(result)};
  } else {
    return result;
  }
} catch (const host::Interrupted&) {
  return CheckInterrupt();
}

Result RunOp(const Graph& graph, const Op& op, Operands operands,
             const Surroundings& around) {
  auto run = [&](const auto& attrs) -> Result {
    for (const ValueId id : op.results) {
      ABSL_RETURN_IF_ERROR(CheckHostTensor(graph.type(id)));
    }
    if constexpr (requires { Run(attrs, operands, around); }) {
      return Run(attrs, operands, around);
    } else {
      return Run(attrs, operands,
                 op.results.empty() ? Dims() : graph.type(op.results[0]).shape);
    }
  };
  Result results = std::visit(run, op.attrs);
  if (!results.ok()) return InContext(results.status(), op.origin.ToString());
  return results;
}

Result RunGraph(const Graph& graph, Operands inputs,
                const Surroundings& around) {
  CHECK_EQ(inputs.size(), graph.inputs().size());
  IdVector<ValueId, Tensor> values(graph.value_count());
  for (size_t i = 0; i < inputs.size(); ++i) {
    CHECK_EQ(inputs[i].type(), graph.type(graph.inputs()[i]));
    values[graph.inputs()[i]] = inputs[i];
  }
  for (const Op& op : graph.ops()) {
    ABSL_RETURN_IF_ERROR(CheckInterrupt());
    if (op.Is<op::Input>()) continue;
    Tensors operands;
    for (const ValueId id : op.operands) operands.push_back(values[id]);
    ABSL_ASSIGN_OR_RETURN(Tensors results, RunOp(graph, op, operands, around));
    if (around.watcher) (*around.watcher)(op, operands, results);
    for (size_t i = 0; i < results.size(); ++i) {
      values[op.results[i]] = std::move(results[i]);
    }
    for (const ValueId id : op.operands) {
      if (graph.users(id).back() == op.id && !graph.is_output(id))
        values[id] = {};
    }
  }
  Tensors outputs;
  for (const Output& out : graph.outputs())
    outputs.push_back(values[out.value]);
  return outputs;
}

}  // namespace

Result Evaluate(const Graph& graph, Operands inputs, Fabric* fabric) {
  return RunGraph(graph, inputs, {fabric});
}

Result EvaluateWatching(const Graph& graph, Operands inputs, Watcher watcher) {
  return RunGraph(graph, inputs, {.watcher = watcher});
}

Result EvaluateOp(const Graph& graph, const Op& op, Operands operands,
                  Fabric* fabric) {
  return RunOp(graph, op, operands, {fabric});
}

}  // namespace tilewright
