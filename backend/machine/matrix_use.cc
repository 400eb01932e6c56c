#include "backend/machine/matrix_use.h"

#include <algorithm>
#include <limits>

#include "backend/target.h"

namespace tilewright {
namespace {

// Whether a mode multiplies these integers exactly. An integer mode takes
// signed and unsigned codes alike, and subtracts their zero points itself.
bool IsExact(const MatrixMode& mode, const Unpacking& a, const Unpacking& b) {
  const std::optional<DType> input = ParseDType(mode.input());
  if (!input) return false;
  if (IsInteger(*input))
    return BitsOf(*input) >= std::max(BitsOf(a.from), BitsOf(b.from));
  // bf16 is the coarsest of these, and it holds every integer up to 256.
  return BitsOf(*input) >= 16 && ParseDType(mode.partials()) == DType::kF32;
}

MatrixUse IntegerUse(const Target& target, const Unpacking& a,
                     const Unpacking& b, MatrixUse use) {
  std::pair<int64_t, bool> best;  // The rate, and whether it needs no floats.
  for (const MatrixMode& mode : target.matrix_modes()) {
    if (!IsExact(mode, a, b)) continue;
    const DType input = ParseDType(mode.input()).value_or(DType::kF32);
    const std::pair<int64_t, bool> own(mode.macs_per_cycle(), IsInteger(input));
    if (own <= best) continue;
    best = own;
    use.mode = &mode;
    use.unpacked = input;
  }
  return best.second ? MatrixUse{.mode = use.mode, .unpacked = use.unpacked}
                     : use;
}

}  // namespace

int64_t ExactTerms(const Unpackings& unpack) {
  if (!unpack.input || !unpack.weights || unpack.input->to != DType::kI32)
    return 0;
  return (int64_t{1} << std::numeric_limits<float>::digits) /
         (unpack.input->largest() * unpack.weights->largest());
}

MatrixUse VectorUseOf(DType type, const Unpackings& unpack) {
  const int64_t terms = ExactTerms(unpack);
  return {.reads = {!unpack.input, !unpack.weights},
          .unpacked = terms > 0 ? DType::kF32 : type,
          .exact_terms = terms};
}

MatrixUse MatrixUseOf(const Target& target, DType type, DType partials,
                      const Unpackings& unpack) {
  MatrixUse use = VectorUseOf(type, unpack);
  if (unpack.input && unpack.weights && use.exact_terms > 0)
    return IntegerUse(target, *unpack.input, *unpack.weights, use);
  use.mode = FindMatrixMode(target, type, partials);
  // The format of the wider operand sets the rate.
  std::optional<Packing> widest;
  int formats = 0;
  for (const size_t i : {0, 1}) {
    const std::optional<Unpacking>& how = unpack[i];
    const std::optional<Packing> format =
        how ? how->block_format() : std::nullopt;
    if (!format || !HasModeFor(target, *format)) continue;
    use.reads[i] = true;
    ++formats;
    if (!widest || BitsOf(CodeType(*format)) > BitsOf(CodeType(*widest)))
      widest = format;
  }
  if (widest && formats == 2) {
    if (const MatrixMode* own =
            FindMatrixModeFor(target, NameOf(*widest), partials))
      use.mode = own;
  }
  return use;
}

bool HasModeFor(const Target& target, Packing format) {
  return std::ranges::any_of(
      target.matrix_modes(),
      [&](const MatrixMode& mode) { return mode.input() == NameOf(format); });
}

}  // namespace tilewright
