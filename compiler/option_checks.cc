#include "compiler/option_checks.h"

#include <algorithm>
#include <ranges>
#include <string>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_set.h"
#include "ir/ops.h"
#include "ir/product.h"
#include "support/suggestion.h"
#include "support/text.h"

namespace tilewright {
namespace {

// The lowering checks only the products that a model has.
absl::Status CheckPrecision(Precision precision, const ConvOptions& conv,
                            const Options& options) {
  absl::Status status;
  if (const std::optional<Packing> format = PackingOf(precision))
    status = RequireMode(options.target, *format);
  for (const DType type : {FactorType(precision, options.fp8_format),
                           GradientType(precision, options.fp8_format)}) {
    std::vector<std::string> warnings;
    status.Update(ResolveConvTypes(type, ProductType(type), conv,
                                   options.target, warnings)
                      .status());
  }
  return InContext(status, absl::StrCat("precision ", NameOf(precision)));
}

absl::Status CheckTypes(const Options& options) {
  ABSL_RETURN_IF_ERROR(CheckPasses(options.conv, options.target));
  if (options.precision) {
    ABSL_RETURN_IF_ERROR(
        CheckPrecision(*options.precision, options.conv, options));
  } else if (!options.layer_precisions.empty()) {
    return Invalid("layer_precisions needs a precision for the other layers");
  }
  for (const auto& [glob, precision] : options.layer_precisions) {
    ABSL_RETURN_IF_ERROR(
        InContext(CheckPrecision(precision, {}, options), Quoted(glob)));
  }
  for (const auto& [glob, conv] : options.layer_conv) {
    ABSL_RETURN_IF_ERROR(
        InContext(CheckPasses(conv, options.target), Quoted(glob)));
    std::vector<std::string> warnings;
    ABSL_RETURN_IF_ERROR(
        InContext(ResolveConvTypes(DType::kF32, DType::kF32, conv,
                                   options.target, warnings)
                      .status(),
                  Quoted(glob)));
  }
  if (options.group_size >= 1 && options.group_size <= kMaxElements)
    return absl::OkStatus();
  return Invalid("group_size is ", options.group_size,
                 ", but must be from 1 to ", kMaxElements);
}

bool MultipliesPacked(const Op& op) {
  return IsProduct(op) && UnpackingsOf(op) != Unpackings();
}

absl::Status CheckChips(const Options& options) {
  const int64_t named = std::ssize(options.stages) + 1;
  const int64_t shards = options.shards.value_or(1);
  if (shards < 1 || shards > kMaxChips)
    return Invalid("shards must be from 1 to ", kMaxChips, ", not ", shards);
  const int64_t count = options.chips.value_or(named * shards);
  if (count < 1 || count > kMaxChips)
    return Invalid("chips must be from 1 to ", kMaxChips, ", not ", count);
  if (count % shards != 0)
    return Invalid("chips is ", count, ", which is no multiple of the ", shards,
                   " shards");
  const Parallel parallel = options.parallel.value_or(Parallel::kPipeline);
  if (shards > 1 && options.parallel == Parallel::kPipeline)
    return Invalid("shards is ", shards,
                   ", but parallel is \"pipeline\", which has none");
  const bool may_shard = !options.shards && parallel != Parallel::kPipeline;
  if (named > 1 && (may_shard ? count % named != 0 : count != named * shards))
    return Invalid("the cuts make ", named, " stages, but there are chips for ",
                   count / shards);
  return absl::OkStatus();
}

template <typename T>
absl::Status CheckGlobs(std::string_view option, const ByGlob<T>& settings,
                        std::string_view noun,
                        const std::vector<std::string>& names) {
  const absl::flat_hash_set<std::string_view> exact(names.begin(), names.end());
  for (const std::string& glob : std::views::keys(settings)) {
    if (glob == "*" || exact.contains(glob) ||
        std::ranges::any_of(names, [&](const std::string& name) {
          return MatchesGlob(glob, name);
        }))
      continue;
    return Invalid(option, " has ", Quoted(glob), ", which matches no ", noun,
                   Suggestion(glob, names));
  }
  return absl::OkStatus();
}

absl::Status CheckIoTiles(const Options& options) {
  const int64_t count = options.io_tiles.value_or(0);
  const int64_t group = options.target.io_tile_group();
  if (count == 0) return absl::OkStatus();
  if (group == 0)
    return Invalid("io_tiles is ", count,
                   ", but the target's io_tile_group is 0");
  if (count > 0 && count % group == 0 && count <= options.target.tiles() / 2)
    return absl::OkStatus();
  return Invalid("io_tiles is ", count, ", but must be a multiple of ", group,
                 " that is at most half of the target's ",
                 options.target.tiles(), " tiles");
}

}  // namespace

absl::Status CheckCommonOptions(const Options& options) {
  ABSL_RETURN_IF_ERROR(CheckThreads(options.threads));
  ABSL_RETURN_IF_ERROR(InContext(CheckTarget(options.target), "the target"));
  ABSL_RETURN_IF_ERROR(CheckTypes(options));
  if (options.planning.temporary_bytes.value_or(0) < 0 ||
      options.cache.max_bytes < 0)
    return Invalid("temporary_bytes and cache_bytes can't be negative");
  ABSL_RETURN_IF_ERROR(CheckIoTiles(options));
  return CheckChips(options);
}

absl::Status CheckGlobs(const Options& options,
                        const std::vector<std::string>& weights,
                        const std::vector<std::string>& nodes) {
  absl::Status status =
      CheckGlobs("weights", options.weights, "weight", weights);
  status.Update(
      CheckGlobs("precision", options.layer_precisions, "node", nodes));
  status.Update(
      CheckGlobs("a type of partials", options.layer_conv, "node", nodes));
  return status;
}

absl::Status CheckPins(const PlanOptions& options, const Profile& profile) {
  if (options.pinned.empty() || profile.tiles() == 0) return absl::OkStatus();
  std::vector<std::string> names;
  for (const Profile::Plan& plan : profile.plans())
    names.push_back(plan.name());
  for (const auto& [name, text] : options.pinned) {
    if (absl::c_linear_search(names, name)) continue;
    return Invalid("a plan is pinned for ", Quoted(name),
                   ", but no conv or matmul has that name",
                   Suggestion(name, names));
  }
  return absl::OkStatus();
}

std::vector<std::string> WarningsOfTypes(const Options& options,
                                         const Graph& optimised) {
  std::vector<std::string> warnings;
  const bool has_fp8 = options.Uses(Precision::kFp8);
  if (!has_fp8 && (options.fixed_scales || !options.calibration.empty()))
    warnings.emplace_back(
        "calibration and fixed_scales are for the precision fp8, which no "
        "layer "
        "has");
  auto is_asked = [&](const auto& entry) {
    return entry.second && !(has_fp8 && entry.second == Packing::kFp8);
  };
  if (std::ranges::any_of(options.weights, is_asked) &&
      !HasOp(optimised, [](const Graph&, const Op& op) {
        return op.Is<op::Unpack>() || MultipliesPacked(op);
      }))
    warnings.emplace_back(
        "weights packs nothing here. It packs the floats that convs, matmuls "
        "and gathers read from the file, and in training only frozen ones");
  if (has_fp8 && HasOp(optimised, [&](const Graph&, const Op& op) {
        return MultipliesPacked(op) &&
               UnpackingsOf(op).TypeOf(1, DType::kF32) == DType::kF16 &&
               options.PrecisionOf(op.origin.node) == Precision::kFp8;
      }))
    warnings.emplace_back(
        "layers with packed weights multiply in fp16, not fp8");
  return warnings;
}

}  // namespace tilewright
