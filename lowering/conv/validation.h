// Chooses and checks the types of a conv's or matmul's partial sums.

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/dtype.h"
#include "ir/packing.h"
#include "support/by_glob.h"
#include "support/fields.h"
#include "support/status.h"

namespace tilewright {

class Target;

// What the user asked for. Unset types are f32, or f16 for fp8 inputs.
struct ConvOptions {
  std::optional<DType> partials;  // Within a tile.
  std::optional<DType> inter_tile_partials;
  std::optional<DType> inter_chip_partials;
  // From 1 to 4, for a matrix unit that multiplies a few bits at a time. By
  // default, the fewest that are exact for the weights' format.
  std::optional<int64_t> passes;
  TW_FIELDS(ConvOptions, partials, inter_tile_partials, inter_chip_partials,
            passes)
};

// The options of one node: `all`, but for what the globs that match it set.
ConvOptions ConvOptionsOf(const std::string& node, ConvOptions all,
                          const ByGlob<ConvOptions>& layers);

// An error, which names the presets that would do, unless the target has a
// matrix mode for a block format.
absl::Status RequireMode(const Target& target, Packing format);

struct ConvTypes {
  DType input = DType::kF32;
  DType output = DType::kF32;
  DType partials = DType::kF32;
  DType inter_tile_partials = DType::kF32;
  DType inter_chip_partials = DType::kF32;
  int64_t passes = 0;  // As in vertex::Conv.
  TW_FIELDS(ConvTypes, input, output, partials, inter_tile_partials,
            inter_chip_partials, passes)

  // The type in which a tile sends its partial sums. Widening them first would
  // gain nothing.
  DType sent() const {
    return BitsOf(partials) < BitsOf(inter_tile_partials) ? partials
                                                          : inter_tile_partials;
  }
};

// Floats of up to 32 bits must be types that the target has. Integers and f64
// run in software, and sum in their own type.
//
// Partial sums of lower precision than the output are widened, and fp8 takes
// f16 partial sums. If that overrides an option, it adds a warning, once.
absl::StatusOr<ConvTypes> ResolveConvTypes(DType input, DType output,
                                           const ConvOptions& options,
                                           const Target& target,
                                           std::vector<std::string>& warnings,
                                           const Unpackings& unpack = {});

// An error unless the target's matrix unit can take that many passes.
absl::Status CheckPasses(const ConvOptions& options, const Target& target);

}  // namespace tilewright
