#include "importer/tensor_proto.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "importer/external_data.h"
#include "onnx/onnx_pb.h"
#include "support/arithmetic.h"
#include "support/text.h"

namespace tilewright {
namespace {

using Proto = onnx::TensorProto;

constexpr auto kCodes = std::to_array<std::pair<DType, int>>({
    {DType::kBool, Proto::BOOL},
    {DType::kI2, Proto::INT2},
    {DType::kI4, Proto::INT4},
    {DType::kI8, Proto::INT8},
    {DType::kI16, Proto::INT16},
    {DType::kI32, Proto::INT32},
    {DType::kI64, Proto::INT64},
    {DType::kU2, Proto::UINT2},
    {DType::kU4, Proto::UINT4},
    {DType::kU8, Proto::UINT8},
    {DType::kU16, Proto::UINT16},
    {DType::kU32, Proto::UINT32},
    {DType::kU64, Proto::UINT64},
    {DType::kF4E2M1, Proto::FLOAT4E2M1},
    {DType::kF8E4M3FN, Proto::FLOAT8E4M3FN},
    {DType::kF8E4M3FNUZ, Proto::FLOAT8E4M3FNUZ},
    {DType::kF8E5M2, Proto::FLOAT8E5M2},
    {DType::kF8E5M2FNUZ, Proto::FLOAT8E5M2FNUZ},
    {DType::kF8E8M0, Proto::FLOAT8E8M0},
    {DType::kBF16, Proto::BFLOAT16},
    {DType::kF16, Proto::FLOAT16},
    {DType::kF32, Proto::FLOAT},
    {DType::kF64, Proto::DOUBLE},
});
static_assert(kCodes.size() == kDTypes.size());

// ONNX packs the types under 8 bits, but for bool.
int ElementsPerByte(DType type) {
  return type == DType::kBool ? 1 : std::max(1, 8 / BitsOf(type));
}

// A tensor's bytes as ONNX lays them out, typed as they can be shared.
TensorType StoredType(const TensorType& type) {
  if (BitsOf(type.dtype) >= 8) return type;
  return {DType::kU8, {CeilDiv(type.elements(), ElementsPerByte(type.dtype))}};
}

Tensor Unpack(Tensor stored, const TensorType& type) {
  if (stored.type() == type) return stored;
  const int per_byte = ElementsPerByte(type.dtype);
  const int bits = 8 / per_byte;
  const absl::Span<const uint8_t> bytes = stored.As<uint8_t>();
  Tensor tensor(type);
  for (int64_t i = 0, count = type.elements(); i < count; ++i) {
    const int code =
        (bytes[i / per_byte] >> (i % per_byte * bits)) & ((1 << bits) - 1);
    tensor.mutable_data()[i] = static_cast<std::byte>(
        type.dtype == DType::kBool ? std::min(code, 1) : code);
  }
  return tensor;
}

std::string Pack(const Tensor& tensor) {
  const int per_byte = ElementsPerByte(tensor.dtype());
  if (per_byte == 1) return std::string(tensor.bytes());
  const int bits = 8 / per_byte;
  const absl::Span<const uint8_t> codes = tensor.As<uint8_t>();
  std::string bytes(StoredType(tensor.type()).bytes(), '\0');
  for (size_t i = 0; i < codes.size(); ++i) {
    const int code = codes[i] & ((1 << bits) - 1);
    char& byte = bytes[i / per_byte];
    byte = static_cast<char>(byte | (code << (i % per_byte * bits)));
  }
  return bytes;
}

absl::StatusOr<Tensor> Share(std::string_view bytes, const TensorType& type,
                             const TensorStore& store) {
  if (std::ssize(bytes) != type.bytes()) {
    return Invalid("it has ", bytes.size(), " bytes of data, but its type and ",
                   "shape need ", type.bytes());
  }
  if (store.owner == nullptr || bytes.empty()) {
    return Tensor::FromBytes(type, bytes);
  }
  // Nothing writes to a tensor once it is made.
  auto* data = reinterpret_cast<std::byte*>(const_cast<char*>(bytes.data()));
  return Tensor(type, std::shared_ptr<std::byte>(store.owner, data));
}

// A typed field holds each element's bits, in a type that may be wider.
template <typename T>
absl::StatusOr<Tensor> FromField(
    const google::protobuf::RepeatedField<T>& field, const TensorType& type,
    const TensorStore& store) {
  if (field.size() != type.elements()) {
    return Invalid("it has ", field.size(), " values, but its shape needs ",
                   type.elements());
  }
  const auto* bytes = reinterpret_cast<const char*>(field.data());
  const int64_t width = BytesOf(type.dtype);
  if (width == sizeof(T)) {
    return Share({bytes, field.size() * sizeof(T)}, type, store);
  }
  Tensor tensor(type);
  auto* narrow = reinterpret_cast<char*>(tensor.mutable_data());
  for (int64_t i = 0; i < field.size(); ++i) {
    std::copy_n(bytes + i * sizeof(T), width, narrow + i * width);
  }
  return tensor;
}

absl::StatusOr<Parameter> FromFile(const Proto& proto, const TensorType& type,
                                   const TensorStore& store) {
  ExternalData data;
  for (const auto& entry : proto.external_data()) {
    if (entry.key() == "location") data.location = entry.value();
    if (entry.key() != "offset" && entry.key() != "length") continue;
    int64_t& number =
        entry.key() == "offset" ? data.offset : data.length.emplace();
    if (!absl::SimpleAtoi(entry.value(), &number) || number < 0) {
      return Invalid("the ", entry.key(), " of its external data is ",
                     Quoted(entry.value()), ", not a number of bytes");
    }
  }
  // As in onnxruntime, a length of zero is one that was left out.
  if (data.length == 0) data.length.reset();
  if (!store.file) {
    return Parameter::Missing(
        proto.name(), type,
        Invalid("its data is in the file ", Quoted(data.location),
                ", which can be found only when the model is given by its ",
                "path, not as bytes"));
  }
  return OpenExternalData(*store.file, data, proto.name(), type);
}

absl::StatusOr<Tensor> ReadStored(const Proto& proto, const TensorType& type,
                                  const TensorStore& store) {
  if (proto.data_location() == Proto::EXTERNAL) {
    ABSL_ASSIGN_OR_RETURN(const Parameter stored, FromFile(proto, type, store));
    return stored.Read();
  }
  if (!proto.raw_data().empty()) return Share(proto.raw_data(), type, store);
  switch (type.dtype) {
    case DType::kF32:
      return FromField(proto.float_data(), type, store);
    case DType::kF64:
      return FromField(proto.double_data(), type, store);
    case DType::kI64:
      return FromField(proto.int64_data(), type, store);
    case DType::kU32:
    case DType::kU64:
      return FromField(proto.uint64_data(), type, store);
    default:
      return FromField(proto.int32_data(), type, store);
  }
}

absl::StatusOr<TensorType> TypeOf(const Proto& proto) {
  ABSL_ASSIGN_OR_RETURN(const DType dtype, DTypeFromOnnx(proto.data_type()));
  TensorType type{dtype, {proto.dims().begin(), proto.dims().end()}};
  ABSL_RETURN_IF_ERROR(CheckHostTensor(type));
  return type;
}

}  // namespace

absl::StatusOr<DType> DTypeFromOnnx(int64_t code) {
  for (const auto& [type, own_code] : kCodes) {
    if (own_code == code) return type;
  }
  return Unsupported("the element type ", OnnxTypeName(code),
                     " is not supported");
}

int OnnxTypeCode(DType type) {
  return std::ranges::find(kCodes, type, &std::pair<DType, int>::first)->second;
}

std::string OnnxTypeName(DType type) {
  return OnnxTypeName(OnnxTypeCode(type));
}

std::string OnnxTypeName(int64_t code) {
  if (code < 0 || code > Proto::DataType_MAX) return absl::StrCat(code);
  return absl::AsciiStrToLower(
      Proto::DataType_Name(static_cast<Proto::DataType>(code)));
}

absl::StatusOr<Parameter> ReadParameter(const Proto& proto,
                                        const TensorStore& store) {
  if (store.is_lazy && proto.data_location() == Proto::EXTERNAL) {
    ABSL_ASSIGN_OR_RETURN(const TensorType type, TypeOf(proto));
    ABSL_ASSIGN_OR_RETURN(Parameter stored,
                          FromFile(proto, StoredType(type), store));
    if (stored.is_missing() || !IsSmall(type)) {
      if (stored.type() == type) return stored;
      auto unpack = [type](absl::Span<const Tensor> in) {
        return Unpack(in[0], type);
      };
      return Parameter::Derived(type, {"unpack", {stored}, unpack});
    }
  }
  ABSL_ASSIGN_OR_RETURN(Tensor held, ReadTensor(proto, store));
  return Parameter(std::move(held), proto.name());
}

absl::StatusOr<Tensor> ReadTensor(const Proto& proto,
                                  const TensorStore& store) {
  ABSL_ASSIGN_OR_RETURN(const TensorType type, TypeOf(proto));
  ABSL_ASSIGN_OR_RETURN(Tensor stored,
                        ReadStored(proto, StoredType(type), store));
  return Unpack(std::move(stored), type);
}

absl::StatusOr<Tensor> ReadTensor(const onnx::SparseTensorProto& proto,
                                  const TensorStore& store) {
  ABSL_ASSIGN_OR_RETURN(const Tensor values, ReadTensor(proto.values(), store));
  ABSL_ASSIGN_OR_RETURN(const Tensor indices,
                        ReadTensor(proto.indices(), store));
  const TensorType type{values.dtype(),
                        {proto.dims().begin(), proto.dims().end()}};
  ABSL_RETURN_IF_ERROR(CheckHostTensor(type));
  if (type.bytes() > kMaxProtoBytes)
    return Invalid("it is sparse, and as a dense ", type,
                   " over the limit of 2 GiB");
  // An index is a position in the flattened tensor, or one for each axis.
  const Dims sizes =
      indices.shape().size() == 1 ? Dims{type.elements()} : type.shape;
  if (indices.elements() != values.elements() * std::ssize(sizes)) {
    return Invalid("its indices ", indices.type(), " do not match its values ",
                   values.type());
  }
  Tensor dense(type);
  int64_t next = 0;
  for (int64_t i = 0; i < values.elements(); ++i) {
    int64_t position = 0;
    for (const int64_t size : sizes) {
      const int64_t index = indices.Get(next++).ToInt();
      if (index < 0 || index >= size) {
        return Invalid("its index ", index, " is out of range for ", type);
      }
      position = position * size + index;
    }
    dense.Set(position, values.Get(i));
  }
  return dense;
}

void WriteTensor(const Tensor& tensor, Proto& proto) {
  Proto fresh;
  fresh.set_name(proto.name());
  fresh.set_data_type(OnnxTypeCode(tensor.dtype()));
  fresh.mutable_dims()->Assign(tensor.shape().begin(), tensor.shape().end());
  fresh.set_raw_data(Pack(tensor));
  proto = std::move(fresh);
}

absl::StatusOr<Tensor> ParseTensorProto(std::string_view bytes) {
  const auto proto = std::make_shared<Proto>();
  if (!proto->ParseFromString(bytes) || !proto->has_data_type()) {
    return Invalid("it is not an ONNX tensor");
  }
  return ReadTensor(*proto, {.owner = proto});
}

}  // namespace tilewright
