// A language model's files, read and checked, but not yet compiled.

#pragma once

#include <filesystem>
#include <memory>

#include "absl/status/statusor.h"
#include "support/files.h"

namespace tilewright {

class Decoder;
class Model;

// Cheap to copy, and safe to share between threads.
class LanguageSource {
 public:
  // Takes a Hugging Face folder, with or without its weights, or a config file,
  // or an ONNX decoder with past key/value inputs. The weights stay on disk.
  static absl::StatusOr<LanguageSource> Open(const std::filesystem::path& path);

  // Whether a path can be only a language model's: a folder, or a JSON file.
  static bool IsConfig(const std::filesystem::path& path);
  // Whether an ONNX model has inputs for past keys and values.
  static bool HasCache(const Model& model);

  const Paths& files() const;
  const Decoder& decoder() const { return *decoder_; }

 private:
  explicit LanguageSource(std::shared_ptr<const Decoder> decoder)
      : decoder_(std::move(decoder)) {}

  std::shared_ptr<const Decoder> decoder_;
};

}  // namespace tilewright
