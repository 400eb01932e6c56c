#include "transforms/quantisation/fuse_unpacking.h"

#include "absl/container/flat_hash_map.h"
#include "transforms/quantisation/packed.h"
#include "transforms/remove_dead.h"

namespace tilewright {
namespace {

// A conv's windows cut across groups along its spatial axes, so those have one
// position or all. Where the conv pads its input, the padding needs its own.
void SuitConv(const op::Conv& conv, size_t operand, Packed& packed) {
  for (int64_t i = 0; i < std::ssize(conv.axes); ++i) {
    const ConvOperandAxis& axis = conv.axes[i].input;
    const bool pads = axis.pad_low + axis.pad_high > 0 || axis.dilation > 1;
    packed.Spread(i + 2, /*even_if_whole=*/operand == 0 && pads);
  }
}

}  // namespace

absl::StatusOr<Graph> FuseUnpacking(const Graph& graph) {
  // Ops that read one tensor must still do so, to share its fetch.
  absl::flat_hash_map<ValueId, std::optional<Packed>> known;
  auto rule = [&](const Op& op, Rewriter& rewriter) -> std::optional<Values> {
    if (!IsProduct(op)) return std::nullopt;
    Values in = rewriter.OperandsOf(op);
    OpAttrs attrs = op.attrs;
    auto* conv = std::get_if<op::Conv>(&attrs);
    Unpackings& unpack =
        conv != nullptr ? conv->unpack : std::get<op::Matmul>(attrs).unpack;
    for (const size_t i : {0, 1}) {
      const auto [entry, is_new] = known.try_emplace(op.operands[i]);
      if (is_new) entry->second = Packed::Behind(in[i]);
      std::optional<Packed> packed = entry->second;
      if (!packed) continue;
      if (conv != nullptr) SuitConv(*conv, i, *packed);
      unpack[i] = packed->how;
      const Values parts = packed->operands();
      in[i] = parts[0];
      in.insert(in.end(), parts.begin() + 1, parts.end());
    }
    // Integers multiply packed only if both are.
    if (graph.type(op.operands[0]).dtype == DType::kI32 &&
        !(unpack.input && unpack.weights))
      return std::nullopt;
    return rewriter.builder().AddMulti(std::move(attrs), in);
  };
  return RewriteAndRemoveDead(graph, rule);
}

}  // namespace tilewright
