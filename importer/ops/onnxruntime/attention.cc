// onnxruntime's attention ops, and the position encodings that go with them.

#include <array>
#include <cmath>
#include <optional>

#include "importer/ops/families.h"
#include "importer/ops/formulas.h"
#include "importer/ops/heads.h"
#include "importer/ops/quantized.h"

namespace tilewright::importer {
namespace {

// Each is [batch, heads, tokens, size].
struct Heads {
  Value queries;
  Value keys;
  Value values;
};

AttentionSpec ReadScale(Node& node) {
  const double scale = node.Float("scale", 0);
  return {.scale = scale != 0 ? std::optional(scale) : std::nullopt};
}

void RefuseFlag(Node& node, std::string_view name) {
  if (node.Flag(name)) node.Refuse(absl::StrCat(name, " is not supported"));
}

// Which keys a mask of onnxruntime's keeps. It holds each row's length, each
// row's end and then its start, or a one for each key or each query and key.
Value KeptKeys(const Node& node, Value mask, int64_t batch, int64_t keys) {
  if (mask.rank() != 1) {
    node.CheckRank(mask, "the mask", 2, 3);
    const Value kept = Less(0, Cast(mask, DType::kI32));
    return Unsqueeze(mask.rank() == 2 ? Unsqueeze(kept, 1) : kept, 1);
  }
  node.Check(mask.dim(0) == batch || mask.dim(0) == 2 * batch, "the mask is ",
             mask.type(), ", but the batch has ", batch, " rows");
  const Value bounds = AlignAt(Cast(mask, DType::kI64), 0, 4);
  const Value positions = Iota(node.builder(), {keys}, 0);
  const Value kept = Less(positions, Slice(bounds, 0, 0, batch));
  if (mask.dim(0) == batch) return kept;
  return kept & LessEqual(Slice(bounds, 0, batch, batch), positions);
}

// The rest of Attention, QAttention and MultiHeadAttention. `past` of the keys
// are from earlier calls.
Attended AttendWithMasks(Node& node, const Heads& heads, int64_t past, int mask,
                         std::optional<int> bias) {
  AttentionSpec spec = ReadScale(node);
  const int64_t queries = heads.queries.dim(2);
  const int64_t keys = heads.keys.dim(2);
  // A masked key gets a low score, so a row with no key still has a mean.
  const Value low = Filled(node.builder(), DType::kF32,
                           node.Float("mask_filter_value", -10000));
  if (node.has_input(mask)) {
    spec.AddBias(
        Select(KeptKeys(node, node.input(mask), heads.queries.dim(0), keys),
               Like(low, 0), low));
    spec.may_hide_all = node.Float("mask_filter_value", 0) == -INFINITY;
  }
  if (bias && node.has_input(*bias)) {
    spec.AddBias(node.input(*bias));
    spec.may_hide_all = true;
  }
  if (node.Flag("unidirectional") && queries > 1) {
    spec.HideUnless(CausalMask(
        queries, keys,
        Filled(node.builder(), DType::kI64, static_cast<double>(past))));
  }
  return Attend(node, heads.queries, heads.keys, heads.values, spec);
}

// `packed` has the queries, keys and values side by side. The past and the
// present have the keys and the values along a first axis.
Values AttendPacked(Node& node, Value packed, int mask, int past,
                    std::optional<int> bias) {
  RefuseFlag(node, "do_rotary");
  RefuseFlag(node, "past_present_share_buffer");
  node.Ignore({"rotary_embedding_dim"});
  Dims widths = node.Ints("qkv_hidden_sizes");
  if (widths.empty()) widths.assign(3, packed.dim(-1) / 3);
  if (!node.Check(widths.size() == 3, "qkv_hidden_sizes is ", ToString(widths)))
    return {};
  Values parts = Split(packed, -1, widths);
  for (Value& part : parts)
    part = SplitHeads(node, part, node.Int("num_heads"));
  for (int i = 0; node.has_input(past) && i < 2; ++i) {
    const Value earlier = Squeeze(Slice(node.input(past), 0, i, 1), {0});
    parts[1 + i] = Concat({earlier, parts[1 + i]}, 2);
  }
  const int64_t known = parts[1].dim(2) - parts[0].dim(2);
  const Value y = MergeHeads(
      AttendWithMasks(node, {parts[0], parts[1], parts[2]}, known, mask, bias)
          .output);
  if (!node.wants(1)) return {y};
  return {y, Concat({Unsqueeze(parts[1], 0), Unsqueeze(parts[2], 0)}, 0)};
}

Values Attention(Node& node) {
  Value packed = Matmul(node.input(0), node.input(1));
  if (node.has_input(2)) packed = packed + node.input(2);
  return AttendPacked(node, packed, /*mask=*/3, /*past=*/4, /*bias=*/5);
}

Values QAttention(Node& node) {
  const Value x = Centred(node, node.input(0), 6, -1);
  const Value sums = Matmul(x, Centred(node, node.input(1), 7, -1));
  const Value left = Widen(node.ScalarInput(3));
  const Value scale = left * ScaleOfSums(node, 4, sums, -1);
  const Value bias = node.input(2);
  const Value packed =
      Cast(Cast(sums, scale.dtype()) * scale, bias.dtype()) + bias;
  return AttendPacked(node, packed, /*mask=*/5, /*past=*/8, std::nullopt);
}

// The three may come apart, or packed as [batch, tokens, heads, 2 or 3, size].
// For cross attention the keys and values may have their heads split already,
// and then their bias too.
Heads ReadHeads(Node& node) {
  const int64_t count = node.Int("num_heads");
  Values parts;
  for (int i = 0; i < 3 && (i == 0 || node.has_input(i)); ++i) {
    const Value x = node.input(i);
    if (x.rank() != 5) parts.push_back(x);
    for (int64_t at = 0; x.rank() == 5 && at < std::min<int64_t>(x.dim(3), 4);
         ++at) {
      parts.push_back(Reshape(Slice(x, 3, at, 1),
                              {x.dim(0), x.dim(1), x.dim(2) * x.dim(4)}));
    }
  }
  if (!node.Check(parts.size() == 3, "it needs queries, keys and values"))
    parts.assign(3, node.input(0));
  int64_t start = 0;
  for (Value& part : parts) {
    if (part.rank() == 4) continue;
    if (node.has_input(3))
      part = part + Slice(node.input(3), 0, start, part.dim(-1));
    start += part.dim(-1);
    part = SplitHeads(node, part, count);
  }
  return {parts[0], parts[1], parts[2]};
}

Values MultiHeadAttention(Node& node) {
  Heads heads = ReadHeads(node);
  int64_t past = 0;
  if (node.has_input(6) || node.has_input(7)) {
    past = node.input(6).dim(2);
    heads.keys = Concat({node.input(6), heads.keys}, 2);
    heads.values = Concat({node.input(7), heads.values}, 2);
  }
  const Attended attended =
      AttendWithMasks(node, heads, past, /*mask=*/4, /*bias=*/5);
  return {MergeHeads(attended.output), heads.keys, heads.values,
          attended.masked};
}

// GroupQueryAttention keeps its keys and values in a cache, of which each row
// of the batch has filled its own length.
class GroupQueryAttention {
 public:
  static Values Import(Node& node) { return GroupQueryAttention(node).Run(); }

 private:
  enum Input : uint8_t {
    kQuery,
    kKey,
    kValue,
    kPastKey,
    kPastValue,
    kLastPositions,
    kTotal,
    kCosines,
    kSines,
    kPositions,
    kBias,
    kSink
  };

  explicit GroupQueryAttention(Node& node)
      : node_(node),
        batch_(node.input(kQuery).dim(0)),
        tokens_(node.input(kQuery).dim(1)),
        total_(node.KnownInt(kTotal)),
        lengths_(Reshape(Cast(node.input(kLastPositions), DType::kI64),
                         {batch_, 1}) +
                 1),
        // A first prompt starts every row, however much of it is padding.
        past_(is_first() ? Filled(node.builder(), DType::kI64, 0, {1, 1})
                         : lengths_ - static_cast<double>(tokens_)),
        places_(past_ + Iota(node.builder(), {1, tokens_}, 1)) {}

  bool is_first() const { return tokens_ == total_; }

  Heads Read() {
    const int64_t heads = node_.Int("num_heads");
    const int64_t shared = node_.Int("kv_num_heads");
    const Value query = node_.input(kQuery);
    if (node_.has_input(kKey)) {
      return {SplitHeads(node_, query, heads),
              SplitHeads(node_, node_.input(kKey), shared),
              SplitHeads(node_, node_.input(kValue), shared)};
    }
    if (!node_.Check(CheckShape({heads, shared}).ok(), "it has ", heads,
                     " and ", shared, " heads"))
      return {query, query, query};
    const Values parts = Split(SplitHeads(node_, query, heads + 2 * shared), 1,
                               {heads, shared, shared});
    return {parts[0], parts[1], parts[2]};
  }

  // The cache with the new tokens in their places, and zeros after them.
  Value Present(int index, Value fresh) const {
    const int64_t held = node_.has_input(index) ? node_.input(index).dim(2) : 0;
    const int64_t capacity = std::max(held, total_);
    const Scalar zero{fresh.dtype()};
    if (is_first()) return PadAxis(fresh, 2, 0, capacity - tokens_, zero);
    const Value cache = MoveAxis(
        PadAxis(node_.input(index), 2, 0, capacity - held, zero), 2, 1);
    const Value is_past = Less(Iota(node_.builder(), {1, capacity}, 1), past_);
    // A length that is too short must not count from the end.
    const Value places =
        Select(Less(places_, 0), Like(places_, static_cast<double>(capacity)),
               places_);
    return MoveAxis(
        ScatterRows(Select(AlignAt(is_past, 0, 4), cache, Like(cache, 0)),
                    places, MoveAxis(fresh, 2, 1), 1),
        1, 2);
  }

  AttentionSpec ReadSpec() {
    AttentionSpec spec = ReadScale(node_);
    spec.softcap = node_.Float("softcap", 0);
    spec.may_hide_all = true;
    const Value past = AlignAt(past_, 0, 4);
    spec.HideUnless(
        CausalMask(tokens_, total_, past) &
        Less(Iota(node_.builder(), {total_}, 0), AlignAt(lengths_, 0, 4)));
    if (const int64_t window = node_.Int("local_window_size", -1);
        window >= 0) {
      spec.HideUnless(
          Not(CausalMask(tokens_, total_, past - static_cast<double>(window))));
    }
    if (node_.has_input(kBias))
      spec.AddBias(Slice(node_.input(kBias), -1, 0, total_));
    if (node_.Int("smooth_softmax", 0) == 1)
      spec.sink = Filled(node_.builder(), DType::kF32, 0);
    if (node_.has_input(kSink)) spec.sink = AlignAt(node_.input(kSink), 1, 4);
    return spec;
  }

  Values Run() {
    for (const char* name : {"k_quant_type", "v_quant_type"})
      node_.Choice(name, {"NONE"});
    node_.Ignore({"kv_cache_bit_width", "rotary_interleaved"});
    auto [queries, keys, values] = Read();
    if (!node_.Check(total_ >= tokens_ && total_ <= kMaxElements,
                     "total_sequence_length is ", total_, ", but there are ",
                     tokens_, " new tokens"))
      return {};
    for (const int unused : {kCosines, kSines, kPositions})
      node_.IgnoreInput(unused);
    if (node_.Flag("do_rotary")) {
      const Value positions =
          node_.has_input(kPositions) ? node_.input(kPositions) : places_;
      for (Value* x : {&queries, &keys}) {
        *x = Rotate(node_, *x, node_.input(kCosines), node_.input(kSines),
                    positions, node_.Flag("rotary_interleaved"));
      }
    }
    keys = Present(kPastKey, keys);
    values = Present(kPastValue, values);
    const Value seen_keys = Slice(keys, 2, 0, total_);
    const Value seen_values = Slice(values, 2, 0, total_);
    const Attended attended =
        Attend(node_, queries, seen_keys, seen_values, ReadSpec());
    const Value y = MergeHeads(attended.output);
    if (node_.Int("qk_output", 0) != 2) return {y, keys, values};
    return {y, keys, values, attended.weights};
  }

  Node& node_;
  int64_t batch_;
  int64_t tokens_;
  int64_t total_;  // The longest row's length.
  // These are i64, and have a row for each of the batch, or one for all.
  Value lengths_;
  Value past_;
  Value places_;  // Of the new tokens.
};

Value RotaryEmbedding(Node& node) {
  const Value input = node.input(0);
  const Value cosines = node.input(2);
  const int64_t turned = node.Int("rotary_embedding_dim", 0);
  const int64_t stated = node.Int("num_heads", 0);
  RefuseFlag(node, "is_packed_batching");
  node.Check(node.Float("scale", 1) == 1, "a scale is not supported");
  const int64_t width = 2 * cosines.dim(-1);
  if (!node.Check(width > 0 && (turned == 0 || turned == width),
                  "rotary_embedding_dim is ", turned, ", but the table is ",
                  cosines.type()))
    return input;
  const Value x = input.rank() == 4
                      ? input
                      : SplitHeads(node, input,
                                   turned > 0 ? stated : input.dim(-1) / width);
  Value positions = node.input(1);
  // One number is the position of the first token.
  if (positions.rank() < 2) {
    positions = Cast(node.ScalarInput(1), DType::kI64) +
                Iota(node.builder(), {1, x.dim(2)}, 1);
  }
  const Value y = Rotate(node, x, cosines, node.input(3), positions,
                         node.Flag("interleaved"));
  return input.rank() == 4 ? y : MergeHeads(y);
}

// T5's bias, from a table of buckets of distances: one for each near distance,
// and then buckets that widen logarithmically. The table's shape is
// [buckets, heads], but its data lies head by head.
Value RelativePositionBias(Node& node) {
  Builder& builder = node.builder();
  const Value table = node.input(0);
  const Dims shape = {node.KnownInt(1), node.KnownInt(2)};
  const bool both_ways = node.Flag("is_bidirectional");
  const auto farthest = static_cast<double>(node.Int("max_distance"));
  node.CheckRank(table, "the table", 2, 2);
  const int64_t each_way = table.dim(0) / (both_ways ? 2 : 1);
  const auto buckets = static_cast<double>(each_way);
  const double exact = std::floor(buckets / 2);
  const Value ahead =
      Cast(Iota(builder, shape, 1) - Iota(builder, shape, 0), DType::kF32);
  const Value distance = both_ways ? Abs(ahead) : Max(-ahead, 0);
  const Value far =
      exact + Floor(Log(Max(distance, 1) / exact) / std::log(farthest / exact) *
                    (buckets - exact));
  Value bucket = Select(Less(distance, exact), distance, Min(far, buckets - 1));
  if (both_ways) bucket = Select(Less(0, ahead), bucket + buckets, bucket);
  return Take(Reshape(table, {1, table.dim(1), table.dim(0)}),
              Cast(bucket, DType::kI64), 2);
}

constexpr std::string_view kPackedNote =
    "Without `do_rotary` or a shared buffer for the past.";

constexpr auto kOps = std::to_array<OpEntry>({
    {"com.microsoft.Attention", Attention, kPackedNote},
    {"com.microsoft.GroupQueryAttention", GroupQueryAttention::Import,
     "Compiled for each `total_sequence_length`. Without a quantised cache."},
    {"com.microsoft.MultiHeadAttention", MultiHeadAttention,
     "Without a shared buffer for the past."},
    {"com.microsoft.QAttention", QAttention, kPackedNote},
    {"com.microsoft.RelativePositionBias", RelativePositionBias},
    {"com.microsoft.RotaryEmbedding", RotaryEmbedding},
});

}  // namespace

OpEntries OrtAttentionOps() { return kOps; }

}  // namespace tilewright::importer
