#include <algorithm>
#include <cmath>

#include "absl/log/log.h"
#include "backend/host/arithmetic.h"
#include "backend/host/kernels.h"

namespace tilewright::host {
namespace {

double OnFloats(Fn fn, double a, double b) {
  switch (fn) {
    case Fn::kEq:
      return a == b ? 1 : 0;
    case Fn::kLt:
      return a < b ? 1 : 0;
    case Fn::kLe:
      return a <= b ? 1 : 0;
    case Fn::kMax:
      return std::isnan(a) || a > b ? a : b;
    case Fn::kMin:
      return std::isnan(a) || a < b ? a : b;
    case Fn::kAdd:
      return a + b;
    case Fn::kSub:
      return a - b;
    case Fn::kMul:
      return a * b;
    case Fn::kDiv:
      return a / b;
    case Fn::kRem:
      return std::fmod(a, b);
    case Fn::kPow:
      return std::pow(a, b);
    case Fn::kNeg:
      return -a;
    case Fn::kAbs:
      return std::fabs(a);
    case Fn::kFloor:
      return std::floor(a);
    case Fn::kCeil:
      return std::ceil(a);
    case Fn::kRound:
      return std::nearbyint(a);
    case Fn::kSqrt:
      return std::sqrt(a);
    case Fn::kExp:
      return std::exp(a);
    case Fn::kExpm1:
      return std::expm1(a);
    case Fn::kLog:
      return std::log(a);
    case Fn::kLog1p:
      return std::log1p(a);
    case Fn::kSigmoid:
      return 1 / (1 + std::exp(-a));
    case Fn::kTanh:
      return std::tanh(a);
    case Fn::kErf:
      return std::erf(a);
    case Fn::kSin:
      return std::sin(a);
    case Fn::kCos:
      return std::cos(a);
    case Fn::kTan:
      return std::tan(a);
    case Fn::kAsin:
      return std::asin(a);
    case Fn::kAcos:
      return std::acos(a);
    case Fn::kAtan:
      return std::atan(a);
    case Fn::kSinh:
      return std::sinh(a);
    case Fn::kCosh:
      return std::cosh(a);
    case Fn::kAsinh:
      return std::asinh(a);
    case Fn::kAcosh:
      return std::acosh(a);
    case Fn::kAtanh:
      return std::atanh(a);
    default:
      LOG(FATAL) << Info(fn).name << " on floats";
  }
}

// Wide enough for both i64 and u64. Results wrap when they are narrowed.
using Int = __int128;

Int Power(Int base, Int exponent) {
  // The reciprocal truncates to zero, unless the base is 1 or -1.
  if (exponent < 0 && base * base != 1) return 0;
  uint64_t result = 1;
  auto square = static_cast<uint64_t>(base);
  for (auto bits = static_cast<uint64_t>(exponent); bits != 0; bits >>= 1) {
    if ((bits & 1) != 0) result *= square;
    square *= square;
  }
  return result;
}

uint64_t SplitMix64(uint64_t seed, uint64_t position) {
  uint64_t z = seed + (position + 1) * 0x9e3779b97f4a7c15;
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
  z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
  return z ^ (z >> 31);
}

Int OnInts(Fn fn, Int a, Int b) {
  const int shift = b < 0 || b > 64 ? 64 : static_cast<int>(b);
  switch (fn) {
    case Fn::kEq:
      return a == b ? 1 : 0;
    case Fn::kLt:
      return a < b ? 1 : 0;
    case Fn::kLe:
      return a <= b ? 1 : 0;
    case Fn::kMax:
      return std::max(a, b);
    case Fn::kMin:
      return std::min(a, b);
    case Fn::kAdd:
      return a + b;
    case Fn::kSub:
      return a - b;
    case Fn::kMul:
      return static_cast<uint64_t>(a) * static_cast<uint64_t>(b);
    case Fn::kDiv:
      return b == 0 ? 0 : a / b;
    case Fn::kRem:
      return b == 0 ? 0 : a % b;
    case Fn::kPow:
      return Power(a, b);
    case Fn::kNeg:
      return -a;
    case Fn::kAbs:
      return a < 0 ? -a : a;
    case Fn::kNot:
      return ~a;
    case Fn::kAnd:
      return a & b;
    case Fn::kOr:
      return a | b;
    case Fn::kXor:
      return a ^ b;
    case Fn::kShl:
      return a << shift;
    case Fn::kRandom:
      return SplitMix64(a, b);
    case Fn::kShr:
      return a >> shift;
    default:
      LOG(FATAL) << Info(fn).name << " on integers";
  }
}

Int Widen(Scalar x) {
  return x.type == DType::kU64 ? Int{x.bits} : Int{x.ToInt()};
}

// The codes of one sign ascend with the magnitude.
Scalar RoundAtRandom(Scalar x, DType to, uint64_t random) {
  auto size = [](Scalar value) { return std::fabs(value.ToDouble()); };
  Scalar low = x.Cast(to);
  if (std::isnan(size(x)) || size(x) >= size(Scalar::Highest(to))) return low;
  if (size(low) > size(x)) --low.bits;
  const Scalar high{to, low.bits + 1};
  const double share = (size(x) - size(low)) / (size(high) - size(low));
  return static_cast<double>(random >> 40) * 0x1p-24 < share ? high : low;
}

}  // namespace

Scalar Apply(Fn fn, DType result, Scalar a, Scalar b) {
  if (fn == Fn::kCast) return a.Cast(result);
  if (fn == Fn::kBitcast) return {result, a.bits};
  if (IsFloat(a.type)) {
    return Scalar::FromDouble(result, OnFloats(fn, a.ToDouble(), b.ToDouble()));
  }
  const auto value = static_cast<int64_t>(OnInts(fn, Widen(a), Widen(b)));
  return Scalar::FromInt(result, result == DType::kBool ? value & 1 : value);
}

Tensor Compute(const op::Map& op, Operands in, const Dims& shape) {
  Tensor out({op.expr.type(), shape});
  std::vector<Scalar> values(op.expr.code.size());
  for (int64_t i = 0, count = out.elements(); i < count; ++i) {
    Poll();
    for (size_t at = 0; at < values.size(); ++at) {
      const auto& [fn, type, operands, immediate] = op.expr.code[at];
      const auto [a, b, c] = operands;
      if (fn == Fn::kArg) {
        values[at] = in[immediate].Get(i);
      } else if (fn == Fn::kConst) {
        values[at] = {type, immediate};
      } else if (fn == Fn::kSelect) {
        values[at] = values[values[a].bits != 0 ? b : c];
      } else if (fn == Fn::kStochasticCast) {
        values[at] =
            RoundAtRandom(values[a], type, SplitMix64(values[b].bits, i));
      } else {
        values[at] = Apply(fn, type, values[a], values[b]);
      }
    }
    out.Set(i, values.back());
  }
  return out;
}

}  // namespace tilewright::host
