// Scaled dot-product attention and rotary embeddings, which ONNX's Attention
// and onnxruntime's many variants share.

#pragma once

#include <cstdint>
#include <optional>

#include "importer/node.h"

namespace tilewright::importer {

// Between [batch, tokens, heads * size] and [batch, heads, tokens, size].
Value SplitHeads(const Node& node, Value x, int64_t heads);
Value MergeHeads(Value x);

// Which keys each query may see, as bools [queries, keys]: those up to its own
// position, when `offset` keys come before the first query. The offset is an
// i64 that may have a batch's axes.
Value CausalMask(int64_t queries, int64_t keys, Value offset);

// The last three broadcast to [batch, heads, queries, keys].
struct AttentionSpec {
  std::optional<double> scale;  // 1 / sqrt(size) by default.
  double softcap = 0;
  // Whether a query may have nothing to see. It then gives zeros.
  bool may_hide_all = false;
  std::optional<Value> bias;
  std::optional<Value> visible;
  // A score that joins the softmax, but stands for no value.
  std::optional<Value> sink;

  void AddBias(Value more);
  void HideUnless(Value mask);
};

// All but the output are [batch, heads, queries, keys], in the queries' type.
struct Attended {
  Value products;  // Scaled.
  Value capped;
  Value masked;
  Value weights;
  Value output;  // [batch, heads, queries, size]
};

// Takes [batch, heads, tokens, size]. The keys and values may have fewer heads,
// each of which serves a run of the queries' heads.
Attended Attend(const Node& node, Value queries, Value keys, Value values,
                const AttentionSpec& spec);

// Turns pairs of the first channels of each head of `x`. `cosines` and `sines`
// are tables [positions, pairs], and `positions` is [batch or 1, tokens]. A
// pair is two neighbours if `interleaved`, and else lies half way apart.
Value Rotate(const Node& node, Value x, Value cosines, Value sines,
             Value positions, bool interleaved);

}  // namespace tilewright::importer
