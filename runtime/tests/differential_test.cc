// Seeded random graphs give the host evaluator's values on the simulator.

#include <algorithm>
#include <cmath>

#include "ir/parser.h"
#include "runtime/tests/random_graphs.h"
#include "transforms/autodiff/autodiff.h"

namespace tilewright {
namespace {

constexpr DType kF32 = DType::kF32;

// By the number of tiles, and whether ops run in slices.
class DifferentialTest : public testing::TestWithParam<std::pair<int, bool>> {
 protected:
  // `make` builds a graph and gives its outputs.
  template <typename Make>
  void ForSeeds(uint32_t count, Make make, double tolerance = 0) {
    const auto [tiles, slices] = GetParam();
    for (uint32_t seed = 0; seed < count && !HasFailure(); ++seed) {
      RandomGraph g(seed * 2000 + tiles);
      if (slices) g.RunInSlices();
      EXPECT_TRUE(g.ExpectMatchesHost(make(g), TestTarget(tiles), tolerance));
    }
  }
};

INSTANTIATE_TEST_SUITE_P(
    Tiles, DifferentialTest,
    testing::Values(std::pair(1, false), std::pair(7, false),
                    std::pair(16, false), std::pair(1472, false),
                    std::pair(3, true), std::pair(8, true)));

ConvOperandAxis RandomOperandAxis(RandomGraph& g, int64_t size) {
  ConvOperandAxis axis{.flip = g.OneIn(3)};
  if (g.OneIn(4)) axis.truncate_low = g.Between(0, (size - 1) / 2);
  if (g.OneIn(4)) axis.truncate_high = g.Between(0, (size - 1) / 2);
  if (g.OneIn(4)) axis.dilation = g.Between(2, 3);
  if (g.OneIn(2)) axis.pad_low = g.Between(0, 2);
  if (g.OneIn(2)) axis.pad_high = g.Between(0, 2);
  return axis;
}

// max($0 + $1, 0) - $2, for a bias and a residual.
Expr RandomEpilogue(RandomGraph& g, const TensorType& result,
                    Values& operands) {
  if (g.OneIn(3)) return {};
  const DType type = result.dtype;
  Dims channels(result.rank(), 1);
  channels[1] = result.shape[1];
  operands.push_back(BroadcastTo(g.Leaf({type, channels}), result.shape));
  operands.push_back(g.Leaf(result));
  Expr e;
  const int sum = e.Add({Fn::kAdd, type, {e.Arg(0, type), e.Arg(1, type)}});
  const int relu = e.Add({Fn::kMax, type, {sum, e.Const({type, 0})}});
  e.Add({Fn::kSub, type, {relu, e.Arg(2, type)}});
  return e;
}

Values RandomConv(RandomGraph& g) {
  const DType dtype =
      g.AnyOf({kF32, kF32, kF32, DType::kF16, DType::kI32, DType::kF64});
  const int64_t rank = g.Between(1, 3);
  const bool depthwise = g.OneIn(5);
  op::Conv conv{.groups = depthwise ? g.Between(2, 40) : g.AnyOf({1, 1, 2, 3})};
  const int64_t ins = depthwise ? 1 : g.Between(1, 36);
  const int64_t outs = depthwise ? g.Between(1, 2) : g.Between(1, 36);
  Dims x = {g.Between(1, 3), conv.groups * ins};
  Dims w = {conv.groups * outs, ins};
  Dims y = {x[0], w[0]};
  while (std::ssize(conv.axes) < rank) {
    const int64_t size = g.Between(1, rank == 3 ? 5 : 14);
    const int64_t taps = g.Between(1, rank == 3 ? 2 : 4);
    ConvAxis axis{RandomOperandAxis(g, size),
                  RandomOperandAxis(g, taps),
                  {.stride = g.Between(1, 3)}};
    if (g.OneIn(4)) axis.output.truncate_low = g.Between(0, 2);
    if (g.OneIn(4)) axis.output.truncate_high = g.Between(0, 2);
    if (g.OneIn(8)) axis.output.pad_low = 1;
    if (g.OneIn(8)) axis.output.pad_high = 2;
    const int64_t outputs = axis.OutputSize(size, taps).value_or(0);
    if (outputs == 0) continue;
    conv.axes.push_back(axis);
    x.push_back(size);
    w.push_back(taps);
    y.push_back(outputs);
  }
  Values operands = {g.Leaf({dtype, x}), g.Leaf({dtype, w})};
  if (g.OneIn(2)) operands[0] = -operands[0];
  conv.epilogue = RandomEpilogue(g, {dtype, y}, operands);
  return {g.builder().Add(conv, operands)};
}

Values RandomMatmul(RandomGraph& g) {
  const int64_t groups = g.AnyOf({1, 1, 3});
  const int64_t m = g.AnyOf({1, 5, 70});
  const int64_t k = g.AnyOf({1, 33, 300, 2100});
  const int64_t n = g.Between(1, 70);
  Values operands = {g.Leaf({kF32, {groups, m, k}}),
                     Transpose(g.Leaf({kF32, {groups, n, k}}), {0, 2, 1})};
  const op::Matmul matmul{RandomEpilogue(g, {kF32, {groups, m, n}}, operands)};
  return {g.builder().Add(matmul, operands)};
}

TEST_P(DifferentialTest, Convs) { ForSeeds(120, RandomConv); }

TEST_P(DifferentialTest, Matmuls) { ForSeeds(30, RandomMatmul); }

TEST_P(DifferentialTest, EveryKindOfPlan) {
  ForSeeds(150, [](RandomGraph& g) {
    g.PinRandomPlans();
    return g.OneIn(5) ? RandomMatmul(g) : RandomConv(g);
  });
}

// Siblings share a fetch, and gradients meet their weights where those lie.
TEST_P(DifferentialTest, ProductsBesideEachOther) {
  ForSeeds(25, [](RandomGraph& g) -> Values {
    const int64_t width = g.AnyOf({8, 48, 100});
    const Value x = -g.Leaf({kF32, {g.AnyOf({1, 4, 30}), width}}, -1, 1);
    Values weights(4);
    for (Value& w : weights) w = g.Leaf({kF32, {width, width}}, -1, 1);
    const Value a = Matmul(x, weights[0]);
    const Value b = Matmul(x, weights[1]);
    const Value y =
        Matmul(Min(Max(a + b + Matmul(x, weights[2]), 0), 2), weights[3]);
    Values results =
        Gradients(Reduce(Fn::kAdd, y * g.Leaf(y.type(), -1, 1), {0, 1}),
                  weights)
            .value();
    for (size_t i = 0; i < weights.size(); ++i)
      results[i] = weights[i] - results[i];
    results.push_back(y);
    return results;
  });
}

// Each size of tile either runs right or is refused, and the small ones need
// serial splits.
TEST(SmallTilesTest, ProductsRunRightOrAreRefused) {
  int ran = 0;
  int refused = 0;
  for (uint32_t seed = 0; seed < 60; ++seed) {
    for (int64_t bytes = 1 << 17; bytes > 1000 && !HasFailure();
         bytes = bytes * 2 / 3) {
      RandomGraph g(seed);
      const Values outputs = seed % 3 == 0 ? RandomMatmul(g) : RandomConv(g);
      const bool fits = g.ExpectMatchesHost(
          outputs, TestTarget(seed % 2 == 0 ? 7 : 16, bytes));
      ++(fits ? ran : refused);
      if (!fits) break;
    }
  }
  EXPECT_GT(ran, 300);
  EXPECT_GT(refused, 30);
}

Value RandomChain(RandomGraph& g, DType dtype) {
  Value x = g.Leaf({dtype, g.Shape(g.Between(1, 4), 14)});
  for (int64_t i = g.Between(0, 7); i > 0; --i) {
    x = g.OneIn(5) ? Max(x, g.Leaf({dtype, {x.dim(-1)}})) : g.View(x);
  }
  return x;
}

// Convs and pools in a row, with their gradients: halos of halos, and sums.
TEST_P(DifferentialTest, ChainsOfConvs) {
  ForSeeds(30, [](RandomGraph& g) {
    Values sources = {
        g.Leaf({kF32, {g.Between(1, 2), 2, g.Between(9, 40), g.Between(9, 20)}},
               -1, 1)};
    Value x = sources[0];
    for (int64_t layer = g.Between(2, 4);
         layer > 0 && std::min(x.dim(2), x.dim(3)) > 2; --layer) {
      const int64_t stride = g.OneIn(3) ? 2 : 1;
      const ConvAxis axis{.input = {.pad_low = 1, .pad_high = 1},
                          .output = {.stride = stride}};
      sources.push_back(g.Leaf({kF32, {2, 2, 3, 3}}, -1, 1));
      const Value y = Min(
          Max(g.builder().Add(op::Conv{1, {axis, axis}}, {x, sources.back()}) +
                  1,
              0),
          3);
      x = stride == 1 && g.OneIn(2) ? x + y : y;
      if (g.OneIn(4))
        x = g.builder().Add(
            op::Window{Fn::kAdd, {1, 1, 2, 2}, {1, 1, 2, 1}, {1, 1, 1, 1}},
            {x});
    }
    Values results = {x};
    if (g.OneIn(2))
      results =
          Gradients(Reduce(Fn::kAdd, x * g.Leaf(x.type(), -1, 1), {0, 1, 2, 3}),
                    sources)
              .value();
    return results;
  });
}

TEST_P(DifferentialTest, ViewChains) {
  ForSeeds(250, [](RandomGraph& g) -> Values {
    const Value x =
        RandomChain(g, g.AnyOf({kF32, DType::kI8, DType::kF16, DType::kI64}));
    return {x, -x};
  });
}

// Four windows that turn around a fifth, which no cut along one axis gives.
TEST_P(DifferentialTest, WindowsOfSeveralAxesInAnyOrder) {
  ForSeeds(5, [](RandomGraph& g) {
    const int64_t a = g.Between(1, 20);
    const int64_t b = a + g.Between(1, 20);
    std::vector<Box> windows = {{{0, 0}, {a, b}},
                                {{0, b}, {b, a}},
                                {{b, a}, {a, b}},
                                {{a, 0}, {b, a}},
                                {{a, a}, {b - a, b - a}}};
    std::rotate(windows.begin(), windows.begin() + g.Between(0, 4),
                windows.end());
    Values parts = SplitWindows(g.Leaf({kF32, {a + b, a + b}}), windows);
    std::vector<Dims> origins;
    for (size_t i = 0; i < parts.size(); ++i) {
      parts[i] = parts[i] + static_cast<double>(i);
      origins.push_back(windows[i].origin);
    }
    return Values{ConcatWindows(parts, {a + b, a + b}, origins), parts[0]};
  });
}

TEST_P(DifferentialTest, AChainLongerThanAnExchangeFollows) {
  ForSeeds(3, [](RandomGraph& g) -> Values {
    Value x = g.Leaf({kF32, {6, 10, 15}});
    for (int i = 0; i < 40; ++i) x = Reverse(Transpose(x, {1, 2, 0}), {0});
    return {x};
  });
}

TEST_P(DifferentialTest, VerticesFetchFromRemoteMemory) {
  ForSeeds(20, [](RandomGraph& g) -> Values {
    const Value x = g.builder().Add(op::Remote(), {RandomChain(g, kF32)});
    return {-x, Reduce(Fn::kAdd, x, {0})};
  });
}

TEST_P(DifferentialTest, Reductions) {
  ForSeeds(100, [](RandomGraph& g) -> Values {
    const DType dtype = g.AnyOf({kF32, DType::kF16, DType::kI32, DType::kU8});
    const Value x = g.OneIn(8) ? -g.Leaf({dtype, {g.Between(1, 3), 60000}})
                               : RandomChain(g, dtype);
    Dims axes = Range(0, x.rank());
    axes.erase(std::remove_if(axes.begin(), axes.end(),
                              [&](int64_t) { return g.OneIn(2); }),
               axes.end());
    const Value total =
        Reduce(g.AnyOf({Fn::kAdd, Fn::kMax, Fn::kMin}), x, axes);
    return {total, x - total};
  });
}

TEST_P(DifferentialTest, FusedReductions) {
  ForSeeds(30, [](RandomGraph& g) {
    const Dims shape = g.Shape(3, 24);
    Dims thin = shape;
    thin[g.Between(0, 2)] = 1;
    Values operands = {g.Leaf({kF32, shape}),
                       BroadcastTo(g.Leaf({kF32, thin}), shape)};
    if (g.OneIn(2)) std::swap(operands[0], operands[1]);
    op::Reduce reduce{g.AnyOf({Fn::kAdd, Fn::kMax}),
                      g.AnyOf<Dims>({{0}, {2}, {0, 1}})};
    Expr& first = reduce.prologue;
    first.Add({Fn::kSub, kF32, {first.Arg(0, kF32), first.Arg(1, kF32)}});
    reduce.epilogue.Add(
        {Fn::kCast, DType::kI32, {reduce.epilogue.Arg(0, kF32)}});
    return Values{g.builder().Add(reduce, operands)};
  });
}

TEST_P(DifferentialTest, Windows) {
  ForSeeds(60, [](RandomGraph& g) -> Values {
    const Value x = RandomChain(g, g.AnyOf({kF32, DType::kI8}));
    op::Window window{g.AnyOf({Fn::kAdd, Fn::kMax})};
    for (const int64_t size : x.shape()) {
      window.dilations.push_back(g.Between(1, 2));
      window.sizes.push_back(g.Between(
          1, std::min<int64_t>(3, (size - 1) / window.dilations.back() + 1)));
      window.strides.push_back(g.Between(1, 3));
    }
    return {g.builder().Add(window, {x})};
  });
}

TEST_P(DifferentialTest, ScansAndSorts) {
  ForSeeds(40, [](RandomGraph& g) {
    const DType dtype = g.AnyOf({kF32, DType::kF16, DType::kI32});
    const bool is_long = g.OneIn(3);
    Value x = is_long ? g.Leaf({dtype, {g.Between(1000, 9000), 2}})
                      : RandomChain(g, dtype);
    const int64_t axis = is_long ? 0 : g.Between(0, x.rank() - 1);
    const Value scan =
        g.builder().Add(op::Scan{g.AnyOf({Fn::kAdd, Fn::kMax}), axis}, {x});
    x = x / g.Leaf(x.type());  // For infinities and NaNs.
    Values outputs = g.builder().AddMulti(op::Sort{axis, g.OneIn(2)}, {x});
    if (g.OneIn(2)) {
      const int64_t used = g.Between(1, std::min<int64_t>(x.dim(axis), 300));
      for (Value& output : outputs) output = Slice(output, axis, 0, used);
    }
    outputs.push_back(scan);
    return outputs;
  });
}

TEST_P(DifferentialTest, GathersAndScatters) {
  ForSeeds(60, [](RandomGraph& g) -> Values {
    const DType dtype = g.AnyOf({kF32, DType::kI8, DType::kF16});
    const int64_t batch = g.AnyOf({1, 1, 5});
    const int64_t rows = g.AnyOf({1, 9, 3000});
    const int64_t width = g.AnyOf({1, 7, 40});
    const int64_t count = g.AnyOf({1, 6, 500});
    Value table = g.Leaf({dtype, {batch, rows, width}});
    if (g.OneIn(2))
      table = -Transpose(Reshape(table, {width, rows, batch}), {2, 1, 0});
    const Value indices =
        g.Leaf({DType::kI64, {batch, count}}, -rows, rows - 1);
    const op::Scatter scatter{
        g.AnyOf<std::optional<Fn>>({std::nullopt, Fn::kAdd, Fn::kMin})};
    return {g.builder().Add(op::Gather(), {table, indices}),
            g.builder().Add(scatter, {table, indices,
                                      g.Leaf({dtype, {batch, count, width}})})};
  });
}

TEST_P(DifferentialTest, LoopsAndBranches) {
  // Swaps two carried values, reverses one in place, and branches inside.
  const auto body = std::make_shared<Graph>(ParseGraph(R"(
    %i = input() type=i64[]
    %a = input() type=f32[1,9,40]
    %b = input() type=f32[1,9,40]
    %c = input() type=f32[1,9,40]
    %w = input() type=f32[1,40,40]
    %stop = input() type=i64[]
    %odd = map(%i) expr={eq(and($0:i64, 1:i64), 1:i64)}
    %next = if(%odd, %a, %w) then_body={
      %x = input() type=f32[1,9,40]
      %m = input() type=f32[1,40,40]
      %y = matmul(%x, %m) epilogue={rem($0:f32, 5:f32)}
      return "" %y
    } else_body={
      %x = input() type=f32[1,9,40]
      %m = input() type=f32[1,40,40]
      return "" %x
    }
    %back = reverse(%c) axes=[2]
    %go = map(%i, %stop) expr={lt($0:i64, $1:i64)}
    return "" %go, "" %b, "" %next, "" %back)")
                                                .value());
  ForSeeds(16, [&](RandomGraph& g) {
    const TensorType state{kF32, {1, 9, 40}};
    const op::Loop loop{
        g.AnyOf<std::optional<int64_t>>({std::nullopt, 0, 3, 50}), body};
    return g.builder().AddMulti(
        loop, {g.Leaf({DType::kBool, {}}, 0, 5), g.Leaf(state), g.Leaf(state),
               g.Leaf(state), g.Leaf({kF32, {1, 40, 40}}),
               g.Leaf({DType::kI64, {}}, 0, 6)});
  });
}

// Values at the edges of every type, each paired with every other.
std::pair<Value, Value> EdgePairs(RandomGraph& g, DType type) {
  std::vector<Scalar> edges = {Scalar::Lowest(type), Scalar::Highest(type)};
  for (const double value :
       {0.0, 1.0, -1.0, 2.0, -2.5, 0.5, 3.0, 7.0, -7.0, 31.0, 64.0, 1e-3,
        double{INFINITY}, double{-INFINITY}, double{NAN}}) {
    edges.push_back(Scalar::FromDouble(type, value));
  }
  Tensor tensor(TensorType{type, {std::ssize(edges)}});
  for (int64_t i = 0; i < tensor.elements(); ++i) tensor.Set(i, edges[i]);
  const Value x = g.Input(tensor);
  return {Unsqueeze(x, 1), x};
}

TEST(FunctionsTest, EveryFunctionOfEveryTypeAtItsEdges) {
  for (const DTypeInfo& info : kDTypes) {
    RandomGraph g(0);
    const auto [a, b] = EdgePairs(g, info.type);
    Values exact = {Select(Less(a, b), a, b), Iota(g.builder(), {300}, 0)};
    for (const DTypeInfo& to : kDTypes) {
      exact.push_back(Cast(b, to.type));
      if (to.bits == info.bits) exact.push_back(Bitcast(b, to.type));
    }
    for (const FnInfo& fn : kFunctions) {
      const Values operands = fn.operands == 1 ? Values{b} : Values{a, b};
      const bool applies =
          fn.fn > Fn::kSelect &&
          ResultOf(fn.fn, std::vector(fn.operands, info.type), {}).ok();
      // Results of a library function may differ by a rounding.
      const bool is_inexact =
          IsFloat(info.type) && (fn.fn == Fn::kPow || fn.fn > Fn::kSqrt);
      if (applies && !is_inexact) exact.push_back(Apply(fn.fn, operands));
    }
    EXPECT_TRUE(g.ExpectMatchesHost(exact, TestTarget(7)));
  }
}

TEST(FunctionsTest, LibraryFunctionsAreWithinAFewRoundings) {
  for (const FnInfo& fn : kFunctions) {
    if (fn.fn != Fn::kPow &&
        (fn.fn <= Fn::kSqrt || fn.domain != FnDomain::kFloats))
      continue;
    for (const DType type : {kF32, DType::kF64}) {
      RandomGraph g(0);
      const Value edges = EdgePairs(g, type).second;
      Values outputs;
      // One output for each value, so that the largest hides no other's error.
      for (int64_t i = 0; i < edges.elements(); ++i) {
        const Value x = Slice(edges, 0, i, 1);
        outputs.push_back(fn.operands == 1 ? Apply(fn.fn, {x}) : Pow(x, 3));
      }
      EXPECT_TRUE(g.ExpectMatchesHost(outputs, TestTarget(1), 8 * 0x1p-23));
    }
  }
}

}  // namespace
}  // namespace tilewright
