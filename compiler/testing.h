// A graph whose size the tests of the fitter and the stage cutter can choose.

#pragma once

#include <cstdint>

#include "compiler/options.h"
#include "ir/compose.h"

namespace tilewright {

// Matmuls named "layer0" and so on, from each width to the next, in f32.
inline Graph ChainOfMatmuls(int64_t rows, const Dims& widths) {
  Builder builder;
  Value x = builder.Input("x", {DType::kF32, {1, rows, widths[0]}});
  for (size_t i = 0; i + 1 < widths.size(); ++i) {
    builder.set_origin({absl::StrCat("layer", i), "MatMul"});
    const TensorType weights{DType::kF32, {1, widths[i], widths[i + 1]}};
    x = builder.Add(op::Matmul(), {x, builder.Constant(Tensor(weights))});
  }
  builder.AddOutput("y", x);
  return builder.Finish().value();
}

// 16 tiles of so many KiB each.
inline Options ChipOf(int64_t tile_kib) {
  Options options{.target = LoadTarget("tiny").value()};
  options.target.set_tile_bytes(tile_kib << 10);
  return options;
}

}  // namespace tilewright
