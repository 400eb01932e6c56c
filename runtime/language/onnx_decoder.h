// An ONNX decoder as a language model: its attention becomes attend ops, so its
// past keys and values stay on the device. The rest of its graph is kept.

#pragma once

#include <filesystem>
#include <memory>

#include "importer/decoder/decoder.h"

namespace tilewright {

// The end tokens and the trained context come from the config files in the
// model's folder, or in the one above a folder named "onnx".
absl::StatusOr<std::unique_ptr<Decoder>> OpenOnnxDecoder(
    const std::filesystem::path& path);

}  // namespace tilewright
