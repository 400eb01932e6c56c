#include "importer/ops/heads.h"

#include <cmath>

#include "importer/ops/formulas.h"

namespace tilewright::importer {

Value SplitHeads(const Node& node, Value x, int64_t heads) {
  if (!node.Check(x.rank() == 3 && heads > 0 && x.dim(2) % heads == 0,
                  "cannot split ", x.type(), " into ", heads, " heads"))
    return x;
  return MoveAxis(Reshape(x, {x.dim(0), x.dim(1), heads, x.dim(2) / heads}), 2,
                  1);
}

Value MergeHeads(Value x) {
  return Reshape(MoveAxis(x, 1, 2), {x.dim(0), x.dim(2), x.dim(1) * x.dim(3)});
}

Value CausalMask(int64_t queries, int64_t keys, Value offset) {
  Builder& builder = offset.builder();
  return LessEqual(Iota(builder, {1, keys}, 1),
                   Iota(builder, {queries, 1}, 0) + offset);
}

void AttentionSpec::AddBias(Value more) {
  bias = bias ? *bias + Cast(more, bias->dtype()) : Widen(more);
}

void AttentionSpec::HideUnless(Value mask) {
  visible = visible ? *visible & mask : mask;
}

Attended Attend(const Node& node, Value queries, Value keys, Value values,
                const AttentionSpec& spec) {
  const bool fits = queries.rank() == 4 && keys.rank() == 4 &&
                    values.rank() == 4 && keys.dim(0) == queries.dim(0) &&
                    keys.dim(3) == queries.dim(3) && keys.dim(1) > 0 &&
                    queries.dim(1) % keys.dim(1) == 0 &&
                    SubShape(values, 0, 3) == SubShape(keys, 0, 3);
  if (!node.Check(fits, "the queries ", queries.type(), ", keys ", keys.type(),
                  " and values ", values.type(), " don't go together"))
    return {queries, queries, queries, queries, queries};
  const DType type = queries.dtype();
  const Dims shape = Join({SubShape(queries, 0, 3), {keys.dim(2)}});
  // The heads that share a key's head are more rows, so no key is repeated.
  auto grouped = [&](Value x) {
    return Reshape(x, {x.dim(0), keys.dim(1), x.dim(1) / keys.dim(1) * x.dim(2),
                       x.dim(3)});
  };
  const double scale =
      spec.scale.value_or(1 / std::sqrt(static_cast<double>(keys.dim(3))));
  const Value products = Reshape(
      ScaledMatmul(grouped(queries), MoveAxis(keys, 2, 3), scale), shape);
  const Value wide = Widen(products);
  const Value capped =
      spec.softcap > 0 ? Tanh(wide / spec.softcap) * spec.softcap : wide;
  Value masked = capped;
  if (spec.bias)
    masked = masked + BroadcastTo(Cast(*spec.bias, wide.dtype()), shape);
  if (spec.visible)
    masked = Select(BroadcastTo(*spec.visible, shape), masked,
                    Like(masked, -INFINITY));
  Value scores = masked;
  if (spec.sink) {
    scores = Concat({scores, BroadcastTo(Cast(*spec.sink, wide.dtype()),
                                         Join({SubShape(wide, 0, 3), {1}}))},
                    3);
  }
  Value weights = Softmax(scores, 3);
  if (spec.may_hide_all) {
    weights = Select(Equal(Reduce(Fn::kMax, scores, {3}), -INFINITY),
                     Like(weights, 0), weights);
  }
  weights = Slice(weights, 3, 0, keys.dim(2));
  const Value output = Matmul(grouped(Cast(weights, values.dtype())), values);
  return {
      products, Cast(capped, type), Cast(masked, type), Cast(weights, type),
      Cast(Reshape(output, Join({SubShape(queries, 0, 3), {values.dim(3)}})),
           type)};
}

Value Rotate(const Node& node, Value x, Value cosines, Value sines,
             Value positions, bool interleaved) {
  const int64_t pairs = cosines.dim(-1);
  if (!node.Check(cosines.rank() == 2 && sines.shape() == cosines.shape() &&
                      2 * pairs <= x.dim(3),
                  "the tables ", cosines.type(), " and ", sines.type(),
                  " don't fit heads of size ", x.dim(3)))
    return x;
  // A negative position is out of range, and doesn't count from the end.
  positions = Cast(positions, DType::kI64);
  positions =
      Select(Less(positions, 0),
             positions - static_cast<double>(cosines.dim(0)), positions);
  auto rows = [&](Value table) {
    return Widen(Unsqueeze(Take(table, positions, 0), 1));
  };
  const Value cosine = rows(cosines);
  const Value sine = rows(sines);
  const int64_t step = interleaved ? 2 : 1;
  const Value real = Widen(Slice(x, 3, 0, pairs, step));
  const Value imaginary =
      Widen(Slice(x, 3, interleaved ? 1 : pairs, pairs, step));
  Values halves = {real * cosine - imaginary * sine,
                   real * sine + imaginary * cosine};
  const int64_t axis = interleaved ? 4 : 3;
  for (Value& half : halves) half = Unsqueeze(Cast(half, x.dtype()), axis);
  const Value turned =
      Reshape(Concat(halves, axis), Join({SubShape(x, 0, 3), {2 * pairs}}));
  if (2 * pairs == x.dim(3)) return turned;
  return Concat({turned, Slice(x, 3, 2 * pairs, x.dim(3) - 2 * pairs)}, 3);
}

}  // namespace tilewright::importer
