#include "transforms/view_algebra.h"

#include <algorithm>
#include <iterator>
#include <optional>
#include <utility>
#include <vector>

#include "absl/log/log.h"
#include "ir/compose.h"
#include "support/arithmetic.h"
#include "transforms/matching.h"

namespace tilewright {
namespace {

Value Simplify(const op::Reshape& view, Value x) {
  return AddReshape(x, view.shape);
}

Value Simplify(const op::Broadcast& view, Value x) {
  return x.shape() == view.shape ? x : BroadcastTo(Unbroadcast(x), view.shape);
}

// The shape to give `core` so that it broadcasts to `to`, as it did to `from`.
// There is none if the reshape mixes repeated axes with real ones.
std::optional<Dims> ReshapedCore(const Dims& core, const Dims& from,
                                 const Dims& to) {
  Dims shape = to;
  for (const ReshapeGroup& group : GroupAxes(from, to)) {
    const int64_t repeated = std::ranges::count_if(
        group.from, [&](int64_t axis) { return core[axis] == 1; });
    if (repeated == 0) continue;
    if (repeated < std::ssize(group.from)) return std::nullopt;
    for (const int64_t axis : group.to) shape[axis] = 1;
  }
  return shape;
}

// The value that `parts` were split from, if each goes back where it was.
std::optional<Value> Unsplit(const Tiling& tiling, const Values& parts) {
  const auto* split = MadeBy<op::Split>(parts.front());
  if (split == nullptr || split->tiling.shape() != tiling.shape()) {
    return std::nullopt;
  }
  const Op& op = ProducerOf(parts.front());
  for (size_t i = 0; i < parts.size(); ++i) {
    const int result = parts[i].id().index() - op.results.front().index();
    if (ProducerOf(parts[i]).id != op.id ||
        split->tiling.windows()[result] != tiling.windows()[i]) {
      return std::nullopt;
    }
  }
  return SourcesOf(parts.front()).front();
}

Value AddConcat(const Tiling& tiling, Values parts) {
  if (parts.size() == 1) return parts.front();
  if (const auto whole = Unsplit(tiling, parts)) return *whole;
  Builder& builder = parts.front().builder();
  Dims shape = tiling.shape();
  std::vector<Box> windows = tiling.windows();
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (std::ranges::all_of(parts, [&](Value part) {
          return part.dim(axis) == shape[axis] &&
                 Unbroadcast(part).dim(axis) == 1;
        })) {
      shape[axis] = 1;
      for (Box& window : windows) window.sizes[axis] = 1;
    }
  }
  if (shape == tiling.shape()) return builder.Add(op::Concat{tiling}, parts);
  for (size_t i = 0; i < parts.size(); ++i) {
    parts[i] = BroadcastTo(Unbroadcast(parts[i]), windows[i].sizes);
  }
  const op::Concat smaller{Tiling::Create(shape, std::move(windows)).value()};
  return BroadcastTo(builder.Add(smaller, parts), tiling.shape());
}

bool KeepsOrder(const Permutation& from, const Dims& shape) {
  Dims moved;
  std::ranges::copy_if(from.sources(), std::back_inserter(moved),
                       [&](int64_t axis) { return shape[axis] != 1; });
  return std::ranges::is_sorted(moved);
}

bool Cancels(const Permutation& from, Value x) {
  const auto* inner = MadeBy<op::Permute>(x);
  return inner != nullptr &&
         KeepsOrder(inner->from.Then(from), SourcesOf(x).front().shape());
}

Value Simplify(const op::Permute& view, Value x) {
  const Permutation& from = view.from;
  const Dims shape = from.Apply(x.shape());
  if (const auto* inner = MadeBy<op::Permute>(x)) {
    return Simplify(op::Permute{inner->from.Then(from)}, SourcesOf(x).front());
  }
  if (KeepsOrder(from, x.shape())) return AddReshape(x, shape);
  if (const Value core = Unbroadcast(x); core != x) {
    return Simplify(op::Broadcast{shape}, Simplify(view, core));
  }
  if (const auto* concat = MadeBy<op::Concat>(x);
      concat != nullptr && concat->tiling.windows().size() <= kMaxConcatParts) {
    Values parts = SourcesOf(x);
    if (std::ranges::all_of(parts, [&](Value p) { return Cancels(from, p); })) {
      const Tiling tiling = concat->tiling.Permuted(from);
      for (Value& part : parts) part = Simplify(view, part);
      return AddConcat(tiling, std::move(parts));
    }
  }
  return x.builder().Add(view, {x});
}

// The part of `slice` that reads `window`: where it lies in the slice's result,
// and as a slice of the window.
std::optional<std::pair<Box, op::Slice>> Within(const op::Slice& slice,
                                                const Box& window) {
  Box box{slice.starts, slice.sizes};
  op::Slice inner = slice;
  for (size_t d = 0; d < slice.sizes.size(); ++d) {
    const int64_t offset = window.origin[d] - slice.starts[d];
    const int64_t step = slice.steps[d];
    const int64_t first = std::max<int64_t>(CeilDiv(offset, step), 0);
    const int64_t end =
        std::min(CeilDiv(offset + window.sizes[d], step), slice.sizes[d]);
    if (first >= end) return std::nullopt;
    box.origin[d] = first;
    box.sizes[d] = inner.sizes[d] = end - first;
    inner.starts[d] = first * step - offset;
  }
  return std::pair(box, inner);
}

// `budget` is how many more parts of concats may be looked at.
Value AddSlice(op::Slice view, Value x, int64_t& budget) {
  const int rank = x.rank();
  if (view.sizes == x.shape()) return x;
  if (Product(view.sizes) == 0) return x.builder().Add(view, {x});
  for (int d = 0; d < rank; ++d) {
    if (view.sizes[d] == 1) view.steps[d] = 1;
  }
  if (const auto* inner = MadeBy<op::Slice>(x)) {
    for (int d = 0; d < rank; ++d) {
      view.starts[d] = inner->starts[d] + view.starts[d] * inner->steps[d];
      view.steps[d] *= inner->steps[d];
    }
    return AddSlice(view, SourcesOf(x).front(), budget);
  }
  if (const Value core = Unbroadcast(x); core != x) {
    const op::Broadcast outer{view.sizes};
    for (int d = 0; d < rank; ++d) {
      if (core.dim(d) != 1) continue;
      view.starts[d] = 0;
      view.sizes[d] = 1;
    }
    return Simplify(outer, AddSlice(view, core, budget));
  }
  const auto* concat = MadeBy<op::Concat>(x);
  if (concat == nullptr || std::ssize(concat->tiling.windows()) > budget) {
    return x.builder().Add(view, {x});
  }
  const Tiling tiling = concat->tiling;
  const Values sources = SourcesOf(x);
  budget -= std::ssize(sources);
  std::vector<Box> windows;
  Values parts;
  for (size_t i = 0; i < sources.size(); ++i) {
    if (const auto piece = Within(view, tiling.windows()[i])) {
      windows.push_back(piece->first);
      parts.push_back(AddSlice(piece->second, sources[i], budget));
    }
  }
  return AddConcat(Tiling::Create(view.sizes, std::move(windows)).value(),
                   std::move(parts));
}

Value Simplify(const op::Slice& view, Value x) {
  int64_t budget = kMaxConcatParts;
  return AddSlice(view, x, budget);
}

Value Simplify(op::Reverse view, Value x) {
  if (const auto* inner = MadeBy<op::Reverse>(x)) {
    Dims axes;
    std::ranges::set_symmetric_difference(view.axes, inner->axes,
                                          std::back_inserter(axes));
    return Simplify(op::Reverse{axes}, SourcesOf(x).front());
  }
  if (const Value core = Unbroadcast(x); core != x) {
    return Simplify(op::Broadcast{x.shape()}, Simplify(view, core));
  }
  Dims axes;
  std::ranges::copy_if(view.axes, std::back_inserter(axes),
                       [&](int64_t axis) { return x.dim(axis) > 1; });
  return Reverse(x, axes);
}

Value Simplify(op::Pad view, Value x) {
  const Dims shape = ViewShape(view, x.shape()).value();
  if (shape == x.shape()) return x;
  if (const auto* inner = MadeBy<op::Pad>(x);
      inner != nullptr && inner->value == view.value) {
    op::Pad both = view;
    for (int d = 0; d < x.rank(); ++d) {
      const int64_t step = view.interior[d] + 1;
      both.low[d] += inner->low[d] * step;
      both.high[d] += inner->high[d] * step;
      both.interior[d] += inner->interior[d] * step;
    }
    // The sums may be over the limit of one pad.
    if (const Value source = SourcesOf(x).front();
        source.elements() > 0 && ViewShape(both, source.shape()).ok()) {
      view = both;
      x = source;
    }
  }
  const Value core = Unbroadcast(x);
  for (int d = 0; d < x.rank(); ++d) {
    if (core.dim(d) != x.dim(d) && shape[d] != x.dim(d)) {
      return x.builder().Add(view, {x});
    }
  }
  return BroadcastTo(x.builder().Add(view, {core}), shape);
}

Values AddSplit(const Tiling& tiling, Value x) {
  const auto* concat = MadeBy<op::Concat>(x);
  if (concat != nullptr && concat->tiling == tiling) return SourcesOf(x);
  const bool as_slices =
      tiling.windows().size() == 1 || Unbroadcast(x) != x ||
      (concat != nullptr && concat->tiling.windows().size() <= kMaxConcatParts);
  if (!as_slices) return x.builder().AddMulti(op::Split{tiling}, {x});
  Values parts;
  for (const Box& window : tiling.windows()) {
    parts.push_back(Simplify(SliceOf(window), x));
  }
  return parts;
}

}  // namespace

Value AddReshape(Value x, const Dims& shape) {
  if (x.shape() == shape) return x;
  if (MadeBy<op::Reshape>(x) != nullptr) x = SourcesOf(x).front();
  const Value core = Unbroadcast(x);
  if (core != x && x.shape() != shape && x.elements() > 0) {
    if (const auto smaller = ReshapedCore(core.shape(), x.shape(), shape)) {
      return Simplify(op::Broadcast{shape}, AddReshape(core, *smaller));
    }
  }
  return Reshape(x, shape);
}

Values AddView(const OpAttrs& view, const Values& operands) {
  const Value x = operands.front();
  if (std::ranges::any_of(operands,
                          [](Value v) { return v.elements() == 0; })) {
    return x.builder().AddMulti(view, operands);
  }
  auto add = [&]<typename T>(const T& attrs) -> Values {
    if constexpr (UnaryView<T>) {
      return {Simplify(attrs, x)};
    } else if constexpr (std::is_same_v<T, op::Concat>) {
      return {AddConcat(attrs.tiling, operands)};
    } else if constexpr (std::is_same_v<T, op::Split>) {
      return AddSplit(attrs.tiling, x);
    } else {
      LOG(FATAL) << T::kName << " is not a view";
    }
  };
  return std::visit(add, view);
}

}  // namespace tilewright
