// Opens a Hugging Face model's folder, and checks its weights against its
// config.

#pragma once

#include <filesystem>
#include <memory>

#include "importer/decoder/decoder.h"

namespace tilewright::importer {

// A file named config.json has the weights that lie beside it, if any do. A
// config of another name stands alone.
absl::StatusOr<std::unique_ptr<Decoder>> OpenConfig(
    const std::filesystem::path& config);

}  // namespace tilewright::importer
