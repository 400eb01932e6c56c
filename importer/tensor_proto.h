// Converts element types and tensors to and from ONNX's protos.

#pragma once

#include <cstdint>
#include <filesystem>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "ir/parameter.h"
#include "support/status.h"

namespace onnx {
class SparseTensorProto;
class TensorProto;
}  // namespace onnx

namespace tilewright {

// Protobuf's limit. A larger model keeps its weights in external data.
inline constexpr int64_t kMaxProtoBytes = std::numeric_limits<int32_t>::max();

// Between element types and the values of TensorProto.DataType.
absl::StatusOr<DType> DTypeFromOnnx(int64_t code);
int OnnxTypeCode(DType type);

// "float" or "int64", as in onnxruntime's "tensor(float)".
std::string OnnxTypeName(DType type);
std::string OnnxTypeName(int64_t code);

// Where the bytes of a proto's tensors are.
struct TensorStore {
  // Keeps the protos alive, so that tensors can share their bytes. Without it
  // they are copied.
  std::shared_ptr<const void> owner;
  // The file that the protos came from. External data lies beside it.
  std::optional<std::filesystem::path> file;
  // Whether ReadParameter leaves large external data where it is, and lets any
  // be missing.
  bool is_lazy = false;
};

absl::StatusOr<Parameter> ReadParameter(const onnx::TensorProto& proto,
                                        const TensorStore& store);
absl::StatusOr<Tensor> ReadTensor(const onnx::TensorProto& proto,
                                  const TensorStore& store);
absl::StatusOr<Tensor> ReadTensor(const onnx::SparseTensorProto& proto,
                                  const TensorStore& store);

// Replaces all of a proto but its name, with the data inside it.
void WriteTensor(const Tensor& tensor, onnx::TensorProto& proto);

// Reads the contents of a .pb file.
absl::StatusOr<Tensor> ParseTensorProto(std::string_view bytes);

}  // namespace tilewright
