#include "lowering/conv/forms.h"

#include <utility>

#include "absl/algorithm/container.h"
#include "backend/machine/matrix_use.h"

namespace tilewright {
namespace {

// Each expanded axis adds one to the input's rank.
constexpr int kMaxExpandedAxes = 3;
// With this many input channels, blocks of weights are nearly full already.
constexpr int64_t kAmpleChannels = 64;
constexpr int64_t kWholeBlock = 32;

Permutation Order(const Dims& sources) {
  return Permutation::ComesFrom(sources).value();
}

Dims Plus(Dims axes, int64_t offset) {
  for (int64_t& axis : axes) axis += offset;
  return axes;
}

int64_t CountAboveOne(DimSpan sizes) {
  return absl::c_count_if(sizes, [](int64_t size) { return size > 1; });
}

void Flatten(const ConvProblem& p, Restated& restated) {
  const Dims& expanded = restated.form.expanded;
  Dims flat;
  Dims kept;
  Dims rows = {p.sizes[p.batch()]};
  Dims summed = {p.sizes[p.in()]};
  Dims field;
  Dims taps;
  ConvProblem& next = restated.problem;
  next.strides = next.dilations = next.zeros = next.gapped_axes = {};
  for (int axis = 0; axis < p.axes(); ++axis) {
    const bool is_flat =
        p.sizes[p.kernel(axis)] == 1 || absl::c_linear_search(expanded, axis);
    (is_flat ? flat : kept).push_back(axis);
    (is_flat ? rows : field).push_back(p.sizes[p.field(axis)]);
    (is_flat ? summed : taps).push_back(p.sizes[p.kernel(axis)]);
    if (is_flat) continue;
    next.strides.push_back(p.strides[axis]);
    next.dilations.push_back(p.dilations[axis]);
    if (!p.zeros.empty()) next.zeros.push_back(p.zeros[axis]);
  }
  next.sizes = Join({{Product(rows)},
                     field,
                     {p.sizes[p.group()], p.sizes[p.out()], Product(summed)},
                     taps});

  auto& [input, weights, output] = restated.tensors;
  const int64_t rank = p.axes() + 3;
  const int64_t group = rank - 2;  // In the input and the output.
  const Dims outer = Join({{0}, Plus(flat, 1), Plus(kept, 1), {group}});
  for (const int64_t axis : expanded) {
    const int at = static_cast<int>(axis);
    input.views.emplace_back(op::Unfold{axis + 1, p.sizes[p.kernel(at)],
                                        p.strides[at], p.dilations[at]});
  }
  input.views.emplace_back(op::Permute{Order(
      Join({outer, Range(rank, rank + std::ssize(expanded)), {rank - 1}}))});
  weights.views.emplace_back(
      op::Permute{Order(Join({kept, {rank - 3}, flat, {rank - 2, rank - 1}}))});
  output.order = input.order = Order(Join({outer, {rank - 1}}));
  weights.order = std::get<op::Permute>(weights.views[0]).from;
  output.views.emplace_back(op::Permute{output.order});
  restated.from_output = {op::Reshape{output.order.Apply(output.shape)},
                          op::Permute{output.order.Inverse()}};
  for (const Port port : kPorts)
    restated.tensors[port].views.emplace_back(op::Reshape{next.ShapeOf(port)});
  output.keeps_grids = CountAboveOne(rows) <= 1;
  input.keeps_grids = output.keeps_grids && expanded.empty();
  weights.keeps_grids = CountAboveOne(summed) <= 1;
  if (expanded.empty()) return;

  // The last expanded axis continues each run of channels.
  const int last = static_cast<int>(expanded.back());
  Dims others = Range(1, group);
  others.erase(others.begin() + last);
  input.order = Order(Join({{0, group}, others, {last + 1, rank - 1}}));
  input.longest_run =
      p.sizes[p.in()] *
      (p.dilations[last] == 1 && !absl::c_linear_search(p.gapped_axes, last)
           ? p.sizes[p.kernel(last)]
           : 1);
}

// The problem is a matmul by now.
void Swap(const ConvProblem& p, Restated& restated) {
  ConvProblem& next = restated.problem;
  std::swap(next.sizes[next.batch()], next.sizes[next.out()]);
  std::swap(next.resident[kInput], next.resident[kWeights]);
  std::swap(next.remote[kInput], next.remote[kWeights]);
  std::swap(next.sharers[kInput], next.sharers[kWeights]);
  std::swap(next.readers[kInput], next.readers[kWeights]);
  std::swap(next.unpack.input, next.unpack.weights);
  std::swap(next.group_bytes[kInput], next.group_bytes[kWeights]);
  auto& [input, weights, output] = restated.tensors;
  std::swap(input.port, weights.port);
  input.views.emplace_back(op::Permute{Order({1, 2, 0})});
  weights.views.emplace_back(op::Permute{Order({2, 0, 1})});
  output.views.emplace_back(op::Permute{Order({2, 1, 0})});
  restated.from_output.insert(restated.from_output.begin(),
                              output.views.back());

  const int64_t group = p.axes() + 1;
  const Dims rows = Range(0, group);
  // An axis with one output runs only over taps, which are summed.
  Dims points;
  Dims lines;
  for (int axis = 0; axis < p.axes(); ++axis) {
    const bool is_point = p.sizes[p.field(axis)] == 1;
    (is_point ? points : lines).push_back(p.field(axis));
    if (is_point || restated.form.expanded.empty()) continue;
    input.longest_run = p.strides[axis] == 1 ? p.sizes[p.field(axis)] : 1;
  }
  if (lines.empty()) {
    input.longest_run = kMaxElements;
  } else if (absl::c_linear_search(p.gapped_axes, lines.back() - 1)) {
    input.longest_run = 1;
  }
  input.order = Order(Join({{group}, points, {group + 1, 0}, lines}));
  weights.order =
      Order(Join({{group + 1, group - 1}, Range(0, p.axes()), {group}}));
  output.order = Order(Join({{group + 1, group}, rows}));
}

}  // namespace

std::vector<ConvForm> FormsOf(const ConvProblem& p) {
  Dims windows;  // The axes with several taps.
  Dims rows = {p.sizes[p.batch()]};
  for (int axis = 0; axis < p.axes(); ++axis) {
    if (p.sizes[p.kernel(axis)] > 1) {
      windows.push_back(axis);
    } else {
      rows.push_back(p.sizes[p.field(axis)]);
    }
  }
  std::vector<ConvForm> forms;
  // The flattened problem is the quickest to search, and bounds the others.
  if (CountAboveOne(rows) > 1) forms.push_back({.flatten = true});
  forms.emplace_back();
  const int64_t in = p.sizes[p.in()];
  const bool expands = !windows.empty() && p.axes() <= kMaxExpandedAxes &&
                       in < kAmpleChannels && in % kWholeBlock != 0;
  if (expands) forms.push_back({windows, true});
  if (expands && windows.size() > 1) forms.push_back({{windows.back()}, true});
  // Too few passes treat the two operands differently, so they keep their
  // roles.
  const bool may_swap = p.types.passes == 0 || p.types.passes == kExactPasses;
  if (may_swap && (windows.empty() || expands))
    forms.push_back({windows, p.axes() > 0, true});
  std::erase_if(forms, [&](const ConvForm& form) {
    return !form.expanded.empty() &&
           !CheckShape(Restate(p, form).problem.ShapeOf(kInput),
                       kMaxLoweredRank)
                .ok();
  });
  return forms;
}

Restated Restate(const ConvProblem& problem, const ConvForm& form) {
  Restated restated{form, problem};
  for (const Port port : kPorts) {
    restated.tensors[port] = {
        .port = port,
        .shape = problem.ShapeOf(port),
        .order = Permutation::Identity(problem.axes() + 3)};
  }
  if (form.flatten) Flatten(problem, restated);
  for (const Port port : kOperands) {
    restated.problem.resident[port] =
        problem.resident[port] && restated.tensors[port].keeps_grids;
  }
  if (form.swap) Swap(problem, restated);
  return restated;
}

}  // namespace tilewright
