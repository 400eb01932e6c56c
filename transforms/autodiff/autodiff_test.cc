#include <algorithm>
#include <array>
#include <random>

#include "backend/host/evaluator.h"
#include "transforms/autodiff/testing.h"

namespace tilewright {
namespace {

using ::testing::ElementsAre;
using ::testing::ElementsAreArray;

constexpr std::array kCombiners = {Fn::kAdd, Fn::kMul, Fn::kMax, Fn::kMin};

Graph Unary(const OpAttrs& attrs, const Dims& shape,
            std::string_view type = "") {
  return GraphOf(
      {shape}, [&](auto& in) { return in[0].builder().AddMulti(attrs, in)[0]; },
      type);
}

int64_t CountOf(const Graph& graph, std::string_view name) {
  return std::ranges::count(graph.ops(), name,
                            [](const Op& op) { return NameOf(op.attrs); });
}

TEST(Autodiff, EveryFunctionOfFloats) {
  for (const FnInfo& info : kFunctions) {
    const std::vector<DType> types(info.operands, DType::kF64);
    if (info.fn == Fn::kBitcast ||
        !ResultOf(info.fn, types, DType::kF64).ok()) {
      continue;
    }
    SCOPED_TRACE(info.name);
    ExpectFiniteDifferences(
        GraphOf(std::vector<Dims>(info.operands, {8}), [&](Values in) {
          if (info.fn == Fn::kAcosh) in[0] = in[0] + 1;
          if (info.fn == Fn::kAbs || info.fn == Fn::kRem) in[0] = in[0] * 4 - 2;
          return Cast(Apply(info.fn, in), DType::kF64);
        }));
  }
}

TEST(Autodiff, FusedMapsAndEpilogues) {
  ExpectFiniteDifferences(Parse(R"(
    %a = input() type=f64[2,2,3]  %b = input() type=f64[2,3,4]
    %c = input() type=f64[2,2,4]  %w = input() type=f64[2,2,2]
    %p = matmul(%a, %b, %c) epilogue={mul(tanh($0:f64), $1:f64)}
    %q = conv(%p, %w, %a) axes=[()] epilogue={sin(add($0:f64, $1:f64))}
    %y = map(%q, %a, %a) expr={t = mul($0:f64, $1:f64);
        select(lt($2:f64, 0.5:f64), exp(t), div(t, add($2:f64, 2:f64)))}
    return "y" %y)"));
}

TEST(Autodiff, CornersFollowPyTorch) {
  auto at = [](std::string_view type, const Formula& formula) {
    return GradientAt(GraphOf({{3}, {3}}, formula, type),
                      {{-1, 0, 1}, {0, 0, 0}});
  };
  const Formula relu = [](auto& in) { return Max(in[0], 0); };
  EXPECT_THAT(at("Relu", relu), ElementsAre(0, 0, 1));
  EXPECT_THAT(at("Max", relu), ElementsAre(0, 0.5, 1));
  EXPECT_THAT(at("", [](auto& in) { return Min(0, in[0]); }),
              ElementsAre(1, 0, 0));
  EXPECT_THAT(at("", [](auto& in) { return Max(in[0], in[1]); }),
              ElementsAre(0, 0.5, 1));
  EXPECT_THAT(at("Clip", [](auto& in) { return Min(Max(in[0], 0), 1); }),
              ElementsAre(0, 1, 1));
  EXPECT_THAT(at("", [](auto& in) { return Abs(in[0]); }),
              ElementsAre(-1, 0, 1));
  EXPECT_THAT(at("", [](auto& in) { return Pow(in[0], 2); }),
              ElementsAre(-2, 0, 2));
  EXPECT_THAT(at("", [](auto& in) { return Pow(in[0], in[1]); }),
              ElementsAre(0, 0, 0));
  EXPECT_THAT(at("", [](auto& in) { return Pow(in[1], in[0] + 1); }),
              ElementsAre(0, 0, 0));
  EXPECT_THAT(at("ReduceL2", [](auto& in) { return Sqrt(in[0] * in[0]); }),
              ElementsAre(-1, 0, 1));
  EXPECT_THAT(at("Elu",
                 [](auto& in) {
                   return Select(Less(in[0], 0),
                                 Apply(Fn::kExpm1, {in[0] * 1e4}), in[0]);
                 }),
              ElementsAre(0, 1, 1));
}

TEST(Autodiff, NarrowTypes) {
  const Graph graph = GraphOf({{1, 2}, {2, 1}}, [](auto& in) {
    return Matmul(Cast(in[0], DType::kF8E5M2), Cast(in[1], DType::kF8E5M2));
  });
  EXPECT_THAT(GradientAt(graph, {{1, 2}, {3, 4}}), ElementsAre(3, 4));
}

TEST(Autodiff, Views) {
  ExpectFiniteDifferences(Parse(R"(
    %x = input() type=f64[2,3,4]
    %s = slice(%x) starts=[1,0,1] sizes=[1,2,2] steps=[1,2,2]
    %b = broadcast(%s) shape=[3,2,2]
    %r = reverse(%b) axes=[0,2]
    return "r" %r)"));
  ExpectFiniteDifferences(
      Unary(op::Pad{{1, 0}, {0, 2}, {2, 1}, Scalar::FromInt(DType::kF64, 3)},
            {2, 3}));
  ExpectFiniteDifferences(GraphOf({{2, 3, 4}, {0, 2}}, [](auto& in) {
    const Values parts =
        Split(Reshape(Transpose(in[0], {1, 2, 0}), {12, 2}), 0, {3, 4, 5});
    return Concat({parts[2], in[1], parts[0], parts[0]}, 0);
  }));
}

TEST(Autodiff, ReducesScansAndSorts) {
  for (const Fn fn : kCombiners) {
    SCOPED_TRACE(Info(fn).name);
    ExpectFiniteDifferences(Unary(op::Reduce{fn, {0, 2}}, {2, 3, 2}));
    ExpectFiniteDifferences(Unary(op::Scan{fn, 1}, {2, 5, 3}));
  }
  ExpectFiniteDifferences(Unary(op::Sort{0, true}, {4, 2, 3}));
}

TEST(Autodiff, ProductsWithZeros) {
  const std::vector<double> x = {2, 0, 3, 0, 5, 0};
  EXPECT_THAT(GradientAt(Unary(op::Reduce{Fn::kMul, {1}}, {2, 3}), {x}),
              ElementsAre(0, 6, 0, 0, 0, 0));
  EXPECT_THAT(GradientAt(Unary(op::Scan{Fn::kMul, 0}, {6}), {x}),
              ElementsAre(1, 8, 0, 0, 0, 0));
  EXPECT_THAT(GradientAt(Unary(op::Window{Fn::kMul, {2}, {1}, {1}}, {6}), {x}),
              ElementsAre(0, 5, 0, 8, 0, 5));
}

TEST(Autodiff, SeededWindows) {
  for (uint32_t seed = 0; seed < 80; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    auto upto = [&](int64_t most) {
      return 1 + static_cast<int64_t>(random() % most);
    };
    op::Window window{kCombiners[seed % 4]};
    Dims shape;
    for (const int64_t longest : {3, 18}) {
      window.sizes.push_back(upto(longest));
      window.strides.push_back(upto(3));
      window.dilations.push_back(upto(2));
      shape.push_back((window.sizes.back() - 1) * window.dilations.back() +
                      upto(5));
    }
    ExpectFiniteDifferences(Unary(window, shape));
  }
}

TEST(Autodiff, PoolsChooseTheFirstMaximum) {
  const op::Reduce all{Fn::kMax, {0, 1}};
  const std::vector<double> x = {0, 1, 1, 0};
  EXPECT_THAT(GradientAt(Unary(all, {2, 2}), {x}), ElementsAre(0, 0.5, 0.5, 0));
  EXPECT_THAT(GradientAt(Unary(all, {2, 2}, "GlobalMaxPool"), {x}),
              ElementsAre(0, 1, 0, 0));
  std::vector<double> firsts(40);
  firsts[0] = firsts[2] = 1;
  EXPECT_THAT(
      GradientAt(Unary(op::Window{Fn::kMax, {2, 17}, {1, 2}, {1, 1}}, {2, 20}),
                 {std::vector<double>(40)}),
      ElementsAreArray(firsts));
}

TEST(Autodiff, AHugePoolTakesFewOps) {
  const Graph pool =
      Unary(op::Window{Fn::kMax, {1 << 16}, {1}, {1}}, {1 << 17});
  EXPECT_LT(GradientOfSum(pool)->ops().size(), 500);
}

TEST(Autodiff, SeededConvs) {
  for (uint32_t seed = 0; seed < 150; ++seed) {
    SCOPED_TRACE(seed);
    ExpectFiniteDifferences(SeededConv(DType::kF64, seed));
  }
}

TEST(Autodiff, ScattersWithRepeatedIndices) {
  auto check = [](std::optional<Fn> fn) {
    ExpectFiniteDifferences(GraphOf({{2, 4, 2}, {2, 3, 2}}, [&](auto& in) {
      Builder& builder = in[0].builder();
      const Value rows = Reshape(Int64s(builder, {3, 0, -1, 1, 1, 2}), {2, 3});
      return builder.Add(op::Scatter{fn}, {in[0], rows, in[1]});
    }));
  };
  check(std::nullopt);
  for (const Fn fn : kCombiners) check(fn);
}

TEST(Autodiff, GathersAddToOneTable) {
  const Graph graph = GraphOf({{4, 2}}, [](auto& in) {
    Builder& builder = in[0].builder();
    return Take(in[0], Int64s(builder, {1, -3}), 0) *
           Take(in[0], Int64s(builder, {0, 1}), 0);
  });
  ExpectFiniteDifferences(graph);
  // The two products, and no sum of whole tables.
  EXPECT_EQ(CountOf(*GradientOfSum(graph), "map"), 2);
}

TEST(Autodiff, ShortcutsSkipTermsThatCancel) {
  auto shift = [](Value x) { return x - Reduce(Fn::kMax, x, {1}); };
  auto check = [](const Formula& formula, int64_t reduces) {
    const Graph graph = GraphOf({{2, 4, 3}}, formula);
    ExpectFiniteDifferences(graph);
    EXPECT_EQ(CountOf(*GradientOfSum(graph), "reduce"),
              CountOf(graph, "reduce") + reduces);
  };
  auto softmax = [&](Value x, int64_t axis) {
    const Value powers = Exp(shift(x));
    return powers / Reduce(Fn::kAdd, powers, {axis});
  };
  check([&](auto& in) { return softmax(in[0], 1); }, 1);
  check([&](auto& in) { return softmax(in[0], 2); }, 3);
  check(
      [&](auto& in) {
        const Value shifted = shift(in[0]);
        return shifted - Log(Reduce(Fn::kAdd, Exp(shifted), {1}));
      },
      1);
  check([](auto& in) { return Standardize(in[0], {0, 2}); }, 2);
}

TEST(Autodiff, TakesAnyValueAndMarksItsOps) {
  Builder builder;
  builder.set_origin({"norm", "Softmax"});
  const Value x = builder.Input("x", {DType::kF32, {2}});
  const Value unused = builder.Input("unused", {DType::kI32, {3}});
  const Value powers = Exp(x - Reduce(Fn::kMax, x, {0}));
  const Value loss = Slice(powers / Reduce(Fn::kAdd, powers, {0}), 0, 0, 1);
  const Values gradients = Gradients(loss, {powers, unused}).value();
  EXPECT_EQ(builder.graph().producer(gradients[0].id()).origin,
            (Origin{"norm", "SoftmaxGrad", OpRole::kGradient}));
  EXPECT_EQ(builder.origin().op_type, "Softmax");
  EXPECT_EQ(gradients[1].type(), unused.type());
  builder.AddOutput("g", gradients[0]);
  const auto found =
      Evaluate(*builder.Finish(), {Tensor(TensorType{DType::kF32, {2}}),
                                   Tensor(TensorType{DType::kI32, {3}})});
  EXPECT_THAT(found->front().ToDoubles(), ElementsAre(0.25, -0.25));
}

TEST(Autodiff, NamesWhatHasNoGradient) {
  auto bits = [](Value x) {
    return Bitcast(Bitcast(x, DType::kI64), DType::kF64);
  };
  EXPECT_ERROR(
      GradientOfSum(GraphOf({{2}}, [&](auto& in) { return bits(in[0]); })),
      "node \"tested\" (Test): it is on the way to the loss");
  EXPECT_OK(GradientOfSum(
      GraphOf({{2}}, [&](auto& in) { return in[0] * bits(Like(in[0], 2)); })));
  EXPECT_ERROR(GradientOfSum(Unary(op::Unique(), {2})), "depends on the data");
  EXPECT_ERROR(GradientOfSum(Parse(R"(
    %x = input() type=f64[2,2]  %i = input() type=i64[]
    %y = receive(%x, %i)
    return "y" %y)")),
               "the chip");
  Builder builder;
  const Value x = builder.Input("x", {DType::kF32, {2}});
  EXPECT_ERROR(Gradients(x, {x}), "the loss is f32[2]");
}

}  // namespace
}  // namespace tilewright
