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

// The fewest passes that would multiply two numbers of the weights' format
// exactly.
int64_t PassesFor(const Target& target, const MatrixUse& use,
                  const Unpackings& unpack) {
  if (use.mode == nullptr || !HasPasses(target)) return 1;
  const DType type =
      unpack.weights && use.reads[1] ? unpack.weights->from : use.unpacked;
  if (use.mode->partials() == "i32" || use.mode->input() == "f32") return 1;
  // A block float's code has a sign, and a magnitude with no hidden bit.
  const int64_t bits = IsInteger(type)       ? BitsOf(type) - 1
                       : BitsOf(type) <= 8   ? BitsOf(type) / 2
                       : type == DType::kF16 ? 11
                                             : 8;
  return 1 + (bits > target.matrix().weight_bits() ? 1 : 0) +
         (bits > target.matrix().input_bits() ? 2 : 0);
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

namespace {

// MatrixUseOf, but for the passes.
MatrixUse ModeUse(const Target& target, DType type, DType partials,
                  const Unpackings& unpack) {
  MatrixUse use = VectorUseOf(type, unpack);
  if (unpack.input && unpack.weights && use.exact_terms > 0)
    return IntegerUse(target, *unpack.input, *unpack.weights, use);
  use.mode = FindMatrixMode(target, type, partials);
  if (use.mode == nullptr && type == DType::kF32 && target.has_matrix()) {
    use.mode = FindMatrixMode(target, DType::kBF16, partials);
    use.splits = use.mode != nullptr;
    return use;
  }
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

}  // namespace

MatrixUse MatrixUseOf(const Target& target, DType type, DType partials,
                      const Unpackings& unpack, int64_t passes) {
  // Of the nine products of pieces, three are too small to matter.
  constexpr int64_t kProductsOfPieces = 6;
  MatrixUse use = ModeUse(target, type, partials, unpack);
  use.passes = passes > 0 ? passes : PassesFor(target, use, unpack);
  if (use.splits) use.passes *= kProductsOfPieces;
  return use;
}

bool IsStationary(const Target& target) {
  return target.matrix().kind() == "stationary";
}

bool HasPasses(const Target& target) {
  return target.matrix().has_input_bits();
}

bool HasModeFor(const Target& target, Packing format) {
  return std::ranges::any_of(
      target.matrix_modes(),
      [&](const MatrixMode& mode) { return mode.input() == NameOf(format); });
}

}  // namespace tilewright
