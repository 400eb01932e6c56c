#include "lowering/conv/validation.h"

#include "absl/algorithm/container.h"
#include "absl/functional/function_ref.h"
#include "backend/machine/matrix_use.h"
#include "backend/target.h"
#include "support/text.h"

namespace tilewright {
namespace {

// An error, which names the presets that would do, unless `target` has `what`.
absl::Status Require(const Target& target, std::string_view what,
                     absl::FunctionRef<bool(const Target&)> has) {
  if (has(target)) return absl::OkStatus();
  std::vector<std::string> others = PresetNames();
  std::erase_if(others, [&](const std::string& name) {
    return !has(LoadTarget(name).value());
  });
  return Invalid(
      "the target ", Quoted(target.name()), " has no ", what,
      others.empty() ? "" : ". Presets that do: ", QuotedList(others));
}

absl::Status RequireType(const Target& target, DType type) {
  return Require(
      target, absl::StrCat(type, " arithmetic"), [&](const Target& one) {
        return type == DType::kF32 ||
               absl::c_any_of(one.matrix_modes(), [&](const MatrixMode& mode) {
                 return mode.input() == Info(type).name ||
                        mode.partials() == Info(type).name;
               });
      });
}

}  // namespace

ConvOptions ConvOptionsOf(const std::string& node, ConvOptions all,
                          const ByGlob<ConvOptions>& layers) {
  for (const auto& [glob, own] : layers) {
    if (!MatchesGlob(glob, node)) continue;
    ForEachField(
        all,
        [](std::string_view, auto& value, const auto& asked) {
          value = asked ? asked : value;
        },
        own);
  }
  return all;
}

absl::Status RequireMode(const Target& target, Packing format) {
  return Require(target, absl::StrCat(NameOf(format), " arithmetic"),
                 [&](const Target& one) { return HasModeFor(one, format); });
}

absl::Status CheckPasses(const ConvOptions& options, const Target& target) {
  if (!options.passes) return absl::OkStatus();
  if (*options.passes < 1 || *options.passes > kExactPasses)
    return Invalid("passes is ", *options.passes, ", but must be from 1 to ",
                   kExactPasses);
  return Require(target, "matrix unit that works in passes", HasPasses);
}

absl::StatusOr<ConvTypes> ResolveConvTypes(DType input, DType output,
                                           const ConvOptions& options,
                                           const Target& target,
                                           std::vector<std::string>& warnings,
                                           const Unpackings& unpack) {
  if (!IsFloat(input) || input == DType::kF64) {
    return ConvTypes{input, output, output, output, output};
  }
  if (IsFp8(input) && output != DType::kF16) {
    return Invalid("a product of ", input, " must give f16, not ", output);
  }
  ConvTypes types{input, output};
  ABSL_RETURN_IF_ERROR(RequireType(target, input));
  ABSL_RETURN_IF_ERROR(RequireType(target, output));

  auto warn = [&](const std::string& warning) {
    if (!absl::c_linear_search(warnings, warning)) warnings.push_back(warning);
  };
  absl::Status status;
  auto resolve = [&](std::string_view name, std::optional<DType> asked,
                     DType& type) {
    if (asked) status.Update(InContext(RequireType(target, *asked), name));
    type = IsFp8(input) ? DType::kF16 : asked.value_or(DType::kF32);
    // Neither of f16 and bf16 holds the other.
    if (type != output && BitsOf(type) <= BitsOf(output)) {
      type = BitsOf(type) < BitsOf(output) ? output : DType::kF32;
    }
    if (!asked || asked == type) return;
    warn(absl::StrCat(name, " is ", *asked, ", but products of ", input,
                      " sum in ", type, " instead"));
  };
  resolve("partials", options.partials, types.partials);
  resolve("inter_tile_partials", options.inter_tile_partials,
          types.inter_tile_partials);
  resolve("inter_chip_partials", options.inter_chip_partials,
          types.inter_chip_partials);
  ABSL_RETURN_IF_ERROR(status);
  // Every tile has an f32 vector unit, even with no matrix unit.
  ABSL_RETURN_IF_ERROR(Require(
      target,
      absl::StrCat(input, " products with ", types.partials, " partials"),
      [&](const Target& one) {
        return input == DType::kF32 ||
               FindMatrixMode(one, input, types.partials) != nullptr;
      }));
  const MatrixUse use = MatrixUseOf(target, input, types.partials, unpack);
  if (use.splits) {
    warn(
        "the target has no fp32 matrix mode, so each fp32 conv or matmul takes "
        "the time of six in bf16. The precision bf16 is faster");
  }
  if (HasPasses(target) && input != DType::kF32) {
    types.passes = options.passes.value_or(use.passes);
  } else if (options.passes) {
    warn("passes does not apply to convs and matmuls in fp32");
  }
  return types;
}

}  // namespace tilewright
