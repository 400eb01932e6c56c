#include "importer/file_kind.h"

#include <algorithm>
#include <array>
#include <cstddef>

#include "absl/strings/ascii.h"

namespace tilewright {
namespace {

struct Signature {
  size_t offset;
  std::string_view magic;
  std::string_view description;
};

constexpr auto kSignatures = std::to_array<Signature>({
    {0, "version https://git-lfs",
     "it is a Git LFS pointer. Run `git lfs pull` to fetch the model"},
    {0, "PK\x03\x04",
     "it is a zip archive, as PyTorch saves. Export the model with "
     "torch.onnx.export"},
    {0, "\x1f\x8b", "it is a gzip archive. Unpack it first"},
    {257, "ustar", "it is a tar archive. Unpack it first"},
    {0, "\x89HDF", "it is an HDF5 file, as Keras saves. Convert it to ONNX"},
    {0, "\x93NUMPY", "it is a numpy array"},
    {0, "TWEXECU\n",
     "it is an executable. One can only be run or estimated, and only from its "
     "file"},
    {0, "TWCHKPT\n",
     "it is a checkpoint. Give the model, and resume from this"},
    {0, "GGUF", "it is a GGUF file"},
    {4, "TFL3", "it is a TensorFlow Lite model. Convert it to ONNX"},
    {4, "ORTM", "it is in onnxruntime's own format. Use the .onnx file"},
    {8, "{\"",
     "it looks like a safetensors file, which holds weights but no graph. "
     "Export the model to ONNX"},
    {0, "\x80",
     "it looks like a Python pickle, as PyTorch saves. Export the model with "
     "torch.onnx.export"},
    // Field 1 of a ModelProto, the IR version, comes first.
    {0, "\x08", "it begins like one, but is cut off or damaged"},
});

}  // namespace

std::string_view DescribeNonModel(std::string_view bytes) {
  if (bytes.empty()) return "it is empty";
  const std::string_view head = bytes.substr(0, 512);
  const bool is_text = std::ranges::all_of(head, [](unsigned char c) {
    return !absl::ascii_iscntrl(c) || absl::ascii_isspace(c);
  });
  for (const auto& [offset, magic, description] : kSignatures) {
    if (offset < head.size() && head.substr(offset).starts_with(magic) &&
        (!is_text || offset == 0)) {
      return description;
    }
  }
  if (!is_text) return "its format is unknown";
  const std::string_view text = absl::StripLeadingAsciiWhitespace(head);
  if (text.starts_with('<')) {
    return "it looks like an HTML page. Download the raw file instead";
  }
  return text.starts_with('{') ? "it looks like JSON" : "it looks like text";
}

}  // namespace tilewright
