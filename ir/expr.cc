#include "ir/expr.h"

#include <algorithm>
#include <cmath>

#include "absl/container/inlined_vector.h"

namespace tilewright {
namespace {

bool InDomain(DType type, FnDomain domain) {
  // With no sign and no zero, it only stores scales.
  if (type == DType::kF8E8M0) return domain == FnDomain::kAny;
  switch (domain) {
    case FnDomain::kAny:
      return true;
    case FnDomain::kNumbers:
      return type != DType::kBool;
    case FnDomain::kBits:
      return !IsFloat(type);
    case FnDomain::kIntegers:
      return IsInteger(type);
    case FnDomain::kU64:
      return type == DType::kU64;
    case FnDomain::kFloats:
      break;
  }
  return IsFloat(type);
}

int CopyNeeded(const Expr& from, int at, std::vector<int>& copies, Expr& to) {
  if (copies[at] < 0) {
    Instruction instruction = from.code[at];
    for (int i = 0; i < Info(instruction.fn).operands; ++i) {
      instruction.operands[i] =
          CopyNeeded(from, instruction.operands[i], copies, to);
    }
    copies[at] = to.Add(instruction);
  }
  return copies[at];
}

}  // namespace

std::optional<Fn> ParseFn(std::string_view name) {
  const auto* info = std::ranges::find(kFunctions, name, &FnInfo::name);
  return info == kFunctions.end() ? std::nullopt : std::optional(info->fn);
}

absl::StatusOr<DType> ResultOf(Fn fn, absl::Span<const DType> operands,
                               DType to) {
  const FnInfo& info = Info(fn);
  if (operands.size() != info.operands || operands.empty()) {
    return Invalid(info.name, " takes ", info.operands, " operands, not ",
                   operands.size());
  }
  if (fn == Fn::kStochasticCast) {
    if (operands[0] == DType::kF32 && operands[1] == DType::kU64 &&
        IsHalf(to)) {
      return to;
    }
    return Invalid(info.name, " takes f32 and a u64 key to f16 or bf16, not ",
                   operands[0], " and ", operands[1], " to ", to);
  }
  if (fn == Fn::kSelect) {
    if (operands[0] != DType::kBool) {
      return Invalid("the condition is ", operands[0], ", not bool");
    }
    operands.remove_prefix(1);
  }
  const DType type = operands.front();
  if (type != operands.back()) {
    return Invalid("the operands of ", info.name, " differ in type: ", type,
                   " and ", operands.back());
  }
  if (!InDomain(type, info.domain)) {
    return Invalid(info.name, " does not take ", type);
  }
  if (fn == Fn::kBitcast && BitsOf(type) != BitsOf(to)) {
    return Invalid("cannot bitcast ", type, " to ", to, ": the widths differ");
  }
  if (fn == Fn::kCast || fn == Fn::kBitcast) return to;
  return fn == Fn::kEq || fn == Fn::kLt || fn == Fn::kLe ? DType::kBool : type;
}

Scalar IdentityOf(Fn fn, DType type) {
  if (fn != Fn::kMax && fn != Fn::kMin) {
    return fn == Fn::kMul ? Scalar::FromInt(type, 1) : Scalar{type, 0};
  }
  const Scalar infinity =
      Scalar::FromDouble(type, fn == Fn::kMax ? -INFINITY : INFINITY);
  if (std::isinf(infinity.ToDouble())) return infinity;
  return fn == Fn::kMax ? Scalar::Lowest(type) : Scalar::Highest(type);
}

Expr Expr::Identity(DType type) { return {{{.fn = Fn::kArg, .type = type}}}; }

bool Expr::Uses(Fn fn) const {
  return std::ranges::count(code, fn, &Instruction::fn) > 0;
}

int Expr::Add(const Instruction& instruction) {
  const auto at = std::ranges::find(code, instruction) - code.begin();
  if (at == std::ssize(code)) code.push_back(instruction);
  return static_cast<int>(at);
}

int Expr::Arg(int index, DType type) {
  return Add({Fn::kArg, type, {}, static_cast<uint64_t>(index)});
}

int Expr::Const(Scalar value) {
  return Add({Fn::kConst, value.type, {}, value.bits});
}

int Expr::Inline(const Expr& other, absl::Span<const int> args) {
  std::vector<int> copies;
  for (Instruction instruction : other.code) {
    for (int i = 0; i < Info(instruction.fn).operands; ++i) {
      instruction.operands[i] = copies[instruction.operands[i]];
    }
    copies.push_back(instruction.fn == Fn::kArg ? args[instruction.immediate]
                                                : Add(instruction));
  }
  return copies.back();
}

Expr Expr::Extract(int result) const {
  Expr needed;
  std::vector<int> copies(code.size(), -1);
  CopyNeeded(*this, result, copies, needed);
  return needed;
}

absl::Status Expr::Verify(absl::Span<const DType> args) const {
  if (code.empty() || code.size() > kMaxInstructions) {
    return Invalid("an expression has 1 to ", kMaxInstructions,
                   " instructions, not ", code.size());
  }
  for (int at = 0; at < std::ssize(code); ++at) {
    const auto& [fn, type, operands, immediate] = code[at];
    if (fn == Fn::kArg &&
        (immediate >= args.size() || args[immediate] != type)) {
      return Invalid("there is no argument $", immediate, " of type ", type);
    }
    if (Info(fn).operands == 0) continue;
    absl::InlinedVector<DType, 3> types;
    for (int i = 0; i < Info(fn).operands; ++i) {
      if (operands[i] < 0 || operands[i] >= at) {
        return Invalid(Info(fn).name, " uses a value before it is computed");
      }
      types.push_back(code[operands[i]].type);
    }
    ABSL_ASSIGN_OR_RETURN(const DType result, ResultOf(fn, types, type));
    if (result != type) {
      return Invalid(Info(fn).name, " gives ", result, ", not ", type);
    }
  }
  return absl::OkStatus();
}

}  // namespace tilewright
