// Norms and losses. Statistics are taken in f32 at least.

#include <array>

#include "importer/batch_norm.h"
#include "importer/ops/families.h"
#include "importer/ops/formulas.h"

namespace tilewright::importer {
namespace {

Value InverseDeviation(Node& node, Value variance) {
  return 1 / Sqrt(variance + node.Float("epsilon"));
}

Value Standardize(Node& node, Value x, DimSpan axes) {
  const Moments moments = MomentsOf(x, axes);
  return moments.centred * InverseDeviation(node, moments.variance);
}

// An input with a value for each channel of `x`, ready to combine with it.
Value PerChannel(const Node& node, int index, Value x) {
  const Value values = node.input(index);
  node.Check(values.rank() > 0 && values.dim(0) == x.dim(1), "input ", index,
             " is ", values.type(), ", but there are ", x.dim(1), " channels");
  return Cast(AlignAt(values, 1, x.rank()), x.dtype());
}

Value ScaleChannels(const Node& node, Value x) {
  return x * PerChannel(node, 1, x) + PerChannel(node, 2, x);
}

Values BatchNormalization(Node& node) {
  const Value input = node.input(0);
  const Value x = input.rank() == 1 ? Unsqueeze(input, 1) : input;
  const Value wide = Widen(x);
  auto restore = [&](Value y) {
    return Reshape(Cast(y, x.dtype()), input.shape());
  };
  const Value mean = PerChannel(node, 3, wide);
  const Value variance = PerChannel(node, 4, wide);
  const double momentum = node.Float("momentum");
  const bool spatial = node.Int("spatial", 1) != 0;
  const std::optional<bool> mode = node.frame().training_mode();
  node.Ignore({"training_mode"});
  if (!UsesBatchStatistics(node.source(), mode)) {
    // One multiply and one add, which can fold into a convolution before.
    const Value scale =
        PerChannel(node, 1, wide) * InverseDeviation(node, variance);
    const Value shift = PerChannel(node, 2, wide) - mean * scale;
    const Value y = restore(wide * scale + shift);
    // A node that was taken out of training mode still has three outputs.
    return mode ? Values{y, node.input(3), node.input(4)} : Values{y};
  }
  const Moments batch =
      MomentsOf(wide, Join({{0}, Range(2, spatial ? x.rank() : 0)}));
  auto update = [&](int index, Value running, Value current) {
    const Value old = node.input(index);
    return Reshape(
        Cast(running * momentum + current * (1 - momentum), old.dtype()),
        old.shape());
  };
  return {restore(ScaleChannels(
              node, batch.centred * InverseDeviation(node, batch.variance))),
          update(3, mean, batch.mean), update(4, variance, batch.variance)};
}

Value InstanceNormalization(Node& node) {
  const Value x = node.input(0);
  return Cast(ScaleChannels(node, Standardize(node, x, Range(2, x.rank()))),
              x.dtype());
}

Value GroupNormalization(Node& node) {
  const Value x = node.input(0);
  node.Ignore({"stash_type"});
  const Value grouped = InGroups(node, x, node.Int("num_groups"));
  const Value y = Standardize(node, grouped, Range(2, grouped.rank()));
  // The first version has a scale and a bias for each group.
  return Cast(node.version() < 21 ? Reshape(ScaleChannels(node, y), x.shape())
                                  : ScaleChannels(node, Reshape(y, x.shape())),
              x.dtype());
}

Dims TrailingAxes(Node& node) {
  const Value x = node.input(0);
  return Range(AxisOf(x, node.Int("axis")), x.rank());
}

Value Operand(const Node& node, int index, Value x) {
  return BroadcastTo(Cast(node.input(index), x.dtype()), x.shape());
}

Values LayerNormalization(Node& node) {
  const Value x = node.input(0);
  const DType stash = node.Type("stash_type", DType::kF32);
  const Moments moments = MomentsOf(x, TrailingAxes(node));
  const Value inverse = InverseDeviation(node, moments.variance);
  Value y = moments.centred * inverse;
  y = y * Operand(node, 1, y);
  if (node.has_input(2)) y = y + Operand(node, 2, y);
  return {Cast(y, x.dtype()), Cast(moments.mean, stash), Cast(inverse, stash)};
}

Value RmsNormalization(Node& node) {
  const Value x = Widen(node.input(0));
  node.Ignore({"stash_type"});
  const Value y = x * InverseDeviation(node, Mean(x * x, TrailingAxes(node)));
  return Cast(y * Operand(node, 1, y), node.input(1).dtype());
}

Value MeanVarianceNormalization(Node& node) {
  constexpr double kEpsilon = 1e-9;  // As in ONNX's definition.
  const Value x = node.input(0);
  const Moments moments = MomentsOf(x, AxesOrAll(node, x, node.Ints("axes")));
  return Cast(moments.centred / (Sqrt(moments.variance) + kEpsilon), x.dtype());
}

Value LpNormalization(Node& node) {
  const Value x = Widen(node.input(0));
  const int64_t p = node.Int("p");
  node.Check(p == 1 || p == 2, "p is ", p, ", but must be 1 or 2");
  const Value sum =
      Reduce(Fn::kAdd, p == 1 ? Abs(x) : x * x, {node.Int("axis")});
  const Value norm = p == 1 ? sum : Sqrt(sum);
  return Cast(x / Select(Equal(norm, 0), Like(norm, 1), norm),
              node.input(0).dtype());
}

Value Lrn(Node& node) {
  const Value x = Widen(node.input(0));
  const int64_t size = node.Int("size");
  if (!node.CheckRank(x, "the input", 2) ||
      !node.Check(size > 0, "size is ", size)) {
    return x;
  }
  const Dims ones(x.rank(), 1);
  op::Window window{Fn::kAdd, ones, ones, ones};
  window.sizes[1] = size;
  const Value sums = node.builder().Add(
      window, {PadAxis(x * x, 1, (size - 1) / 2, size / 2, {x.dtype()})});
  const Value base = node.Float("bias") +
                     sums * (node.Float("alpha") / static_cast<double>(size));
  return Cast(x * Pow(base, -node.Float("beta")), node.input(0).dtype());
}

constexpr auto kOps = std::to_array<OpEntry>({
    {"BatchNormalization", BatchNormalization,
     "Without the saved statistics of versions 7 and 9."},
    {"GroupNormalization", GroupNormalization},
    {"InstanceNormalization", InstanceNormalization},
    {"LRN", Lrn},
    {"LayerNormalization", LayerNormalization},
    {"LpNormalization", LpNormalization},
    {"MeanVarianceNormalization", MeanVarianceNormalization},
    {"NegativeLogLikelihoodLoss", FunctionBody{.widens = true}},
    {"RMSNormalization", RmsNormalization},
    {"SoftmaxCrossEntropyLoss", FunctionBody{.widens = true}},
});

}  // namespace

OpEntries NormalizationOps() { return kOps; }

}  // namespace tilewright::importer
