#include "transforms/autodiff/combinations.h"

#include <functional>

#include "transforms/autodiff/windows.h"

namespace tilewright::autodiff {
namespace {

// Which elements of some sources go into which elements of a result.
struct Combination {
  Values sources;
  // The op, with another function and on other sources of the same shapes.
  std::function<Value(Fn, const Values&)> combine;
  // For each element of a source, the sum over the results that it goes into.
  std::function<Value(Value result, size_t source)> spread;
};

// Dividing the product by an element fails where that is zero. Such an element
// gets the product of the others, from results in which it is the only zero.
Values FactorGradients(const Combination& how, Value y, Value g) {
  Values is_zero;
  Values nonzero;
  for (const Value x : how.sources) {
    is_zero.push_back(Cast(Equal(x, 0), DType::kI32));
    nonzero.push_back(Select(Equal(x, 0), Like(x, 1), x));
  }
  const Value for_zeros = Where(Equal(how.combine(Fn::kAdd, is_zero), 1),
                                g * how.combine(Fn::kMul, nonzero));
  Values gradients;
  for (size_t i = 0; i < nonzero.size(); ++i) {
    gradients.push_back(Select(Equal(is_zero[i], 1), how.spread(for_zeros, i),
                               how.spread(g * y, i) / nonzero[i]));
  }
  return gradients;
}

// Only for combinations in which an element goes into one result.
Values ShareAmongExtremes(const Combination& how, Value y, Value g) {
  const DType wide = BitsOf(g.dtype()) < 32 ? DType::kF32 : g.dtype();
  Values hits;
  Values ones;
  for (size_t i = 0; i < how.sources.size(); ++i) {
    hits.push_back(Equal(how.sources[i], how.spread(y, i)));
    ones.push_back(Cast(hits.back(), wide));
  }
  const Value share =
      Cast(Cast(g, wide) / how.combine(Fn::kAdd, ones), g.dtype());
  Values gradients;
  for (size_t i = 0; i < hits.size(); ++i) {
    gradients.push_back(Where(hits[i], how.spread(share, i)));
  }
  return gradients;
}

Values SourceGradients(Fn fn, const Combination& how, const Site& site) {
  const Value g = site.gradients[0];
  if (fn == Fn::kMul) return FactorGradients(how, site.results[0], g);
  if (fn != Fn::kAdd) return ShareAmongExtremes(how, site.results[0], g);
  Values gradients;
  for (size_t i = 0; i < how.sources.size(); ++i) {
    gradients.push_back(how.spread(g, i));
  }
  return gradients;
}

template <typename Attrs>
Values OperandGradient(const Attrs& attrs, const Site& site,
                       const std::function<Value(Value)>& spread) {
  auto combine = [&](Fn fn, const Values& sources) {
    Attrs other = attrs;
    other.fn = fn;
    return site.builder().Add(other, sources);
  };
  return SourceGradients(
      attrs.fn,
      {site.operands, combine, [&](Value y, size_t) { return spread(y); }},
      site);
}

bool IsExtreme(Fn fn) { return fn == Fn::kMax || fn == Fn::kMin; }

// Adds each element of `g` at its entry of `positions` along `axis`.
Value AddAtPositions(Value g, Value positions, int64_t axis) {
  Builder& builder = g.builder();
  const Value lines = MoveAxis(g, axis, -1);
  const Dims flat = {g.elements() / g.dim(axis), g.dim(axis)};
  const Value updates = Reshape(lines, Join({flat, {1}}));
  const Value sums =
      builder.Add(op::Scatter{Fn::kAdd},
                  {Zeros(builder, updates.type()),
                   Reshape(MoveAxis(positions, axis, -1), flat), updates});
  return MoveAxis(Reshape(sums, lines.shape()), -1, axis);
}

// Of the updates that replace one row, only the last counts.
Value KeepLastUpdates(Value rows, Value indices, int64_t table_rows) {
  if (indices.dim(1) == 1) return rows;
  Builder& builder = rows.builder();
  const Value order = Iota(builder, Join({indices.shape(), {1}}), 1);
  const Value last = builder.Add(
      op::Scatter(),
      {Zeros(builder, {DType::kI64, {indices.dim(0), table_rows, 1}}), indices,
       order});
  return Where(Equal(builder.Add(op::Gather(), {last, indices}), order), rows);
}

}  // namespace

Values Backward(const op::Reduce& reduce, const Site& site) {
  const Dims shape = site.operands[0].shape();
  if (IsExtreme(reduce.fn) && site.origin.op_type == "GlobalMaxPool") {
    const Dims ones(shape.size(), 1);
    op::Window window{reduce.fn, ones, ones, ones};
    for (const int64_t axis : reduce.axes) window.sizes[axis] = shape[axis];
    return Backward(window, site);
  }
  return OperandGradient(reduce, site,
                         [&](Value y) { return BroadcastTo(y, shape); });
}

Values Backward(const op::Window& window, const Site& site) {
  const Value x = site.operands[0];
  if (IsExtreme(window.fn)) {
    return {SendToFirstExtremes(window, x, site.results[0], site.gradients[0])};
  }
  return OperandGradient(window, site, [&](Value y) {
    return SpreadOverWindows(window, y, x.shape());
  });
}

Values Backward(const op::Scan& scan, const Site& site) {
  Builder& builder = site.builder();
  const Value x = site.operands[0];
  if (IsExtreme(scan.fn)) {
    const Value records =
        Where(Equal(x, site.results[0]), Iota(builder, x.shape(), scan.axis));
    const Value latest = builder.Add(op::Scan{Fn::kMax, scan.axis}, {records});
    return {AddAtPositions(site.gradients[0], latest, scan.axis)};
  }
  return OperandGradient(scan, site, [&](Value y) {
    return Reverse(
        builder.Add(op::Scan{Fn::kAdd, scan.axis}, {Reverse(y, {scan.axis})}),
        {scan.axis});
  });
}

Values Backward(const op::Sort& sort, const Site& site) {
  return {AddAtPositions(site.gradients[0], site.results[1], sort.axis)};
}

Values Backward(const op::Gather& /*gather*/, const Site& site) {
  Builder& builder = site.builder();
  return {builder.Add(op::Scatter{Fn::kAdd},
                      {Zeros(builder, site.operands[0].type()),
                       site.operands[1], site.gradients[0]})};
}

Values Backward(const op::Scatter& scatter, const Site& site) {
  Builder& builder = site.builder();
  const Value indices = site.operands[1];
  const Value updates = site.operands[2];
  auto combine = [&](std::optional<Fn> fn, const Values& sources) {
    return builder.Add(op::Scatter{fn}, {sources[0], indices, sources[1]});
  };
  auto spread = [&](Value y, size_t source) {
    return source == 0 ? y : builder.Add(op::Gather(), {y, indices});
  };
  if (!scatter.fn) {
    const Value g = site.gradients[0];
    return {combine(std::nullopt, {g, Zeros(builder, updates.type())}), Value(),
            KeepLastUpdates(spread(g, 1), indices, g.dim(1))};
  }
  const Values gradients = SourceGradients(
      *scatter.fn, {{site.operands[0], updates}, combine, spread}, site);
  return {gradients[0], Value(), gradients[1]};
}

}  // namespace tilewright::autodiff
