// Ops that read an image at positions that are computed at run time.

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <vector>

#include "importer/ops/families.h"
#include "importer/ops/formulas.h"
#include "importer/ops/windows.h"

namespace tilewright::importer {
namespace {

// The number of gathers is a power of this.
constexpr int kMaxSpatialRank = 4;

// One of the pixels, along one axis, that a sample is a weighted sum of.
struct Tap {
  Value position;  // A whole number, as a float.
  Value weight;
  // Where it is false the tap adds nothing, even from a pixel that is infinite.
  std::optional<Value> counts;
};
using Taps = std::vector<Tap>;

Taps LinearTaps(Value at) {
  const Value low = Floor(at);
  const Value fraction = at - low;
  return {{low, 1 - fraction}, {low + 1, fraction}};
}

Taps CubicTaps(Value at) {
  constexpr double kA = -0.75;
  const Value low = Floor(at);
  const Value fraction = at - low;
  return {{low - 1, FarCubic(fraction + 1, kA)},
          {low, NearCubic(fraction, kA)},
          {low + 1, NearCubic(1 - fraction, kA)},
          {low + 2, FarCubic(2 - fraction, kA)}};
}

Taps ZeroOutside(Taps taps, int64_t size) {
  for (Tap& tap : taps) {
    tap.counts = LessEqual(0, tap.position) &
                 Less(tap.position, static_cast<double>(size));
  }
  return taps;
}

// Mirrors about the centres of the end pixels, or else their outer edges.
Taps Reflect(Taps taps, int64_t size, bool about_centres) {
  const auto span = static_cast<double>(about_centres ? size - 1 : size);
  const double edge = about_centres ? 0 : 0.5;
  for (Tap& tap : taps) {
    const Value phase = Abs(tap.position + edge) % std::max(2 * span, 1.0);
    tap.position = Min(phase, 2 * span - phase) - edge;
  }
  return taps;
}

// Every choice of a tap for each axis, with its weight applied. `images` is
// [batch, channels, field...], and the taps broadcast to [batch, ...]. A term
// has the channels last. Positions outside the field are moved to its edge.
// With `which`, the taps have no batch axis and it chooses their image.
Values Terms(Value images, const std::vector<Taps>& axes,
             std::optional<Value> which = std::nullopt) {
  const Value pixels = MoveAxis(Widen(images), 1, -1);
  const int64_t batch = which ? 0 : 1;
  const Value table = Reshape(
      pixels, Join({SubShape(pixels, 0, batch),
                    {Product(SubShape(pixels, batch, pixels.rank() - 1)),
                     images.dim(1)}}));
  // Here a position is a row of the table.
  Taps corners = {{which.value_or(Filled(images.builder(), DType::kI64, 0)),
                   Like(table, 1)}};
  for (int i = 0; i < std::ssize(axes); ++i) {
    const auto size = static_cast<double>(images.dim(2 + i));
    Taps longer;
    for (const Tap& tap : axes[i]) {
      const Value index = Cast(Clamp(tap.position, 0, size - 1), DType::kI64);
      for (const Tap& corner : corners) {
        longer.push_back({corner.position * size + index,
                          corner.weight * Cast(tap.weight, table.dtype()),
                          corner.counts && tap.counts
                              ? *corner.counts & *tap.counts
                              : tap.counts});
      }
    }
    corners = longer;
  }
  Values terms;
  for (const auto& [row, weight, counts] : corners) {
    Value values = GatherRows(table, row, batch);
    Value factor = Unsqueeze(weight, -1);
    // Masking both keeps NaN out of each one's gradient too.
    for (Value* x : {&values, &factor}) {
      if (counts) *x = Select(Unsqueeze(*counts, -1), *x, Like(*x, 0));
    }
    terms.push_back(values * factor);
  }
  return terms;
}

Value GridSample(Node& node) {
  const Value x = node.input(0);
  const Value grid = Widen(node.input(1));
  const int rank = x.rank() - 2;
  const std::string mode = node.Choice(
      "mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  const std::string padding =
      node.Choice("padding_mode", {"zeros", "border", "reflection"});
  const bool align = node.Flag("align_corners");
  if (!node.CheckRank(x, "the input", 3, 2 + kMaxSpatialRank) ||
      !node.Check(grid.rank() == x.rank() && grid.dim(0) == x.dim(0) &&
                      grid.dim(-1) == rank,
                  "cannot sample ", x.type(), " on the grid ", grid.type())) {
    return x;
  }
  std::vector<Taps> axes;
  for (int i = 0; i < rank; ++i) {
    const int64_t size = x.dim(2 + i);
    const auto length = static_cast<double>(size);
    const Value unit = Squeeze(Slice(grid, -1, rank - 1 - i, 1), {-1}) + 1;
    const Value at =
        align ? unit * 0.5 * (length - 1) : (unit * length - 1) * 0.5;
    Taps taps = mode == "nearest" ? Taps{{Apply(Fn::kRound, {at}), Like(at, 1)}}
                : mode.ends_with("cubic") ? CubicTaps(at)
                                          : LinearTaps(at);
    if (padding == "zeros") taps = ZeroOutside(taps, size);
    if (padding == "reflection") taps = Reflect(taps, size, align);
    axes.push_back(taps);
  }
  const Value images = IsFloat(x.dtype()) ? x : Cast(x, DType::kF64);
  return Cast(MoveAxis(Combine(Fn::kAdd, Terms(images, axes)), -1, 1),
              x.dtype());
}

// Applies each image's matrix to the pixels' centres, which run from -1 to 1.
Value AffineGrid(Node& node) {
  const Value theta = Widen(node.input(0));
  const Dims size = node.KnownInts(1);
  const int64_t rank = std::ssize(size) - 2;
  const bool align = node.Flag("align_corners");
  if (!node.Check((rank == 2 || rank == 3) && CheckShape(size).ok() &&
                      theta.shape() == Dims{size[0], rank, rank + 1},
                  "the matrices ", theta.type(), " don't fit images of ",
                  ToString(size))) {
    return theta;
  }
  auto column = [&](int64_t i) {
    return Reshape(Slice(theta, 2, i, 1),
                   Join({{size[0]}, Dims(rank, 1), {rank}}));
  };
  Value grid = column(rank);
  for (int64_t axis = 0; axis < rank; ++axis) {
    const int64_t count = size[2 + axis];
    const auto length = static_cast<double>(count);
    const Value at = Cast(Iota(node.builder(), {count}, 0), theta.dtype());
    const Value centres =
        (2 * at - (length - 1)) / (align ? std::max(length - 1, 1.0) : length);
    grid =
        grid + AlignAt(centres, 1 + axis, rank + 2) * column(rank - 1 - axis);
  }
  return Cast(grid, node.input(0).dtype());
}

// The samples of all regions along one axis.
struct RoiSamples {
  Taps taps;    // [regions, bins, samples]
  Value count;  // [regions, 1, 1]: how many of its samples each region uses.
};

RoiSamples SampleRegions(Node& node, int axis) {
  Builder& builder = node.builder();
  const bool centred =
      node.Choice("coordinate_transformation_mode",
                  {"output_half_pixel", "half_pixel"}) == "half_pixel";
  const Value corners =
      Unsqueeze(Widen(node.input(1)), -1) * node.Float("spatial_scale") -
      (centred ? 0.5 : 0);
  const Value start = Slice(corners, 1, 1 - axis, 1);
  Value length = Slice(corners, 1, 3 - axis, 1) - start;
  if (!centred) length = Max(length, 1);
  const int64_t bins = node.Int(axis == 0 ? "output_height" : "output_width");
  const Value bin = length / static_cast<double>(bins);

  int64_t most = node.Int("sampling_ratio");
  Value count = BroadcastTo(Like(bin, static_cast<double>(most)), bin.shape());
  if (most <= 0) {
    count = Apply(Fn::kCeil, {bin});
    most = node.Known(Max(Reduce(Fn::kMax, count, {0}), 1)).Get(0).ToInt();
  }
  const Dims shape = {1, bins, most};
  const Value which_bin = Cast(Iota(builder, shape, 1), bin.dtype());
  const Value sample = Cast(Iota(builder, shape, 2), bin.dtype());
  // A region with fewer samples than the most repeats its last.
  const Value within = (Min(sample, count - 1) + 0.5) * bin / Max(count, 1);
  const Value at = start + which_bin * bin + within;
  const auto size = static_cast<double>(node.input(0).dim(2 + axis));
  Value used = LessEqual(-1, at) & LessEqual(at, size) & Less(0, count);
  if (node.String("mode") == "avg") used = used & Less(sample, count);
  Taps taps = LinearTaps(Clamp(at, 0, size - 1));
  for (Tap& tap : taps) tap.counts = used;
  return {taps, Max(count, 1)};
}

Value RoiAlign(Node& node) {
  const Value x = node.input(0);
  const Value which = Cast(node.input(2), DType::kI64);
  const Fn fn =
      node.Choice("mode", {"avg", "max"}) == "avg" ? Fn::kAdd : Fn::kMax;
  node.CheckRank(x, "the input", 4, 4);
  node.Check(
      which.rank() == 1 && node.input(1).shape() == Dims{which.elements(), 4},
      "the regions ", node.input(1).type(), " do not match the batch indices ",
      which.type());
  // Samples are [regions, rows, samples, columns, samples].
  RoiSamples rows = SampleRegions(node, 0);
  RoiSamples columns = SampleRegions(node, 1);
  auto place = [](Taps& taps, auto view) {
    for (Tap& tap : taps)
      tap = {view(tap.position), view(tap.weight), view(tap.counts.value())};
  };
  place(rows.taps, [](Value v) { return AlignAt(v, 0, 5); });
  place(columns.taps, [](Value v) { return Unsqueeze(Unsqueeze(v, 1), 1); });
  const Value samples =
      Combine(fn, Terms(x, {rows.taps, columns.taps}, AlignAt(which, 0, 5)));
  Value y = Squeeze(Reduce(fn, samples, {2, 4}), {2, 4});
  if (fn == Fn::kAdd) y = y / AlignAt(rows.count * columns.count, 0, 4);
  return Cast(MoveAxis(y, -1, 1), x.dtype());
}

// Samples each tap of the kernel at its offset, and multiplies by the weight.
Value DeformConv(Node& node) {
  Builder& builder = node.builder();
  const Value x = node.input(0);
  const Value weight = node.input(1);
  const int64_t groups = node.Int("group");
  const int64_t offset_groups = node.Int("offset_group");
  const Dims kernel = ReadKernel(node, weight);
  const WindowAxes window = ReadExplicitWindow(node, kernel);
  if (!node.CheckRank(x, "the input", 3, 2 + kMaxSpatialRank) ||
      !node.CheckRank(weight, "the weight", x.rank(), x.rank()) ||
      !node.Check(groups > 0 && offset_groups > 0 && x.dim(1) % groups == 0 &&
                      weight.dim(0) % groups == 0 &&
                      x.dim(1) % offset_groups == 0,
                  "the groups do not divide the channels")) {
    return x;
  }
  const int rank = x.rank() - 2;
  Dims field;
  for (int i = 0; i < rank; ++i) field.push_back(window[i].Count(x.dim(2 + i)));
  const int64_t images = Product({x.dim(0), offset_groups});
  const int64_t taps = Product(kernel);
  const int64_t points = Product(field);
  const Value offsets =
      Reshape(Widen(node.input(2)), {images, taps, rank, points});
  std::vector<Taps> axes;
  for (int i = 0; i < rank; ++i) {
    const Value tap = Reshape(Iota(builder, kernel, i), {taps, 1}) *
                      static_cast<double>(window[i].dilation);
    const Value start = Reshape(Iota(builder, field, i), {points}) *
                            static_cast<double>(window[i].stride) -
                        static_cast<double>(window[i].low);
    const Value regular = Cast(tap + start, offsets.dtype());
    const Value at = regular + Squeeze(Slice(offsets, 2, i, 1), {2});
    axes.push_back(ZeroOutside(LinearTaps(at), x.dim(2 + i)));
  }
  const Value grouped =
      Reshape(x, Join({{images, x.dim(1) / offset_groups}, SubShape(x, 2)}));
  Value samples = Cast(Combine(Fn::kAdd, Terms(grouped, axes)), x.dtype());
  if (node.has_input(4)) {
    samples = samples * Reshape(node.input(4), {images, taps, points, 1});
  }
  const int64_t depth = Product(SubShape(weight, 1));
  const Value columns =
      Reshape(MoveAxis(samples, -1, 1), {x.dim(0), groups, depth, points});
  const Value y =
      Matmul(Reshape(weight, {groups, weight.dim(0) / groups, depth}), columns);
  return AddBias(node, Reshape(y, Join({{x.dim(0), weight.dim(0)}, field})), 3);
}

constexpr auto kOps = std::to_array<OpEntry>({
    {"AffineGrid", AffineGrid},
    {"DeformConv", DeformConv},
    {"GridSample", GridSample, "Up to four spatial axes."},
    {"RoiAlign", RoiAlign,
     "With a `sampling_ratio` of 0, the model is compiled for the values of "
     "the regions."},
});

}  // namespace

OpEntries SamplingOps() { return kOps; }

}  // namespace tilewright::importer
