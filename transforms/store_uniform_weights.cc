#include "transforms/store_uniform_weights.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "ir/uniform_tensor.h"
#include "transforms/matching.h"
#include "transforms/remove_dead.h"

namespace tilewright {
namespace {

// The operands that can be weights: both of a matmul, or a conv's or a table.
bool TakesWeight(const Op& op, size_t operand) {
  return (op.Is<op::Matmul>() && operand < 2) ||
         (op.Is<op::Conv>() && operand == 1) ||
         (op.Is<op::Gather>() && operand == 0);
}

std::optional<Scalar> RepeatedIn(const Graph& graph, ValueId id) {
  const Op& broadcast = graph.producer(id);
  if (!broadcast.Is<op::Broadcast>() || IsSmall(graph.type(id)))
    return std::nullopt;
  const auto* core = graph.producer(broadcast.operands[0]).As<op::Constant>();
  if (core == nullptr || core->value.elements() != 1) return std::nullopt;
  return core->value.Get(0);
}

}  // namespace

absl::StatusOr<Graph> StoreUniformWeights(const Graph& graph) {
  // Equal weights share their bytes on the host, but not on the chip.
  std::map<std::tuple<DType, uint64_t, int64_t>, Tensor> made;
  return RewriteAndRemoveDead(
      graph, [&](const Op& op, Rewriter& rewriter) -> std::optional<Values> {
        Builder& builder = rewriter.builder();
        Values operands = rewriter.OperandsOf(op);
        for (size_t i = 0; i < operands.size(); ++i) {
          const std::optional<Scalar> value =
              TakesWeight(op, i) ? RepeatedIn(graph, op.operands[i])
                                 : std::nullopt;
          if (!value) continue;
          const TensorType& type = graph.type(op.operands[i]);
          Tensor& tensor = made[{type.dtype, value->bits, type.elements()}];
          if (tensor.elements() == 0) {
            absl::StatusOr<Tensor> uniform = UniformTensor(*value, type.shape);
            if (!uniform.ok()) return Values{builder.Fail(uniform.status())};
            tensor = *std::move(uniform);
          }
          operands[i] = builder.Constant(tensor.Reshaped(type.shape));
        }
        return builder.AddMulti(op.attrs, operands);
      });
}

}  // namespace tilewright
