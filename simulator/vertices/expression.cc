#include "simulator/vertices/expression.h"

#include <algorithm>
#include <utility>

#include "simulator/vertices/functions.h"
#include "simulator/vertices/lanes.h"
#include "support/arithmetic.h"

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

void Fill(DType type, const std::byte* element, int64_t count,
          std::byte* lanes) {
  WithLane(type, [&]<typename T>(T value) {
    Load(type, element, 1, &value);
    std::fill_n(reinterpret_cast<T*>(lanes), count, value);
  });
}

}  // namespace

BoundExpr::BoundExpr(const Expr& expr, bool is_epilogue, Operands inputs,
                     const Operand& output)
    : expr_(expr),
      first_input_(is_epilogue ? 1 : 0),
      elements_(output.elements()),
      output_(output, output.geometry->dense),
      forms_(expr.code.size()),
      needs_positions_(expr.Uses(Fn::kStochasticCast)) {
  for (size_t at = 0; at < forms_.size(); ++at) {
    const Instruction& step = expr.code[at];
    if (step.fn != Fn::kArg || std::cmp_less(step.immediate, first_input_))
      continue;
    const Operand& input = inputs[step.immediate - first_input_];
    if (input.elements() > 1)
      forms_[at].emplace(input, output.sizes(), output.geometry->dense);
  }
}

void BoundExpr::Start(size_t at, void* sums, Operands inputs, Register& state,
                      Scratch& scratch) const {
  const Instruction& step = expr_.code[at];
  const int64_t longest = std::min(kRun, elements_);
  if (step.fn == Fn::kConst) {
    Fill(step.type, reinterpret_cast<const std::byte*>(&step.immediate),
         longest, state.own);
  } else if (step.fn != Fn::kArg) {
    return;
  } else if (std::cmp_less(step.immediate, first_input_)) {
    RoundTo(step.type, sums, elements_);
    state.elements = static_cast<const std::byte*>(sums);
  } else if (const std::optional<DenseForm>& form = forms_[at]) {
    state.elements = form->Read(inputs[step.immediate - first_input_], scratch);
  } else {
    Fill(step.type, inputs[step.immediate - first_input_].data, longest,
         state.own);
  }
}

void BoundExpr::Run(void* sums, Operands inputs, const Operand& output,
                    Scratch& scratch) const {
  const int64_t steps = std::ssize(expr_.code);
  // A product's partials mostly have no epilogue, and are already in place.
  if (steps == 1 && sums == output.data && expr_.code[0].fn == Fn::kArg &&
      expr_.code[0].immediate == 0)
    return;
  const int64_t register_bytes = RoundUp(std::min(kRun, elements_), 8) * 8;
  std::byte* file = scratch.Bytes(steps * register_bytes);
  auto* registers = scratch.Array<Register>(steps);
  for (int64_t at = 0; at < steps; ++at) {
    std::byte* own = file + at * register_bytes;
    Start(at, sums, inputs, registers[at] = {own, own}, scratch);
  }
  const int64_t* positions =
      needs_positions_ ? PositionsOf(output, scratch) : nullptr;
  const DType type = expr_.type();
  std::byte* results = output_.is_same()
                           ? output.data
                           : scratch.Bytes(elements_ * BytesOf(type));
  for (int64_t done = 0; done < elements_; done += kRun) {
    const int64_t count = std::min(kRun, elements_ - done);
    std::byte* result = results + done * BytesOf(type);
    for (int64_t at = 0; at < steps; ++at) {
      const Instruction& step = expr_.code[at];
      auto& [own, lanes, elements] = registers[at];
      if (step.fn == Fn::kConst || step.fn == Fn::kArg) {
        if (elements == nullptr) continue;
        if (elements == sums || IsLane(step.type)) {
          lanes = elements + done * LaneBytes(step.type);
        } else {
          Load(step.type, elements + done * BytesOf(step.type), count, own);
        }
        continue;
      }
      if (at == steps - 1 && IsLane(type)) lanes = own = result;
      const auto [a, b, c] = step.operands;
      if (step.fn == Fn::kStochasticCast) {
        CastStochastically(
            step.type, static_cast<const float*>(registers[a].lanes),
            static_cast<const uint64_t*>(registers[b].lanes), positions + done,
            count, reinterpret_cast<float*>(own));
      } else {
        ApplyFunction(
            step, expr_.code[step.operands[Info(step.fn).operands - 1]].type,
            {registers[a].lanes, registers[b].lanes, registers[c].lanes}, count,
            own);
      }
    }
    if (const void* last = registers[steps - 1].lanes;
        last != result || !IsLane(type))
      Store(type, last, count, result);
  }
  if (!output_.is_same()) output_.Write(results, output);
}

}  // namespace tilewright
