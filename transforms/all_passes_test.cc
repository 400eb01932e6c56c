#include <algorithm>
#include <memory>
#include <random>

#include "ir/compose.h"
#include "ir/printer.h"
#include "transforms/fold_batch_norm.h"
#include "transforms/fold_constants.h"
#include "transforms/fuse_elementwise.h"
#include "transforms/merge_common.h"
#include "transforms/remove_dead.h"
#include "transforms/remove_empty.h"
#include "transforms/simplify_views.h"
#include "transforms/testing.h"

namespace tilewright {
namespace {

Graph Optimized(Graph graph) {
  for (const PassFunction pass :
       {RemoveDead, RemoveEmpty, SimplifyViews, FoldConstants, SimplifyViews,
        MergeCommon, FoldBatchNorm, FuseElementwise}) {
    graph = Transformed(pass, graph);
  }
  return graph;
}

// Grows a graph of small f64 tensors of rank 3. They hold whole numbers far
// below 2^53, so that no reordering of arithmetic may change a value.
class RandomGraph {
 public:
  explicit RandomGraph(uint32_t seed) : random_(seed) {}

  Graph Make() {
    Grow(builder_.Input("x", {DType::kF64, {1 + Below(3), 1 + Below(3), 4}}),
         24);
    for (int i = 0; i < 2; ++i) builder_.AddOutput("early", Any());
    return Finish();
  }

 private:
  int64_t Below(int64_t count) {
    return static_cast<int64_t>(random_() % count);
  }
  Value Any() { return values_[Below(std::ssize(values_))]; }

  void Grow(Value first, int steps) {
    values_.push_back(first);
    for (int i = 0; i < steps; ++i) {
      const Value next = Step(Below(4) == 0 ? Any() : values_.back());
      if (next.elements() <= 200) values_.push_back(next);
      // Or else nearly every graph would end empty.
      if (next.elements() == 0)
        values_.push_back(Reduce(Fn::kAdd, next, {0, 1, 2}));
    }
  }

  Graph Finish() {
    builder_.AddOutput("last", values_.back());
    CHECK_OK(builder_.status());
    return *builder_.Finish();
  }

  Value Constant(const Dims& shape) {
    return builder_.Constant(SeededTensor({DType::kF64, shape}, random_()));
  }

  // An earlier value of the shape of `x`, or a broadcast constant.
  Value Partner(Value x) {
    if (const Value other = Any(); other.shape() == x.shape()) return other;
    Dims shape = x.shape();
    for (int64_t& size : shape) size = Below(3) == 0 ? size : 1;
    return BroadcastTo(Constant(shape), x.shape());
  }

  // Takes two values of `type`, and gives one.
  GraphRef Body(const TensorType& type, bool of_loop) {
    RandomGraph body(random_());
    if (of_loop) {
      body.builder_.Input("trip", {DType::kI64, {}});
      body.builder_.AddOutput("go", Full(body.builder_, {DType::kBool, 1}));
    }
    const Value x = body.builder_.Input("x", type);
    body.values_.push_back(body.builder_.Input("fixed", type));
    body.values_.push_back(x);
    body.values_.push_back(body.Partner(x) - Abs(body.Partner(x)));
    return std::make_shared<Graph>(body.Finish());
  }

  Value ControlFlow(Value x) {
    const Value condition =
        Below(2) == 0 ? Full(builder_, Scalar::FromInt(DType::kBool, Below(2)))
                      : Less(Reshape(Reduce(Fn::kAdd, x, {0, 1, 2}), {}), 0.0);
    const Values operands = {condition, x, Partner(x)};
    if (Below(2) == 0) {
      return builder_.Add(op::Loop{Below(3), Body(x.type(), true)}, operands);
    }
    return builder_.Add(op::If{Body(x.type(), false), Body(x.type(), false)},
                        operands);
  }

  Value View(Value x) {
    const int64_t axis = Below(3);
    const int64_t size = x.dim(axis);
    const int64_t cut = Below(size + 1);
    Dims shape = x.shape();
    switch (Below(9)) {
      case 0:
        return MoveAxis(x, axis, Below(3));
      case 1:
        std::swap(shape[axis], shape[Below(3)]);
        return Reshape(x, shape);
      case 2: {
        const int64_t step = 1 + Below(2);
        return Slice(x, axis, cut / 2, (size - cut / 2 + step - 1) / step,
                     step);
      }
      case 3:
        return Reverse(x, {axis});
      case 4:
        std::ranges::replace(shape, 1, 2);
        return BroadcastTo(x, shape);
      case 5: {
        op::Pad pad{Dims(3), Dims(3), Dims(3),
                    Scalar::FromInt(x.dtype(), Below(2))};
        pad.low[axis] = Below(2);
        pad.high[Below(3)] = Below(2);
        pad.interior[axis] = Below(2);
        return builder_.Add(pad, {x});
      }
      case 6:
        return Concat({x, Partner(x)}, axis);
      case 7:
        return Split(x, axis, {cut, size - cut})[Below(2)];
      default: {
        Values parts = Split(x, axis, {cut, size - cut});
        if (Below(2) == 0) std::ranges::reverse(parts);
        return Concat(parts, axis);
      }
    }
  }

  Value Step(Value x) {
    switch (Below(14)) {
      case 0:
        return x + Partner(x);
      case 1:
        return Partner(x) - x;
      case 2:
        return Max(x, Partner(x));
      case 3:
        return x * Constant({1, 1, x.dim(2)});
      case 4:
        return x * Constant({1, x.dim(1), 1});
      case 5:
        return Matmul(x, Constant({x.dim(2), 1 + Below(3)}));
      case 6: {
        const ConvAxis axis{.input = {.dilation = 1 + Below(2), .pad_low = 2},
                            .output = {.pad_high = Below(4) / 3}};
        return builder_.Add(op::Conv{1, {axis}},
                            {x, Constant({2, x.dim(1), 2})});
      }
      case 7:
        return ControlFlow(x);
      default:
        return View(x);
    }
  }

  std::mt19937 random_;
  Builder builder_;
  Values values_;
};

TEST(AllPasses, KeepTheValuesOfRandomGraphs) {
  for (uint32_t seed = 0; seed < 1000 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    const Graph graph = RandomGraph(seed).Make();
    const Graph optimized = Optimized(graph);
    ExpectSameValues(graph, optimized);
    EXPECT_EQ(ToText(optimized), ToText(Optimized(graph)));
    for (const Op& op : optimized.ops()) {
      for (const ValueId id : op.operands) {
        EXPECT_GT(optimized.type(id).elements(), 0);
      }
    }
  }
}

TEST(AllPasses, HandleLongChains) {
  Builder builder;
  const Value x = builder.Input("x", {DType::kI64, {2}});
  Value computed = x;
  Value joined = x;
  Value generated = Iota(builder, {1100}, 0);
  for (int i = 0; i < 5000; ++i) {
    computed = Reverse(computed, {0}) + Slice(joined, 0, i, 2);
    joined = Concat({joined, Slice(x, 0, i % 2, 1)}, 0);
    generated = -generated;
  }
  builder.AddOutput("computed", computed);
  builder.AddOutput("sum", Reduce(Fn::kAdd, generated, {0}));
  const Graph graph = *builder.Finish();
  const Graph optimized = Optimized(graph);
  EXPECT_TRUE(
      optimized.producer(optimized.outputs()[1].value).Is<op::Constant>());
  ExpectSameValues(graph, optimized);
}

}  // namespace
}  // namespace tilewright
