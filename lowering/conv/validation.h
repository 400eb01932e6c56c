// Settles the types in which a conv or matmul sums.

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/dtype.h"
#include "support/fields.h"
#include "support/status.h"

namespace tilewright {

class Target;

// What the user asked for. Unset types are f32, or f16 for fp8 inputs.
struct ConvOptions {
  std::optional<DType> partials;  // Within a tile.
  std::optional<DType> inter_tile_partials;
  std::optional<DType> inter_chip_partials;
  TW_FIELDS(ConvOptions, partials, inter_tile_partials, inter_chip_partials)
};

struct ConvTypes {
  DType input = DType::kF32;
  DType output = DType::kF32;
  DType partials = DType::kF32;
  DType inter_tile_partials = DType::kF32;
  DType inter_chip_partials = DType::kF32;
  TW_FIELDS(ConvTypes, input, output, partials, inter_tile_partials,
            inter_chip_partials)

  // What a tile sends of its own sums. Widening them first would gain nothing.
  DType sent() const {
    return BitsOf(partials) < BitsOf(inter_tile_partials) ? partials
                                                          : inter_tile_partials;
  }
};

// Floats of up to 32 bits must be types that the target has. Integers and f64
// run in software, and sum in their own type.
//
// A partial type narrower than the output is widened, and fp8 takes f16
// partials. Where that changes a type that was set, adds a warning that isn't
// there yet.
absl::StatusOr<ConvTypes> ResolveConvTypes(DType input, DType output,
                                           const ConvOptions& options,
                                           const Target& target,
                                           std::vector<std::string>& warnings);

}  // namespace tilewright
