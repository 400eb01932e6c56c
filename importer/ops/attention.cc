// ONNX's attention ops.

#include <array>
#include <cmath>

#include "importer/ops/families.h"
#include "importer/ops/formulas.h"
#include "importer/ops/heads.h"

namespace tilewright::importer {
namespace {

enum Input : uint8_t { kQ, kK, kV, kMask, kPastKeys, kPastValues, kFilled };

// A mask that is shorter than the keys hides the rest.
void AddMask(Value mask, int64_t keys, AttentionSpec& spec) {
  if (mask.rank() == 0) mask = BroadcastTo(mask, {keys});
  // PyTorch's exporter counts on a single column being repeated.
  const int64_t missing = mask.dim(-1) == 1 ? 0 : keys - mask.dim(-1);
  if (mask.dtype() == DType::kBool) {
    spec.HideUnless(PadAxis(mask, -1, 0, missing, {DType::kBool}));
    return;
  }
  if (!IsFloat(mask.dtype())) mask = Cast(mask, DType::kF32);
  spec.AddBias(PadAxis(mask, -1, 0, missing,
                       Scalar::FromDouble(mask.dtype(), -INFINITY)));
}

Values Attention(Node& node) {
  Builder& builder = node.builder();
  const bool is_flat = node.input(kQ).rank() == 3;
  auto heads = [&](int index, std::string_view count) {
    node.Ignore({count});
    return is_flat ? SplitHeads(node, node.input(index), node.Int(count))
                   : node.input(index);
  };
  const Value queries = heads(kQ, "q_num_heads");
  Value keys = heads(kK, "kv_num_heads");
  Value values = heads(kV, "kv_num_heads");
  Value offset = Filled(builder, DType::kI64, 0);
  if (node.has_input(kPastKeys) || node.has_input(kPastValues)) {
    offset = Like(offset, static_cast<double>(node.input(kPastKeys).dim(2)));
    keys = Concat({node.input(kPastKeys), keys}, 2);
    values = Concat({node.input(kPastValues), values}, 2);
  }
  const int64_t total = keys.dim(2);
  node.Ignore({"softmax_precision"});  // It is always f32 at least.
  AttentionSpec spec{
      .softcap = node.Float("softcap", 0),
      .may_hide_all = node.has_input(kMask) || node.has_input(kFilled)};
  if (node.has("scale")) spec.scale = node.Float("scale");
  if (node.has_input(kMask)) {
    node.Check(node.input(kMask).rank() == 0 ||
                   node.input(kMask).dim(-1) <= std::max<int64_t>(total, 1),
               "the mask is ", node.input(kMask).type(), ", but there are ",
               total, " keys");
    AddMask(node.input(kMask), total, spec);
  }
  if (node.has_input(kFilled)) {
    const Value filled = AlignAt(node.input(kFilled), 0, 4);
    spec.HideUnless(Less(Iota(builder, {total}, 0), filled));
    // As in onnxruntime, a single query is the last token of the filled part.
    if (queries.dim(2) == 1) offset = filled;
  }
  if (node.Flag("is_causal"))
    spec.HideUnless(CausalMask(queries.dim(2), total, offset));
  const Attended attended = Attend(node, queries, keys, values, spec);
  const std::array stages = {attended.products, attended.capped,
                             attended.masked, attended.weights};
  const int64_t stage = node.Int("qk_matmul_output_mode");
  if (!node.Check(stage >= 0 && stage < std::ssize(stages),
                  "qk_matmul_output_mode is ", stage))
    return {};
  return {is_flat ? MergeHeads(attended.output) : attended.output, keys, values,
          stages[stage]};
}

constexpr auto kOps = std::to_array<OpEntry>({
    {"Attention", Attention, "A query that may see no key gives zeros."},
    {"LinearAttention", FunctionBody()},
    {"RotaryEmbedding", FunctionBody()},
    {"ai.onnx.preview.FlexAttention", FunctionBody()},
});

}  // namespace

OpEntries AttentionOps() { return kOps; }

}  // namespace tilewright::importer
