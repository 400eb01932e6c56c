// The vertices that reduce over windows or whole axes.

#include <algorithm>
#include <memory>

#include "simulator/kernels/dispatch.h"
#include "simulator/vertices/expression.h"
#include "simulator/vertices/lanes.h"
#include "simulator/vertices/vertices.h"

namespace tilewright {
namespace {

// The nest runs from the sums to the input, so that Simplify puts the loop
// along the input's memory innermost.
Nest NestOf(const vertex::Window& window, const Operand& input,
            const Operand& output) {
  Nest nest;
  for (size_t i = 0; i < window.sizes.size(); ++i) {
    const int64_t stride = input.geometry->dense[i];
    if (output.sizes()[i] > 1) {
      nest.push_back({output.sizes()[i], output.geometry->dense[i],
                      stride * window.strides[i]});
    }
    if (window.sizes[i] > 1)
      nest.push_back({window.sizes[i], 0, stride * window.dilations[i]});
  }
  Simplify(nest);
  return nest;
}

template <typename T, typename Combine>
void Accumulate(const Nest& nest, const T* __restrict input, T* __restrict sums,
                Combine combine) {
  const Loop row = nest.back();
  ForEachRow(nest, 0, 0, [&](int64_t write, int64_t read) {
    T* sum = sums + write;
    const T* x = input + read;
    if (row.from == 0) {
      T total = *sum;
      for (int64_t i = 0; i < row.count; ++i)
        total = combine(total, x[i * row.to]);
      *sum = total;
    } else if (row.from == 1 && row.to == 1) {
      std::transform(sum, sum + row.count, x, sum, combine);
    } else {
      for (int64_t i = 0; i < row.count; ++i) {
        sum[i * row.from] = combine(sum[i * row.from], x[i * row.to]);
      }
    }
  });
}

// Whether the nest combines whole rows into one, as for a product's partials.
bool IsOfRows(const Nest& nest) {
  return nest.size() == 2 && nest[0].from == 0 && nest[0].to == nest[1].count &&
         nest[1].from == 1 && nest[1].to == 1;
}

// The largest or least of many floats. Any order gives the same, so it takes
// them half against half, a vector at a time.
float Extreme(Fn fn, const float* x, int64_t count, Scratch& scratch) {
  const Kernels::Elementwise combine =
      fn == Fn::kMax ? BestKernels().max : BestKernels().min;
  auto* halves = scratch.Array<float>(count);
  for (; count > 1; count -= count / 2, x = halves)
    combine(x, x + count / 2, halves, count - count / 2);
  return *x;
}

BoundVertex BindSums(const vertex::Window& window, const Expr& epilogue,
                     const VertexCall& like) {
  const Operand& input = like.inputs[0];
  const Operand& output = like.outputs[0];
  return WithLane(input.dtype(), [&]<typename T>(T identity) -> BoundVertex {
    const uint64_t bits = IdentityOf(window.fn, input.dtype()).bits;
    Load(input.dtype(), reinterpret_cast<const std::byte*>(&bits), 1,
         &identity);
    return [identity, fn = window.fn, nest = NestOf(window, input, output),
            form = DenseForm(input, input.geometry->dense),
            finish = BoundExpr(epilogue, /*is_epilogue=*/true,
                               like.inputs.subspan(1),
                               output)](const VertexCall& call) {
      T* sums = call.scratch.Array<T>(call.outputs[0].elements());
      std::fill_n(sums, call.outputs[0].elements(), identity);
      const T* x = LanesOf<T>(call.inputs[0], form, call.scratch);
      constexpr int64_t kMany = 64;
      const Loop row = nest.back();
      const bool is_one_extreme = (fn == Fn::kMax || fn == Fn::kMin) &&
                                  nest.size() == 1 && row.from == 0 &&
                                  row.to == 1 && row.count >= kMany;
      if (std::is_same_v<T, float> && is_one_extreme) {
        *sums = static_cast<T>(Extreme(fn, reinterpret_cast<const float*>(x),
                                       row.count, call.scratch));
      } else if (std::is_same_v<T, float> && fn == Fn::kAdd && IsOfRows(nest)) {
        BestKernels().add_rows(reinterpret_cast<const float*>(x), nest[0].count,
                               row.count, reinterpret_cast<float*>(sums));
      } else {
        WithCombiner<T>(
            fn, [&](auto combine) { Accumulate(nest, x, sums, combine); });
      }
      finish.Run(sums, call.inputs.subspan(1), call.outputs[0], call.scratch);
      return absl::OkStatus();
    };
  });
}

// The terms go through the host's scratch, where a tile would use its
// registers.
BoundVertex BindWithPrologue(const vertex::Window& window,
                             const vertex::Reduce& reduce,
                             const VertexCall& like) {
  const Operand& first = like.inputs[0];
  const auto geometry = std::make_shared<const Geometry>(
      TensorType{reduce.prologue.type(), first.sizes()}, first.geometry->dense);
  const Operand terms{nullptr, geometry.get()};
  return
      [geometry,
       prologue = BoundExpr(reduce.prologue, /*is_epilogue=*/false, like.inputs,
                            terms),
       sum = BindSums(window, reduce.epilogue,
                      {like.target, {&terms, 1}, like.outputs, like.scratch})](
          const VertexCall& call) {
        const Operand own{call.scratch.Bytes(geometry->type.bytes()),
                          geometry.get()};
        prologue.Run(nullptr, call.inputs, own, call.scratch);
        return sum({call.target, {&own, 1}, call.outputs, call.scratch});
      };
}

// Joins bits as bytes, whatever the type.
void JoinBits(const vertex::Window& window, const VertexCall& call) {
  const Operand& input = call.inputs[0];
  const Operand& output = call.outputs[0];
  const int64_t width = BytesOf(input.dtype());
  Nest nest = NestOf(window, input, output);
  for (Loop& loop : nest)
    loop = {loop.count, loop.from * width, loop.to * width};
  nest.push_back({width, 1, 1});
  Simplify(nest);
  std::byte* joined = call.scratch.Bytes(output.elements() * width);
  std::fill_n(joined, output.elements() * width, std::byte{0});
  Accumulate(nest,
             DenseForm(input, input.geometry->dense).Read(input, call.scratch),
             joined, [](std::byte a, std::byte b) { return a | b; });
  DenseForm(output, output.geometry->dense).Write(joined, output);
}

}  // namespace

BoundVertex Bind(const vertex::Reduce& reduce, const VertexCall& like) {
  const Operand& output = like.outputs[0];
  const Dims ones(output.sizes().size(), 1);
  vertex::Window whole{reduce.fn, ones, ones, ones};
  for (size_t i = 0; i < ones.size(); ++i) {
    if (output.sizes()[i] == 1) whole.sizes[i] = like.inputs[0].sizes()[i];
  }
  if (!reduce.prologue.empty()) return BindWithPrologue(whole, reduce, like);
  if (reduce.fn != Fn::kOr) return BindSums(whole, reduce.epilogue, like);
  return [whole](const VertexCall& call) {
    JoinBits(whole, call);
    return absl::OkStatus();
  };
}

BoundVertex Bind(const vertex::Window& window, const VertexCall& like) {
  return BindSums(window, Expr::Identity(like.outputs[0].dtype()), like);
}

}  // namespace tilewright
