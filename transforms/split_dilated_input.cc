#include "transforms/split_dilated_input.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "ir/compose.h"
#include "support/arithmetic.h"
#include "transforms/remove_dead.h"

namespace tilewright {
namespace {

// Bounds on what one conv may become: phases along an axis, and convs in all.
constexpr int64_t kMaxPhases = 64;
constexpr int64_t kMaxConvs = 64;

// Neighbouring phases that differ only in their weights.
struct Run {
  int64_t taps = 0;  // Zero where the phases meet no real element.
  ConvAxis axis;
  Dims first_taps;  // For each phase.
};

struct AxisPlan {
  int64_t outputs = 0;  // Before the output's padding.
  int64_t rows = 0;     // The outputs of one phase.
  int64_t tap_step = 1;
  std::vector<Run> runs;  // None if the axis stays as it is.
};

// Tap t of output o reads the dilated input at offset + o * stride + t * the
// kernel's dilation. That is a real element where the input's dilation divides
// it. Taps and elements count after truncation and flipping.
Run PhaseOf(const ConvAxis& axis, const AxisPlan& plan, int64_t input_size,
            int64_t kernel_size, int64_t phase) {
  const auto& [input, kernel, output] = axis;
  const int64_t offset = output.truncate_low + phase * output.stride +
                         (kernel.flip ? kernel.pad_high : kernel.pad_low) -
                         (input.flip ? input.pad_high : input.pad_low);
  const int64_t taps = kernel.TruncatedSize(kernel_size);
  int64_t tap = 0;
  while (tap < taps && (offset + tap * kernel.dilation) % input.dilation != 0) {
    // The remainders repeat, so no tap meets one if none of a period does.
    tap = tap + 1 < plan.tap_step ? tap + 1 : taps;
  }
  Run run{CeilDiv(taps - tap, plan.tap_step), {}, {tap}};
  run.axis.kernel.dilation = kernel.dilation * plan.tap_step / input.dilation;
  run.axis.output.stride =
      output.stride / std::gcd(output.stride, input.dilation);
  const int64_t first = (offset + tap * kernel.dilation) / input.dilation;
  const int64_t last = first + (plan.rows - 1) * run.axis.output.stride +
                       (run.taps - 1) * run.axis.kernel.dilation;
  const int64_t size = input.TruncatedSize(input_size);
  if (run.taps == 0 || first >= size || last < 0) return {.first_taps = {0}};
  // How many elements go unread at each end. Fewer than none is padding.
  int64_t low = first;
  int64_t high = size - 1 - last;
  if (input.flip) std::swap(low, high);
  run.axis.input = {
      .truncate_low = input.truncate_low + std::max<int64_t>(low, 0),
      .truncate_high = input.truncate_high + std::max<int64_t>(high, 0),
      .pad_low = std::max<int64_t>(-low, 0),
      .pad_high = std::max<int64_t>(-high, 0),
      .flip = input.flip};
  return run;
}

AxisPlan PlanAxis(const ConvAxis& axis, int64_t input_size,
                  int64_t kernel_size) {
  const auto& [input, kernel, output] = axis;
  const int64_t outputs = axis.OutputSize(input_size, kernel_size).value() -
                          output.pad_low - output.pad_high;
  const int64_t phases = std::min(
      outputs, input.dilation / std::gcd(output.stride, input.dilation));
  if (input.dilation == 1 || phases == 0 || phases > kMaxPhases) return {};
  AxisPlan plan{outputs, CeilDiv(outputs, phases),
                input.dilation / std::gcd(kernel.dilation, input.dilation)};
  for (int64_t phase = 0; phase < phases; ++phase) {
    Run run = PhaseOf(axis, plan, input_size, kernel_size, phase);
    if (run.taps > 0 && !run.axis.OutputSize(input_size, run.taps).ok()) {
      return {};
    }
    if (phase > 0 && plan.runs.back().taps == run.taps &&
        plan.runs.back().axis == run.axis) {
      plan.runs.back().first_taps.push_back(run.first_taps.front());
    } else {
      plan.runs.push_back(std::move(run));
    }
  }
  return plan;
}

// The run's weights, with its phases as the innermost part of the channels.
Value WeightsOf(const Run& run, int64_t tap_step, Value w, int at) {
  Values phases;
  for (const int64_t tap : run.first_taps) {
    phases.push_back(Slice(w, at, tap, run.taps, tap_step));
  }
  Dims shape = phases.front().shape();
  shape[0] *= std::ssize(phases);
  return Reshape(Concat(phases, 1), shape);
}

// Adds `conv`, with its axes from `index` on split as planned. `shape` is the
// result's.
Value AddSplit(op::Conv conv, absl::Span<const AxisPlan> plans, int index,
               Value x, Value w, Dims shape) {
  Builder& builder = x.builder();
  while (index < std::ssize(plans) && plans[index].runs.empty()) ++index;
  if (index == std::ssize(plans)) return builder.Add(std::move(conv), {x, w});
  const AxisPlan& plan = plans[index];
  const auto [input, kernel, output] = conv.axes[index];
  const int at = index + 2;
  const Scalar zero = Scalar::FromInt(ProductType(x.dtype()), 0);
  w = Slice(w, at, kernel.truncate_low, kernel.TruncatedSize(w.dim(at)));
  if (kernel.flip) w = Reverse(w, {at});

  shape[at] = plan.rows;
  Values parts;
  for (const Run& run : plan.runs) {
    const int64_t phases = std::ssize(run.first_taps);
    Dims apart = shape;
    apart.insert(apart.begin() + at + 1, phases);
    if (run.taps == 0) {
      parts.push_back(Full(builder, zero, apart));
      continue;
    }
    conv.axes[index] = run.axis;
    Dims together = shape;
    together[1] *= phases;
    Value part = AddSplit(conv, plans, index + 1, x,
                          WeightsOf(run, plan.tap_step, w, at), together);
    if (phases > 1) {
      part = Reshape(part, Join({{shape[0], shape[1], phases},
                                 DimSpan(shape).subspan(2)}));
      part = MoveAxis(part, 2, at + 1);
    }
    parts.push_back(Reshape(part, apart));
  }
  const Value all = Concat(parts, at + 1);
  shape[at] *= all.dim(at + 1);
  Dims low(shape.size());
  Dims high(shape.size());
  low[at] = output.pad_low;
  high[at] = output.pad_high;
  return Pad(Slice(Reshape(all, shape), at, 0, plan.outputs), low, high, zero);
}

std::optional<Values> SplitConv(op::Conv conv, const Values& operands,
                                const Dims& shape) {
  const Value x = operands[0];
  const Value w = operands[1];
  if (x.rank() == kMaxRank || x.elements() == 0 || w.elements() == 0) {
    return std::nullopt;
  }
  std::vector<AxisPlan> plans;
  int64_t convs = 1;
  for (int i = 0; i < std::ssize(conv.axes); ++i) {
    plans.push_back(PlanAxis(conv.axes[i], x.dim(i + 2), w.dim(i + 2)));
    convs *= std::max<int64_t>(std::ssize(plans.back().runs), 1);
    if (convs > kMaxConvs) return std::nullopt;
  }
  if (std::ranges::all_of(
          plans, [](const AxisPlan& plan) { return plan.runs.empty(); })) {
    return std::nullopt;
  }
  const op::Map epilogue{std::exchange(conv.epilogue, {})};
  Values args = {AddSplit(std::move(conv), plans, 0, x, w, shape)};
  if (epilogue.expr.empty()) return args;
  args.insert(args.end(), operands.begin() + 2, operands.end());
  return Values{x.builder().Add(epilogue, args)};
}

}  // namespace

absl::StatusOr<Graph> SplitDilatedInput(const Graph& graph) {
  auto rule = [&](const Op& op, Rewriter& rewriter) -> std::optional<Values> {
    const auto* conv = op.As<op::Conv>();
    if (conv == nullptr) return std::nullopt;
    return SplitConv(*conv, rewriter.OperandsOf(op),
                     graph.type(op.results.front()).shape);
  };
  return RewriteAndRemoveDead(graph, rule);
}

}  // namespace tilewright
