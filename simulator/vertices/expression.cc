#include "simulator/vertices/expression.h"

#include <algorithm>
#include <utility>

#include "simulator/vertices/functions.h"
#include "simulator/vertices/lanes.h"

namespace tilewright {
namespace {

// Long enough to hide the dispatch, and short enough to stay in the first
// cache.
constexpr int64_t kRun = 512;

// Each element's row-major index in the whole tensor, with the dense strides.
const int64_t* PositionsOf(const Operand& block, Scratch& scratch) {
  const Geometry& geometry = *block.geometry;
  auto* positions = scratch.Array<int64_t>(geometry.elements);
  Dims axes = Range(0, geometry.type.rank());
  std::ranges::sort(axes, {}, [&](int64_t i) { return geometry.dense[i]; });
  positions[0] = block.position;
  int64_t count = 1;
  for (const int64_t axis : axes) {
    const int64_t run = std::exchange(count, count * block.sizes()[axis]);
    for (int64_t i = run; i < count; ++i)
      positions[i] = positions[i - run] + geometry.whole_strides[axis];
  }
  return positions;
}

// With `sums`, those are argument 0 and the inputs come after.
void Run(const Expr& expr, std::byte* sums, Operands inputs,
         const Operand& output, Scratch& scratch) {
  const Geometry& out = *output.geometry;
  const int64_t longest = std::min(kRun, out.elements);
  const size_t steps = expr.code.size();
  std::byte* registers =
      scratch.Bytes(static_cast<int64_t>(steps) * longest * 8);
  const auto** lanes = scratch.Array<const void*>(static_cast<int64_t>(steps));
  const auto** arguments =
      scratch.Array<const std::byte*>(static_cast<int64_t>(steps));
  for (size_t at = 0; at < steps; ++at) {
    const Instruction& step = expr.code[at];
    std::byte* own = registers + at * longest * 8;
    lanes[at] = own;
    if (step.fn == Fn::kConst) {
      WithLane(step.type, [&]<typename T>(T value) {
        Load(step.type, reinterpret_cast<const std::byte*>(&step.immediate), 1,
             &value);
        std::fill_n(reinterpret_cast<T*>(own), longest, value);
      });
    } else if (step.fn == Fn::kArg && sums != nullptr && step.immediate == 0) {
      RoundTo(step.type, sums, out.elements);
      arguments[at] = nullptr;
    } else if (step.fn == Fn::kArg) {
      const Operand& input = inputs[step.immediate - (sums != nullptr ? 1 : 0)];
      arguments[at] = Gathered(input, out.type.shape, out.dense, scratch);
    }
  }

  const int64_t* positions =
      expr.Uses(Fn::kStochasticCast) ? PositionsOf(output, scratch) : nullptr;
  const bool in_place = LiesAs(output, out.type.shape, out.dense);
  std::byte* elements =
      in_place ? output.data : scratch.Bytes(out.type.bytes());
  for (int64_t done = 0; done < out.elements; done += kRun) {
    const int64_t count = std::min(kRun, out.elements - done);
    for (size_t at = 0; at < steps; ++at) {
      const Instruction& step = expr.code[at];
      std::byte* own = registers + at * longest * 8;
      if (step.fn == Fn::kConst) continue;
      const auto [a, b, c] = step.operands;
      if (step.fn == Fn::kStochasticCast) {
        CastStochastically(step.type, static_cast<const float*>(lanes[a]),
                           static_cast<const uint64_t*>(lanes[b]),
                           positions + done, count,
                           reinterpret_cast<float*>(own));
      } else if (step.fn != Fn::kArg) {
        const DType from =
            expr.code[step.operands[Info(step.fn).operands - 1]].type;
        ApplyFunction(step, from, {lanes[a], lanes[b], lanes[c]}, count, own);
      } else if (arguments[at] == nullptr || IsLane(step.type)) {
        lanes[at] = (arguments[at] == nullptr ? sums : arguments[at]) +
                    done * LaneBytes(step.type);
      } else {
        Load(step.type, arguments[at] + done * BytesOf(step.type), count, own);
      }
    }
    Store(expr.type(), lanes[steps - 1], count,
          elements + done * BytesOf(expr.type()));
  }
  if (!in_place) Scatter(elements, out.dense, output);
}

}  // namespace

void RunMap(const Expr& expr, Operands inputs, const Operand& output,
            Scratch& scratch) {
  Run(expr, nullptr, inputs, output, scratch);
}

void RunEpilogue(const Expr& epilogue, void* sums, Operands extras,
                 const Operand& output, Scratch& scratch) {
  Run(epilogue, static_cast<std::byte*>(sums), extras, output, scratch);
}

}  // namespace tilewright
