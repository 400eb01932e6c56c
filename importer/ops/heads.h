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
  // Whether every key may be masked for some query, which then gives zeros.
  bool may_hide_all = false;
  std::optional<Value> bias;
  std::optional<Value> visible;
  // An attention sink: an extra score in the softmax, with no value of its own.
  std::optional<Value> sink;

  void AddBias(Value more);
  void HideUnless(Value mask);
};

// All but the output are [batch, heads, queries, keys], in the queries' type.
struct Attended {
  Value products;  // The scaled scores, queries times keys.
  Value capped;
  Value masked;
  Value weights;
  Value output;  // [batch, heads, queries, size]
};

// Takes [batch, heads, tokens, size]. The keys and values may have fewer heads,
// each shared by consecutive query heads (grouped-query attention).
Attended Attend(const Node& node, Value queries, Value keys, Value values,
                const AttentionSpec& spec);

// Rotary embedding: rotates pairs of the first channels of each head of `x`.
// `cosines` and `sines` are tables [positions, pairs], and `positions` is
// [batch or 1, tokens]. Pair i is channels 2i and 2i + 1 if `interleaved`,
// and otherwise i and i + pairs.
Value Rotate(const Node& node, Value x, Value cosines, Value sines,
             Value positions, bool interleaved);

}  // namespace tilewright::importer
