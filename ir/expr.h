// Scalar expressions: what an elementwise op computes for each element.
// Fusing two such ops is composing their expressions.

#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/types/span.h"
#include "ir/dtype.h"
#include "ir/scalar.h"
#include "support/fields.h"
#include "support/status.h"

namespace tilewright {

// X(enumerator, name, operands, types it takes). Saved programs hold the
// positions, so new functions go at the end.
//
// Integers wrap. Integer div truncates, rem has the dividend's sign, and both
// give zero for a zero divisor. A shift by the type's width or more shifts
// every bit out. max and min pass NaN on. round takes ties to even.
//
// random(key, counter) is output number `counter` of SplitMix64 seeded with
// `key`. Being a function, it can't depend on layout, threads or recomputation.
//
// stochastic_cast(x, key) takes an f32 to one of its two neighbours in f16 or
// bf16: the one further from zero if random(key, i) / 2^64, cut to 24 bits, is
// below x's share of the way there. i is the element's row-major index, so only
// a map can hold it. Past the largest value it is a plain cast.
#define TW_FUNCTIONS(X)              \
  X(kArg, "arg", 0, kAny)            \
  X(kConst, "const", 0, kAny)        \
  X(kCast, "cast", 1, kAny)          \
  X(kBitcast, "bitcast", 1, kAny)    \
  X(kSelect, "select", 3, kAny)      \
  X(kEq, "eq", 2, kAny)              \
  X(kLt, "lt", 2, kAny)              \
  X(kLe, "le", 2, kAny)              \
  X(kMax, "max", 2, kAny)            \
  X(kMin, "min", 2, kAny)            \
  X(kAdd, "add", 2, kNumbers)        \
  X(kSub, "sub", 2, kNumbers)        \
  X(kMul, "mul", 2, kNumbers)        \
  X(kDiv, "div", 2, kNumbers)        \
  X(kRem, "rem", 2, kNumbers)        \
  X(kPow, "pow", 2, kNumbers)        \
  X(kNeg, "neg", 1, kNumbers)        \
  X(kAbs, "abs", 1, kNumbers)        \
  X(kNot, "not", 1, kBits)           \
  X(kAnd, "and", 2, kBits)           \
  X(kOr, "or", 2, kBits)             \
  X(kXor, "xor", 2, kBits)           \
  X(kShl, "shl", 2, kIntegers)       \
  X(kShr, "shr", 2, kIntegers)       \
  X(kFloor, "floor", 1, kFloats)     \
  X(kCeil, "ceil", 1, kFloats)       \
  X(kRound, "round", 1, kFloats)     \
  X(kSqrt, "sqrt", 1, kFloats)       \
  X(kExp, "exp", 1, kFloats)         \
  X(kExpm1, "expm1", 1, kFloats)     \
  X(kLog, "log", 1, kFloats)         \
  X(kLog1p, "log1p", 1, kFloats)     \
  X(kSigmoid, "sigmoid", 1, kFloats) \
  X(kTanh, "tanh", 1, kFloats)       \
  X(kErf, "erf", 1, kFloats)         \
  X(kSin, "sin", 1, kFloats)         \
  X(kCos, "cos", 1, kFloats)         \
  X(kTan, "tan", 1, kFloats)         \
  X(kAsin, "asin", 1, kFloats)       \
  X(kAcos, "acos", 1, kFloats)       \
  X(kAtan, "atan", 1, kFloats)       \
  X(kSinh, "sinh", 1, kFloats)       \
  X(kCosh, "cosh", 1, kFloats)       \
  X(kAsinh, "asinh", 1, kFloats)     \
  X(kAcosh, "acosh", 1, kFloats)     \
  X(kAtanh, "atanh", 1, kFloats)     \
  X(kRandom, "random", 2, kU64)      \
  X(kStochasticCast, "stochastic_cast", 2, kFloats)

enum class Fn : uint8_t {
#define TW_ENUMERATOR(enumerator, ...) enumerator,
  TW_FUNCTIONS(TW_ENUMERATOR)
#undef TW_ENUMERATOR
};

enum class FnDomain : uint8_t {
  kAny,
  kNumbers,
  kBits,
  kIntegers,
  kFloats,
  kU64
};

struct FnInfo {
  Fn fn;
  std::string_view name;
  int operands;
  FnDomain domain;
};

inline constexpr std::array kFunctions = {
#define TW_INFO(enumerator, name, operands, domain) \
  FnInfo{Fn::enumerator, name, operands, FnDomain::domain},
    TW_FUNCTIONS(TW_INFO)
#undef TW_INFO
};

constexpr const FnInfo& Info(Fn fn) {
  return kFunctions[static_cast<size_t>(fn)];
}
std::optional<Fn> ParseFn(std::string_view name);

// The type that `fn` gives for these operands. `to` is a cast's target.
absl::StatusOr<DType> ResultOf(Fn fn, absl::Span<const DType> operands,
                               DType to);

// The identity element of `fn` (add, mul, max, min or or): 0 for add, say.
Scalar IdentityOf(Fn fn, DType type);

struct Instruction {
  Fn fn = Fn::kConst;
  DType type = DType::kF32;       // Results are rounded to it.
  std::array<int, 3> operands{};  // Earlier instructions.
  uint64_t immediate = 0;         // kArg: which one. kConst: its bits.
  TW_FIELDS(Instruction, fn, type, operands, immediate)
};

inline constexpr int kMaxInstructions = 256;

// A straight-line program whose result is its last instruction.
struct Expr {
  std::vector<Instruction> code;
  TW_FIELDS(Expr, code)

  // The expression that returns argument 0 unchanged.
  static Expr Identity(DType type);

  bool empty() const { return code.empty(); }
  // Whether it casts an argument, and does no more.
  bool is_cast() const { return code.size() == 2 && code[1].fn == Fn::kCast; }
  bool Uses(Fn fn) const;
  DType type() const { return code.back().type; }

  // These append an instruction, unless an equal one is there already, and
  // return its position.
  int Add(const Instruction& instruction);
  int Arg(int index, DType type);
  int Const(Scalar value);
  // Appends `other`, with the instructions at `args` as its arguments.
  int Inline(const Expr& other, absl::Span<const int> args);

  // Returns only the instructions that `result` needs, in a canonical order.
  Expr Extract(int result) const;

  // Checks the structure and the types, given the arguments' types.
  absl::Status Verify(absl::Span<const DType> args) const;
};

}  // namespace tilewright
