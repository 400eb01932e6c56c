// Ops that cut a tensor or add to its edges.

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "importer/ops/families.h"
#include "importer/ops/formulas.h"
#include "support/arithmetic.h"

namespace tilewright::importer {
namespace {

// The elements of one axis that a slice takes.
struct Extent {
  int64_t first = 0;
  int64_t count = 0;
  int64_t step = 1;
};

Extent ClampedExtent(int64_t size, int64_t start, int64_t end, int64_t step) {
  if (size == 0) return {};
  step = std::clamp(step, -size, size);
  if (start < 0) start += size;
  if (end < 0) end += size;
  const int64_t last = step > 0 ? size : size - 1;
  start = std::clamp<int64_t>(start, 0, last);
  end = std::clamp<int64_t>(end, step > 0 ? 0 : -1, last);
  const int64_t count =
      CeilDiv(step > 0 ? end - start : start - end, std::abs(step));
  return count > 0 ? Extent{start, count, step} : Extent();
}

Value TakeExtent(Value x, int64_t axis, const Extent& extent) {
  const auto [first, count, step] = extent;
  if (step > 0) return Slice(x, axis, first, count, step);
  return Reverse(Slice(x, axis, first + (count - 1) * step, count, -step),
                 {axis});
}

// `extents` has one for each iteration of the loop that the node is in, or just
// one. A slice that moves but keeps its size is a gather.
Value TakeExtents(Node& node, Value x, int64_t axis,
                  const std::vector<Extent>& extents) {
  const Extent& initial = extents.front();
  Dims firsts;
  for (const Extent& extent : extents) {
    if (extent.count != initial.count) {
      return node.Refuse("its size changes from one iteration to the next");
    }
    firsts.push_back(extent.first);
  }
  if (std::ranges::count(firsts, initial.first) == std::ssize(firsts)) {
    return TakeExtent(x, axis, initial);
  }
  Builder& builder = node.builder();
  const Value first =
      Take(Int64s(builder, firsts), node.frame().iteration(), 0);
  const Value offsets =
      Iota(builder, {initial.count}, 0) * static_cast<double>(initial.step);
  return Take(x, first + offsets, axis);
}

// A list of bounds in each iteration, or just one if it stays the same.
std::vector<Dims> ReadBounds(Node& node, std::string_view name, int index) {
  std::vector<Dims> lists;
  if (node.has_input(index) && node.input(index).elements() <= kMaxRank &&
      node.frame().StageOf(node.input(index)) == Stage::kIteration) {
    const auto tensors = node.frame().EvaluateEachIteration(node.input(index));
    for (const Tensor& tensor : tensors.value_or(std::vector<Tensor>())) {
      const std::vector<int64_t> values = tensor.ToInts();
      lists.emplace_back(values.begin(), values.end());
    }
  }
  if (lists.empty()) lists.push_back(node.IntsOrInput(name, index));
  return lists;
}

Value SliceAxes(Node& node) {
  Value x = node.input(0);
  std::vector<Dims> starts = ReadBounds(node, "starts", 1);
  std::vector<Dims> ends = ReadBounds(node, "ends", 2);
  starts.resize(std::max(starts.size(), ends.size()), Dims(starts.front()));
  ends.resize(starts.size(), Dims(ends.front()));
  const size_t count = starts.front().size();
  Dims axes = node.IntsOrInput("axes", 3);
  axes = axes.empty() ? Range(0, static_cast<int64_t>(count))
                      : AxesOrAll(node, x, axes);
  Dims steps = node.KnownInts(4);
  if (steps.empty()) steps.assign(count, 1);
  node.Check(ends.front().size() == count && axes.size() == count &&
                 steps.size() == count,
             "its starts, ends, axes and steps differ in length");
  node.Check(std::ranges::count(steps, 0) == 0, "a step is zero");
  for (size_t i = 0; node.ok() && i < count; ++i) {
    std::vector<Extent> extents;
    for (size_t trip = 0; trip < starts.size(); ++trip) {
      extents.push_back(ClampedExtent(x.dim(axes[i]), starts[trip][i],
                                      ends[trip][i], steps[i]));
    }
    x = TakeExtents(node, x, axes[i], extents);
  }
  return x;
}

// The elements that stand at positions `begin` to `end`, outside the axis.
Value Border(Value x, int64_t axis, const std::string& mode, int64_t begin,
             int64_t end) {
  const int64_t size = x.dim(axis);
  const int64_t period =
      mode == "wrap" ? size : std::max<int64_t>(2 * (size - 1), 1);
  Dims positions = Range(begin, end);
  for (int64_t& position : positions) {
    const int64_t phase = position - FloorDiv(position, period) * period;
    position = mode == "edge"   ? std::clamp<int64_t>(position, 0, size - 1)
               : mode == "wrap" ? phase
                                : std::min(phase, period - phase);
  }
  return TakeKnown(x, positions, axis);
}

Value PadFromItself(const Node& node, Value x, const std::string& mode,
                    const Dims& low, const Dims& high) {
  // This fails for too large a result, before any table of positions is made.
  Pad(x, low, high, {x.dtype()});
  for (int axis = 0; node.ok() && axis < std::ssize(low); ++axis) {
    x = PadAxis(x, axis, std::min<int64_t>(low[axis], 0),
                std::min<int64_t>(high[axis], 0), {x.dtype()});
    const int64_t size = x.dim(axis);
    const int64_t most = std::max(low[axis], high[axis]);
    if (most <= 0 || !node.Check(size > 0 && most <= kMaxTableSize,
                                 "cannot pad an axis of size ", size, " by ",
                                 most, " in mode ", mode)) {
      continue;
    }
    Values parts;
    if (low[axis] > 0) parts.push_back(Border(x, axis, mode, -low[axis], 0));
    parts.push_back(x);
    if (high[axis] > 0) {
      parts.push_back(Border(x, axis, mode, size, size + high[axis]));
    }
    x = Concat(parts, axis);
  }
  return x;
}

Value PadAxes(Node& node) {
  const Value x = node.input(0);
  const Dims pads = node.IntsOrInput("pads", 1);
  const Dims stated_axes = node.KnownInts(3);
  const bool has_none =
      node.has_input(3) && stated_axes.empty() && pads.empty();
  const Dims axes = has_none ? Dims() : AxesOrAll(node, x, stated_axes);
  if (!node.Check(pads.size() == 2 * axes.size(), "the pads ", ToString(pads),
                  " are not two for each of ", axes.size(), " axes")) {
    return x;
  }
  Dims low(x.rank());
  Dims high(x.rank());
  for (size_t i = 0; i < axes.size(); ++i) {
    low[axes[i]] = pads[i];
    high[axes[i]] = pads[axes.size() + i];
  }
  const double stated = node.has("value") ? node.Float("value") : 0;
  const std::string mode =
      node.Choice("mode", {"constant", "reflect", "edge", "wrap"});
  if (mode != "constant") return PadFromItself(node, x, mode, low, high);
  const Value value = node.has_input(2) ? node.ScalarInput(2) : Like(x, stated);
  if (const std::optional<Tensor> known = node.IfConstant(value)) {
    return Pad(x, low, high, known->Get(0));
  }
  const Value inside = Pad(Filled(node.builder(), DType::kBool, 1, x.shape()),
                           low, high, {DType::kBool});
  return Select(inside, Pad(x, low, high, {x.dtype()}), value);
}

constexpr auto kOps = std::to_array<OpEntry>({
    {"CenterCropPad", FunctionBody()},
    {"DynamicSlice", SliceAxes},
    {"Pad", PadAxes},
    {"Slice", SliceAxes},
});

}  // namespace

OpEntries SliceOps() { return kOps; }

}  // namespace tilewright::importer
