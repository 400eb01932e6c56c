#include "optimizer/rounder.h"

#include <utility>

#include "ir/compose.h"

namespace tilewright {

Value Rounder::Round(Value x, DType to) {
  if (!key_ || x.dtype() != DType::kF32 || !IsHalf(to)) return Cast(x, to);
  // In one map, or making this call's key would be a step of its own.
  Expr expr;
  const int value = expr.Arg(0, DType::kF32);
  const int key = expr.Add(
      {Fn::kRandom,
       DType::kU64,
       {expr.Arg(1, DType::kU64), expr.Const({DType::kU64, calls_++})}});
  expr.Add({Fn::kStochasticCast, to, {value, key}});
  return x.builder().Add(op::Map{std::move(expr)},
                         {x, BroadcastTo(*key_, x.shape())});
}

}  // namespace tilewright
