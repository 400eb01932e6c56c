#include "runtime/tests/random_networks.h"

#include <algorithm>
#include <array>
#include <memory>

#include "support/arithmetic.h"
#include "transforms/autodiff/autodiff.h"

namespace tilewright {
namespace {

constexpr int64_t kMaxTerms = 400;  // Of one sum.
constexpr int64_t kMaxSize = 30000;

Value Bounded(Value x) { return Min(Max(x, -2), 2); }

class Network {
 public:
  explicit Network(RandomGraph& g)
      : g_(g),
        dtype_(g.AnyOf({DType::kF32, DType::kF32, DType::kF32, DType::kF16,
                        DType::kBF16, DType::kI32})) {}

  Graph Build() {
    constexpr std::array kLayers = {
        &Network::View,        &Network::View,   &Network::Elementwise,
        &Network::Elementwise, &Network::Dense,  &Network::Dense,
        &Network::Conv,        &Network::Conv,   &Network::Reduction,
        &Network::Pool,        &Network::Line,   &Network::Rows,
        &Network::Loop,        &Network::Branch, &Network::Gradient,
        &Network::LongSum};
    Builder& builder = g_.builder();
    builder.set_origin({"first", "Layer"});
    values_ = {Leaf(g_.Shape(g_.Between(1, 4), 12))};
    for (int64_t i = g_.Between(2, 24); i > 0; --i) {
      builder.set_origin({absl::StrCat("layer", i), "Layer"});
      is_quantised_ = IsFloat(dtype_) && g_.OneIn(4);
      const Value x = g_.OneIn(5) ? Earlier() : values_.back();
      const Value y =
          (this->*kLayers[g_.Between(0, std::ssize(kLayers) - 1)])(x);
      if (y.rank() > 0 && y.elements() <= kMaxSize) values_.push_back(y);
    }
    builder.AddOutput("last", values_.back());
    for (int64_t i = g_.Between(0, 3); i > 0; --i)
      builder.AddOutput(absl::StrCat("y", i), Earlier());
    return builder.Finish().value();
  }

 private:
  Value Leaf(const Dims& shape) { return g_.Leaf({dtype_, shape}, -2, 2); }
  Value Earlier() { return values_[g_.Between(0, std::ssize(values_) - 1)]; }
  int64_t AnyAxis(Value x) { return g_.Between(0, x.rank() - 1); }
  Value Shortened(Value x, int64_t axis, int64_t most) {
    return Slice(x, axis, 0, std::min(x.dim(axis), most));
  }

  // Whole numbers, each repeated over a group of random sizes.
  Value ForGroups(DType type, const Dims& shape, int low, int high) {
    Dims groups;
    for (const int64_t size : shape)
      groups.push_back(g_.OneIn(2) ? kWholeAxis : g_.Between(1, size));
    Value x = g_.Leaf({type, GroupedShape(shape, groups)}, low, high);
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      if (groups[axis] == kWholeAxis) continue;
      Dims runs = Unsqueeze(x, axis + 1).shape();
      runs[axis + 1] = groups[axis];
      Dims joined = x.shape();
      joined[axis] *= groups[axis];
      x = Slice(Reshape(BroadcastTo(Unsqueeze(x, axis + 1), runs), joined),
                axis, 0, shape[axis]);
    }
    return x;
  }

  // `x` by way of integer codes, as a quantised model has it.
  Value Dequantised(Value x) {
    const DType type = g_.AnyOf({DType::kI8, DType::kU8, DType::kU4});
    const Value zeros = Cast(ForGroups(type, x.shape(), 3, 5), dtype_);
    const Value centred = Cast(Cast(x + zeros, type), dtype_) - zeros;
    return g_.OneIn(3) ? centred
                       : centred * ForGroups(dtype_, x.shape(), -1, 1);
  }
  Value Factor(Value x) { return is_quantised_ ? Dequantised(x) : x; }

  Value View(Value x) { return g_.View(x); }

  Value Elementwise(Value x) {
    Value other = Earlier();
    if (other.shape() != x.shape())
      other = Leaf(g_.OneIn(2) ? x.shape() : Dims{x.dim(-1)});
    if (g_.OneIn(5))
      return Select(Less(x, other), -x, Cast(Cast(other, DType::kI8), dtype_));
    return Bounded(
        Apply(g_.AnyOf({Fn::kAdd, Fn::kSub, Fn::kMul, Fn::kMax}), {x, other}));
  }

  Value Dense(Value x) {
    x = Shortened(Bounded(x), -1, kMaxTerms);
    const int64_t rows = x.elements() / x.dim(-1);
    if (x.rank() > 1 && g_.OneIn(4) && rows * x.dim(-2) < kMaxSize)
      return Bounded(Matmul(x, MoveAxis(x, -1, -2)));
    const int64_t width =
        g_.Between(1, std::clamp<int64_t>(kMaxSize / rows, 1, 64));
    const Value input = Factor(x);
    const Value product = Matmul(input, Factor(Leaf({x.dim(-1), width})));
    return Bounded(g_.OneIn(2) ? product + Leaf({width}) : product);
  }

  // A product that small chips must cut along its sum. Most weights are zero,
  // so that the sum stays exact.
  Value LongSum(Value x) {
    x = Shortened(Bounded(x), 0, 4);
    const int64_t rows = x.dim(0);
    const int64_t own = x.elements() / rows;
    const int64_t terms = g_.Between(kMaxTerms, 20 * kMaxTerms);
    const int64_t copies = CeilDiv(terms, own);
    x = BroadcastTo(Reshape(x, {rows, 1, own}), {rows, copies, own});
    x = Factor(Shortened(Reshape(x, {rows, copies * own}), 1, terms));
    std::vector<int64_t> is_kept(terms);
    for (int64_t i = 0; i < kMaxTerms; ++i)
      is_kept[g_.Between(0, terms - 1)] = 1;
    const Value mask =
        g_.builder().Constant(Tensor::FromInts({dtype_, {terms, 1}}, is_kept));
    return Bounded(Matmul(x, Factor(Leaf({terms, g_.Between(1, 8)}) * mask)));
  }

  Value Conv(Value x) {
    while (x.rank() < 3) x = Unsqueeze(x, 0);
    if (x.rank() > 4)
      x = Reshape(x, {x.dim(0), x.dim(1), x.elements() / x.dim(0) / x.dim(1)});
    x = Shortened(Bounded(x), 1, kMaxTerms / 9);
    op::Conv conv{.groups = g_.OneIn(3) ? x.dim(1) : 1};
    Dims weights = {conv.groups * g_.Between(1, conv.groups > 1 ? 2 : 12),
                    x.dim(1) / conv.groups};
    for (int axis = 2; axis < x.rank(); ++axis) {
      const int64_t pad = g_.Between(0, 1);
      weights.push_back(
          g_.Between(1, std::min<int64_t>(3, x.dim(axis) + 2 * pad)));
      ConvAxis& one = conv.axes.emplace_back();
      one.input.pad_low = one.input.pad_high = pad;
      one.input.dilation = g_.OneIn(6) ? 2 : 1;
      one.output.stride = g_.Between(1, 2);
    }
    return Bounded(g_.builder().Add(conv, {Factor(x), Factor(Leaf(weights))}));
  }

  Value Reduction(Value x) {
    const int64_t axis = AnyAxis(x);
    x = Shortened(x, axis, kMaxTerms);
    const Value total =
        Reduce(g_.AnyOf({Fn::kAdd, Fn::kMax, Fn::kMin}), x, {axis});
    return Bounded(g_.OneIn(3) ? total : x - total);
  }

  Value Pool(Value x) {
    const Dims ones(x.rank(), 1);
    op::Window window{g_.AnyOf({Fn::kAdd, Fn::kMax}), ones, ones, ones};
    for (const int64_t axis : {AnyAxis(x), AnyAxis(x)}) {
      window.sizes[axis] = g_.Between(1, std::min<int64_t>(3, x.dim(axis)));
      window.strides[axis] = g_.Between(1, 2);
    }
    return Bounded(g_.builder().Add(window, {x}));
  }

  Value Line(Value x) {
    const int64_t axis = AnyAxis(x);
    if (g_.OneIn(2))
      return g_.builder().AddMulti(op::Sort{axis, g_.OneIn(2)}, {x})[0];
    return Bounded(g_.builder().Add(op::Scan{Fn::kAdd, axis},
                                    {Shortened(x, axis, kMaxTerms)}));
  }

  Value Rows(Value x) {
    const int64_t rows = x.dim(0);
    const int64_t count = g_.Between(1, 9);
    const Value indices = g_.Leaf({DType::kI64, {1, count}}, -rows, rows - 1);
    const Value table = Reshape(x, {1, rows, x.elements() / rows});
    const Value taken = g_.builder().Add(op::Gather(), {table, indices});
    if (g_.OneIn(2)) return taken;
    const op::Scatter scatter{
        g_.AnyOf<std::optional<Fn>>({std::nullopt, Fn::kAdd})};
    return Reshape(Bounded(g_.builder().Add(
                       scatter, {table, indices, Reverse(taken, {1})})),
                   x.shape());
  }

  // Takes a value like `x` and a matrix, and gives another value like `x`.
  GraphRef Body(Value x, Value matrix, bool of_loop) {
    Builder body;
    body.set_origin(g_.builder().origin());
    if (of_loop) {
      const Value trip = body.Input("", {DType::kI64, {}});
      body.AddOutput("", Less(trip, static_cast<double>(g_.Between(0, 4))));
    }
    const Value own = body.Input("", x.type());
    const Value weights = body.Input("", matrix.type());
    body.AddOutput("", g_.OneIn(3) ? Reverse(own, {0})
                                   : Bounded(Matmul(own, weights) - own));
    return std::make_shared<Graph>(body.Finish().value());
  }

  Value Control(Value x, bool is_loop) {
    x = Shortened(Bounded(x), -1, 32);
    const Value matrix = Leaf({x.dim(-1), x.dim(-1)});
    const Values operands = {g_.Leaf({DType::kBool, {}}, 0, is_loop ? 5 : 1), x,
                             matrix};
    const GraphRef body = Body(x, matrix, is_loop);
    if (is_loop)
      return g_.builder().Add(op::Loop{g_.Between(0, 3), body}, operands);
    return g_.builder().Add(op::If{body, Body(x, matrix, is_loop)}, operands);
  }
  Value Loop(Value x) { return Control(x, /*is_loop=*/true); }
  Value Branch(Value x) { return Control(x, /*is_loop=*/false); }

  // A weight after a step of training.
  Value Gradient(Value x) {
    if (!IsFloat(dtype_)) return x;
    x = Shortened(
        Shortened(Reshape(Bounded(x), {x.dim(0), x.elements() / x.dim(0)}), 0,
                  kMaxTerms),
        1, kMaxTerms);
    const Value weights = Leaf({x.dim(1), g_.Between(1, 40)});
    const Value y = Matmul(x, weights);
    const Value loss = Reduce(Fn::kAdd, y * Leaf(y.shape()), {0, 1});
    return Bounded(weights - Gradients(loss, {weights}).value()[0]);
  }

  RandomGraph& g_;
  DType dtype_;
  Values values_;
  bool is_quantised_ = false;
};

}  // namespace

Graph RandomNetwork(RandomGraph& g) { return Network(g).Build(); }

Options RandomOptions(RandomGraph& g, const Graph& network) {
  const int64_t tiles = g.OneIn(12) ? 1472 : g.Between(1, 48);
  const int64_t chip_bytes = int64_t{1} << g.Between(16, 23);
  Options options{
      .target = LoadTarget(g.AnyOf({"tiny", "mk1", "mk2", "c600"})).value(),
      .checked = true,
      .threads = static_cast<int>(g.Between(1, 2)),
      .cache = {.folder = ""}};
  options.target.set_tiles(tiles);
  options.target.set_tile_bytes((chip_bytes / tiles + (8 << 10)) / 8 * 8);
  options.target.set_resident_code_bytes(0);
  options.target.set_workers(g.Between(1, 8));
  if (g.OneIn(3)) {
    options.precision =
        g.AnyOf({Precision::kFp32, Precision::kFp16, Precision::kBf16,
                 Precision::kFp8, Precision::kBfp8, Precision::kBfp4});
  }
  // These hold small whole numbers exactly.
  if (g.OneIn(4)) {
    options.weights = {
        {"*", g.AnyOf({Packing::kFp8, Packing::kBfp8, Packing::kBfp4,
                       Packing::kMxfp8, Packing::kMxfp4})}};
  }
  // Only this preset multiplies every type.
  if (options.precision >= Precision::kBf16 ||
      network.type(network.outputs()[0].value).dtype == DType::kBF16) {
    *options.target.mutable_matrix_modes() = LoadTarget("tiny")->matrix_modes();
  }
  if (g.OneIn(4)) options.conv.partials = DType::kF16;
  if (g.OneIn(4)) options.conv.inter_tile_partials = DType::kF16;
  if (g.OneIn(4)) options.memory = MemoryMode::kOnChip;
  if (g.OneIn(4)) options.chips = g.Between(2, 3);
  if (g.OneIn(4)) {
    options.shards = g.Between(2, 3);
    options.chips = options.chips.value_or(1) * *options.shards;
  }
  if (g.OneIn(4))
    options.planning.temporary_bytes = int64_t{1} << g.Between(8, 16);
  options.planning.with_neighbours = !g.OneIn(4);
  options.target.set_io_tile_group(1);
  options.target.set_link_topology(
      g.AnyOf({"ring", "mesh", "torus", "switch"}));
  // Slow links make transfers worth hiding.
  if (g.OneIn(2)) options.target.set_remote_bytes_per_second(1e9);
  if (tiles > 3 && g.OneIn(3)) options.io_tiles = g.Between(1, tiles / 3);
  if (tiles <= 48 && g.OneIn(2)) g.DrawParts(options.target);
  // The full search makes up to 128 programs, of which only one is run.
  options.takes_first_fit = !g.OneIn(8);
  return options;
}

}  // namespace tilewright
