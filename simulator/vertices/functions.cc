#include "simulator/vertices/functions.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <utility>

#include "absl/log/log.h"
#include "simulator/kernels/dispatch.h"
#include "simulator/vertices/lanes.h"

namespace tilewright {
namespace {

Kernels::Elementwise VectorKernel(Fn fn) {
  const Kernels& kernels = BestKernels();
  switch (fn) {
    case Fn::kAdd:
      return kernels.add;
    case Fn::kSub:
      return kernels.sub;
    case Fn::kMul:
      return kernels.mul;
    case Fn::kDiv:
      return kernels.div;
    case Fn::kMax:
      return kernels.max;
    case Fn::kMin:
      return kernels.min;
    case Fn::kSqrt:
      return kernels.sqrt;
    case Fn::kExp:
      return kernels.exp;
    case Fn::kLog:
      return kernels.log;
    case Fn::kSigmoid:
      return kernels.sigmoid;
    case Fn::kTanh:
      return kernels.tanh;
    case Fn::kErf:
      return kernels.erf;
    case Fn::kRound:
      return kernels.round;
    default:
      return nullptr;
  }
}

template <typename T>
T (*LibraryFunction(Fn fn))(T) {
  switch (fn) {
    case Fn::kFloor:
      return [](T x) { return std::floor(x); };
    case Fn::kCeil:
      return [](T x) { return std::ceil(x); };
    case Fn::kRound:
      return [](T x) { return std::rint(x); };
    case Fn::kSqrt:
      return [](T x) { return std::sqrt(x); };
    case Fn::kExp:
      return [](T x) { return std::exp(x); };
    case Fn::kExpm1:
      return [](T x) { return std::expm1(x); };
    case Fn::kLog:
      return [](T x) { return std::log(x); };
    case Fn::kLog1p:
      return [](T x) { return std::log1p(x); };
    case Fn::kSigmoid:
      return [](T x) { return 1 / (1 + std::exp(-x)); };
    case Fn::kTanh:
      return [](T x) { return std::tanh(x); };
    case Fn::kErf:
      return [](T x) { return std::erf(x); };
    case Fn::kSin:
      return [](T x) { return std::sin(x); };
    case Fn::kCos:
      return [](T x) { return std::cos(x); };
    case Fn::kTan:
      return [](T x) { return std::tan(x); };
    case Fn::kAsin:
      return [](T x) { return std::asin(x); };
    case Fn::kAcos:
      return [](T x) { return std::acos(x); };
    case Fn::kAtan:
      return [](T x) { return std::atan(x); };
    case Fn::kSinh:
      return [](T x) { return std::sinh(x); };
    case Fn::kCosh:
      return [](T x) { return std::cosh(x); };
    case Fn::kAsinh:
      return [](T x) { return std::asinh(x); };
    case Fn::kAcosh:
      return [](T x) { return std::acosh(x); };
    case Fn::kAtanh:
      return [](T x) { return std::atanh(x); };
    default:
      LOG(FATAL) << Info(fn).name << " on floats";
  }
}

template <typename T>
T IntegerPower(T base, T exponent) {
  if (std::cmp_less(exponent, 0)) {
    const bool is_unit = base == 1 || std::cmp_equal(base, -1);
    return !is_unit ? 0 : exponent % 2 == 0 ? 1 : base;
  }
  uint64_t power = 1;
  for (int bit = std::bit_width<uint64_t>(exponent) - 1; bit >= 0; --bit) {
    power *= power * ((exponent >> bit & 1) != 0 ? base : 1);
  }
  return static_cast<T>(power);
}

uint64_t Random(uint64_t key, uint64_t counter) {
  auto fold = [](uint64_t x, int shift) { return x ^ x >> shift; };
  const uint64_t state = key + (counter + 1) * 0x9e3779b97f4a7c15;
  return fold(
      fold(fold(state, 30) * 0xbf58476d1ce4e5b9, 27) * 0x94d049bb133111eb, 31);
}

// `each(f)` applies f(a, b) to every lane.
template <typename T, typename Each>
void OnIntegers(Fn fn, Each each) {
  auto negate = [](T a) { return static_cast<T>(-static_cast<uint64_t>(a)); };
  auto shift_of = [](T b) { return std::min<uint64_t>(b, 64); };
  switch (fn) {
    // Dividing the least integer by -1 would trap on the host.
    case Fn::kDiv:
      return each([&](T a, T b) {
        return b == 0 ? 0 : std::cmp_equal(b, -1) ? negate(a) : a / b;
      });
    case Fn::kRem:
      return each(
          [](T a, T b) { return b == 0 || std::cmp_equal(b, -1) ? 0 : a % b; });
    case Fn::kPow:
      return each(IntegerPower<T>);
    case Fn::kNeg:
      return each([&](T a, T) { return negate(a); });
    case Fn::kAbs:
      return each([&](T a, T) { return std::cmp_less(a, 0) ? negate(a) : a; });
    case Fn::kNot:
      return each([](T a, T) { return ~a; });
    case Fn::kAnd:
      return each(std::bit_and<T>());
    case Fn::kOr:
      return each(std::bit_or<T>());
    case Fn::kRandom:
      return each(Random);
    case Fn::kXor:
      return each(std::bit_xor<T>());
    // In two halves, since a shift by 64 is not defined.
    case Fn::kShl:
      return each([&](T a, T b) {
        return a << shift_of(b) / 2 << (shift_of(b) + 1) / 2;
      });
    case Fn::kShr:
      return each([&](T a, T b) {
        return a >> shift_of(b) / 2 >> (shift_of(b) + 1) / 2;
      });
    default:
      LOG(FATAL) << Info(fn).name << " on integers";
  }
}

template <typename T, typename Each>
void OnFloats(Fn fn, Each each) {
  switch (fn) {
    case Fn::kDiv:
      return each(std::divides<T>());
    case Fn::kRem:
      return each([](T a, T b) { return std::fmod(a, b); });
    case Fn::kPow:
      return each([](T a, T b) { return b == 2 ? a * a : std::pow(a, b); });
    case Fn::kNeg:
      return each([](T a, T) { return -a; });
    case Fn::kAbs:
      return each([](T a, T) { return std::fabs(a); });
    default:
      return each([f = LibraryFunction<T>(fn)](T a, T) { return f(a); });
  }
}

template <typename T>
void Arithmetic(Fn fn, const T* a, const T* b, int64_t count, void* result) {
  if constexpr (std::is_same_v<T, float>) {
    if (const Kernels::Elementwise kernel = VectorKernel(fn)) {
      return kernel(a, b, static_cast<float*>(result), count);
    }
    if (fn == Fn::kLt)
      return BestKernels().less(a, b, static_cast<int64_t*>(result), count);
  }
  auto each = [&](auto f) {
    std::transform(a, a + count, b, static_cast<T*>(result), f);
  };
  auto compare = [&](auto f) {
    std::transform(a, a + count, b, static_cast<int64_t*>(result), f);
  };
  switch (fn) {
    case Fn::kEq:
      return compare(std::equal_to<T>());
    case Fn::kLt:
      return compare(std::less<T>());
    case Fn::kLe:
      return compare(std::less_equal<T>());
    case Fn::kSub:
      return each(std::minus<Wrapping<T>>());
    case Fn::kAdd:
    case Fn::kMul:
    case Fn::kMax:
    case Fn::kMin:
      return WithCombiner<T>(fn, each);
    default:
      if constexpr (std::is_integral_v<T>) {
        OnIntegers<T>(fn, each);
      } else {
        OnFloats<T>(fn, each);
      }
  }
}

template <typename From, typename To>
void Cast(const From* lanes, DType from, DType to, int64_t count, To* result) {
  auto each = [&](auto f) { std::transform(lanes, lanes + count, result, f); };
  if (to == DType::kBool) return each([](From x) { return x != 0; });
  if constexpr (std::is_same_v<From, float> && std::is_same_v<To, int64_t>) {
    if (BestKernels().floats_to_integers(lanes, /*adds=*/false, result, count))
      return;
  }
  if constexpr (std::is_same_v<From, int64_t> && std::is_same_v<To, float>) {
    if (IsLane(to) || BitsOf(from) <= 16)
      return BestKernels().integers_to_floats(lanes, result, count);
  }
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    each([&](From x) { return Scalar::FromDouble(to, x).ToInt(); });
  } else if (std::is_same_v<To, float> && !std::is_same_v<From, float> &&
             !IsLane(to)) {
    // Rounding to f32 first would round twice.
    each([&](From x) {
      Scalar value{from};
      Store(from, &x, 1, reinterpret_cast<std::byte*>(&value.bits));
      return value.Cast(to).ToDouble();
    });
  } else {
    each([](From x) { return static_cast<To>(x); });
  }
}

}  // namespace

void CastStochastically(DType to, const float* lanes, const uint64_t* keys,
                        const int64_t* positions, int64_t count,
                        float* result) {
  const bool is_f16 = to == DType::kF16;
  const double largest = Scalar::Highest(to).ToDouble();
  const double least_step = is_f16 ? 0x1p-24 : 0x1p-133;
  const double relative_step = is_f16 ? 0x1p-10 : 0x1p-7;
  constexpr uint32_t kExponentBits = 0x7f800000;
  for (int64_t i = 0; i < count; ++i) {
    const float size = std::fabs(lanes[i]);
    const auto power =
        std::bit_cast<float>(std::bit_cast<uint32_t>(size) & kExponentBits);
    const double step = std::max(power * relative_step, least_step);
    const double whole = std::floor(size / step);
    const double draw =
        static_cast<double>(Random(keys[i], positions[i]) >> 40) * 0x1p-24;
    const double steps = whole + (draw < size / step - whole ? 1 : 0);
    result[i] = size < largest
                    ? std::copysign(static_cast<float>(steps * step), lanes[i])
                    : lanes[i];
  }
  RoundTo(to, result, count);
}

void ApplyFunction(const Instruction& step, DType from,
                   const std::array<const void*, 3>& operands, int64_t count,
                   void* result) {
  WithLane(from, [&]<typename T>(T) {
    auto lanes = [&](int i) { return static_cast<const T*>(operands[i]); };
    if (step.fn == Fn::kSelect && std::is_same_v<T, float>) {
      BestKernels().select(static_cast<const int64_t*>(operands[0]),
                           static_cast<const float*>(operands[1]),
                           static_cast<const float*>(operands[2]),
                           static_cast<float*>(result), count);
    } else if (step.fn == Fn::kSelect) {
      const auto* conditions = static_cast<const int64_t*>(operands[0]);
      for (int64_t i = 0; i < count; ++i) {
        static_cast<T*>(result)[i] =
            conditions[i] != 0 ? lanes(1)[i] : lanes(2)[i];
      }
    } else if (step.fn == Fn::kBitcast) {
      for (int64_t i = 0; i < count; ++i) {
        alignas(8) std::array<std::byte, 8> bits;
        Store(from, lanes(0) + i, 1, bits.data());
        Load(step.type, bits.data(), 1,
             static_cast<std::byte*>(result) + i * LaneBytes(step.type));
      }
    } else if (step.fn == Fn::kCast) {
      WithLane(step.type, [&]<typename To>(To) {
        Cast(lanes(0), from, step.type, count, static_cast<To*>(result));
      });
    } else {
      Arithmetic(step.fn, lanes(0), lanes(Info(step.fn).operands - 1), count,
                 result);
    }
  });
  // These give one of their operands.
  const bool is_exact =
      step.fn == Fn::kSelect || step.fn == Fn::kMax || step.fn == Fn::kMin;
  if (!is_exact) RoundTo(step.type, result, count);
}

}  // namespace tilewright
