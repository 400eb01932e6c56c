// How fast one core runs vertices of the sizes that a tile really gets. Items
// are MACs for products, and input elements otherwise.

#include "simulator/vertices/vertices.h"

#include <deque>

#include "backend/target.h"
#include "benchmark/benchmark.h"
#include "ir/tensor.h"
#include "simulator/kernels/dispatch.h"

namespace tilewright {
namespace {

// The last shape is the output's.
void Time(benchmark::State& state, const Vertex& vertex, DType dtype,
          const std::vector<Dims>& shapes, int64_t items) {
  const Target target = LoadTarget("mk2").value();
  std::deque<Tensor> blocks;
  std::deque<Geometry> geometries;
  std::vector<Operand> operands;
  operands.reserve(shapes.size());
  for (const Dims& shape : shapes) {
    const TensorType type{dtype, shape};
    operands.push_back(
        {blocks.emplace_back(type).mutable_data(),
         &geometries.emplace_back(type, RowMajorStrides(shape))});
  }
  Scratch scratch;
  const Operands all = operands;
  const VertexCall call{target, all.first(all.size() - 1), all.last(1),
                        scratch};
  const BoundVertex bound = BindVertex(vertex, call);
  while (state.KeepRunning()) {
    scratch.Reset();
    CHECK_OK(bound(call));
  }
  state.SetItemsProcessed(state.iterations() * items);
  state.SetLabel(BestKernels().name);
}

void Matmul(benchmark::State& state, DType dtype) {
  Time(state, vertex::Conv{.epilogue = Expr::Identity(dtype)}, dtype,
       {{49, 1, 64}, {1, 64, 32}, {1, 49, 1, 32}}, int64_t{49} * 64 * 32);
}

void Conv3x3(benchmark::State& state, int64_t groups, int64_t channels) {
  const vertex::Conv conv{.strides = {1, 1},
                          .dilations = {1, 1},
                          .epilogue = Expr::Identity(DType::kF32)};
  Time(state, conv, DType::kF32,
       {{1, 9, 9, groups, channels},
        {3, 3, groups, channels, channels},
        {1, 1, 7, 7, groups, channels}},
       groups * channels * channels * 49 * 9);
}

void BiasAnd(benchmark::State& state, Fn fn) {
  Expr expr;
  const int sum =
      expr.Add({Fn::kAdd,
                DType::kF32,
                {expr.Arg(0, DType::kF32), expr.Arg(1, DType::kF32)}});
  expr.Add({fn, DType::kF32, {sum}});
  Time(state, vertex::Map{expr}, DType::kF32, {{32, 16}, {1, 16}, {32, 16}},
       512);
}

void MaxPool(benchmark::State& state) {
  Time(state, vertex::Window{Fn::kMax, {3, 3, 1}, {2, 2, 1}, {1, 1, 1}},
       DType::kF32, {{5, 5, 64}, {2, 2, 64}}, 1600);
}

BENCHMARK_CAPTURE(Matmul, f32, DType::kF32);
BENCHMARK_CAPTURE(Matmul, f16, DType::kF16);
BENCHMARK_CAPTURE(Conv3x3, dense, 1, 16);
BENCHMARK_CAPTURE(Conv3x3, depthwise, 8, 1);
BENCHMARK_CAPTURE(BiasAnd, abs, Fn::kAbs);
BENCHMARK_CAPTURE(BiasAnd, erf, Fn::kErf);
BENCHMARK(MaxPool);

}  // namespace
}  // namespace tilewright
