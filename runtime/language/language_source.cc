#include "runtime/language/language_source.h"

#include "absl/strings/match.h"
#include "importer/decoder/folder.h"
#include "runtime/language/onnx_decoder.h"
#include "runtime/language/onnx_step.h"
#include "support/files.h"
#include "support/status.h"
#include "support/text.h"

namespace tilewright {
namespace {

namespace fs = std::filesystem;

absl::StatusOr<std::unique_ptr<Decoder>> OpenDecoder(const fs::path& path) {
  if (!Exists(path)) {
    return absl::NotFoundError(
        absl::StrCat("there is no file or folder ", Quoted(path.string()),
                     ". A model from a hub must be downloaded first"));
  }
  if (path.extension() == ".safetensors") {
    return Invalid(Quoted(path.string()),
                   " holds only weights. Give a folder that has config.json, "
                   "and model.safetensors or its shards");
  }
  if (!LanguageSource::IsConfig(path)) return OpenOnnxDecoder(path);
  if (std::error_code ignored; !fs::is_directory(path, ignored))
    return importer::OpenConfig(path);
  // The exporters write a config.json beside their model.onnx.
  if (Exists(path / "model.onnx") && !Exists(path / "model.safetensors") &&
      !Exists(path / "model.safetensors.index.json"))
    return OpenOnnxDecoder(path / "model.onnx");
  return importer::OpenConfig(path / "config.json");
}

}  // namespace

bool LanguageSource::IsConfig(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored) ||
         absl::EndsWithIgnoreCase(path.string(), ".json");
}

bool LanguageSource::HasCache(const Model& model) {
  return HasPastInputs(model);
}

absl::StatusOr<LanguageSource> LanguageSource::Open(const fs::path& path) {
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Decoder> decoder, OpenDecoder(path));
  return LanguageSource(std::move(decoder));
}

const Paths& LanguageSource::files() const { return decoder_->facts().files; }

}  // namespace tilewright
