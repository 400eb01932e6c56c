// onnxruntime's norms, most of which take in the sum before them.

#include <array>

#include "importer/ops/families.h"
#include "importer/ops/formulas.h"
#include "importer/ops/quantized.h"

namespace tilewright::importer {
namespace {

// That of the ops that come from BERT.
constexpr double kTinyEpsilon = 1e-12;

Value WideInput(const Node& node, int index, Value like) {
  return BroadcastTo(Cast(node.input(index), like.dtype()), like.shape());
}

// A root-mean-square norm takes no mean off.
Moments MomentsAboutZero(Value x, DimSpan axes) {
  const Value variance = Mean(x * x, axes);
  return {BroadcastTo(Like(x, 0), variance.shape()), x, variance};
}

Values SimplifiedLayerNormalization(Node& node) {
  const Value x = Widen(node.input(0));
  node.Ignore({"stash_type"});
  const Dims axes = Range(AxisOf(x, node.Int("axis", -1)), x.rank());
  const Value inverse = 1 / Sqrt(MomentsAboutZero(x, axes).variance +
                                 node.Float("epsilon", 1e-5));
  const Value y = x * inverse * WideInput(node, 1, x);
  return {Cast(y, node.input(1).dtype()), inverse};
}

// Gives the norm, the mean, the inverse deviation, and the sum that it is of.
template <bool kCentres>
Values SkipLayerNormalization(Node& node) {
  constexpr int kBias = kCentres ? 4 : 3;
  const DType type = node.input(0).dtype();
  Value sum = Widen(node.input(0));
  sum = sum + WideInput(node, 1, sum);
  if (node.has_input(kBias)) sum = sum + WideInput(node, kBias, sum);
  const Dims axes = {AxisOf(sum, -1)};
  const Moments moments =
      kCentres ? MomentsOf(sum, axes) : MomentsAboutZero(sum, axes);
  const Value inverse =
      1 / Sqrt(moments.variance + node.Float("epsilon", kTinyEpsilon));
  Value y = moments.centred * inverse;
  y = y * WideInput(node, 2, y);
  if (kCentres && node.has_input(3)) y = y + WideInput(node, 3, y);
  return {Cast(y, type), moments.mean, inverse, Cast(sum, type)};
}

// BERT's first layer. With `kQuantized`, its five tables are bytes, and have
// their scales six inputs later and their zero points eleven.
template <bool kQuantized>
Values EmbedLayerNormalization(Node& node) {
  enum : uint8_t { kIds, kSegments, kWords, kPlaces, kKinds, kScale, kBias };
  constexpr int kMask = 7;
  constexpr int kPositions = 8;
  Builder& builder = node.builder();
  const Value ids = node.input(kIds);
  node.CheckRank(ids, "the tensor of ids", 2, 2);
  auto real = [&](Value x, int table) {
    if (!kQuantized) return Widen(x);
    const Value centred = Cast(Centred(node, x, table + 11, -1), DType::kF32);
    return centred * Widen(node.ScalarInput(table + 6));
  };
  auto rows = [&](int table, Value indices) {
    return real(Take(node.input(table), indices, 0), table);
  };
  Value sum = rows(kWords, ids);
  sum =
      sum + (!kQuantized && node.has_input(kPositions)
                 ? rows(kPlaces, node.input(kPositions))
                 : real(Slice(node.input(kPlaces), 0, 0, ids.dim(1)), kPlaces));
  if (node.has_input(kSegments))
    sum = sum + rows(kKinds, node.input(kSegments));
  const Moments moments = MomentsOf(sum, {AxisOf(sum, -1)});
  Value y = moments.centred *
            (1 / Sqrt(moments.variance + node.Float("epsilon", kTinyEpsilon)));
  y = y * real(node.input(kScale), kScale);
  y = y + real(node.input(kBias), kBias);
  node.Ignore({"mask_index_type"});
  // How many tokens each row has, which the attention takes as its mask.
  const Value lengths =
      node.has_input(kMask)
          ? Squeeze(Reduce(Fn::kAdd,
                           Cast(Equal(node.input(kMask), 1), DType::kI32), {1}),
                    {1})
          : Filled(builder, DType::kI32, 0, {ids.dim(0)});
  const DType type = kQuantized ? DType::kF32 : node.input(kWords).dtype();
  return {Cast(y, type), lengths, Cast(sum, type)};
}

// SkipGroupNorm first adds input 3, which may have one value for each image and
// channel, and a bias. It gives that sum too.
Values GroupNorm(Node& node) {
  const DType type = node.input(0).dtype();
  const bool channels_last = node.Int("channels_last", 1) != 0;
  auto image = [&](int index) {
    const Value x = Widen(node.input(index));
    return channels_last && x.rank() > 2 ? MoveAxis(x, -1, 1) : x;
  };
  auto restore = [&](Value y) {
    return Cast(channels_last ? MoveAxis(y, 1, -1) : y, type);
  };
  Value x = image(0);
  auto per_channel = [&](int index) {
    return BroadcastTo(AlignAt(Cast(node.input(index), x.dtype()), 1, x.rank()),
                       x.shape());
  };
  if (node.has_input(3)) x = x + AlignAt(image(3), 0, x.rank());
  if (node.has_input(4)) x = x + per_channel(4);
  const Value grouped = InGroups(node, x, node.Int("groups"));
  const Moments moments = MomentsOf(grouped, Range(2, grouped.rank()));
  const Value standard =
      moments.centred *
      (1 / Sqrt(moments.variance + node.Float("epsilon", 1e-5)));
  Value y = Reshape(standard, x.shape()) * per_channel(1);
  y = y + per_channel(2);
  if (node.Int("activation") != 0) y = y * Sigmoid(y);
  return {restore(y), restore(x)};
}

constexpr auto kOps = std::to_array<OpEntry>({
    {"SimplifiedLayerNormalization", SimplifiedLayerNormalization},
    {"com.microsoft.EmbedLayerNormalization", EmbedLayerNormalization<false>},
    {"com.microsoft.GroupNorm", GroupNorm},
    {"com.microsoft.QEmbedLayerNormalization", EmbedLayerNormalization<true>},
    {"com.microsoft.SkipGroupNorm", GroupNorm},
    {"com.microsoft.SkipLayerNormalization", SkipLayerNormalization<true>},
    {"com.microsoft.SkipSimplifiedLayerNormalization",
     SkipLayerNormalization<false>},
});

}  // namespace

OpEntries OrtNormOps() { return kOps; }

}  // namespace tilewright::importer
