#include "ir/tensor.h"

#include <bit>
#include <cstdlib>
#include <cstring>
#include <new>

#include "support/text.h"

namespace tilewright {

static_assert(std::endian::native == std::endian::little);

absl::Status CheckHostTensor(const TensorType& type) {
  ABSL_RETURN_IF_ERROR(CheckShape(type.shape));
  if (type.bytes() <= kMaxHostBytes) return absl::OkStatus();
  return Invalid(type, " takes ", FormatBytes(type.bytes()),
                 ", over the host's limit of ", FormatBytes(kMaxHostBytes));
}

Tensor::Tensor(TensorType type)
    : type_(std::move(type)),
      data_(static_cast<std::byte*>(std::calloc(type_.bytes() + 1, 1)),
            std::free) {
  if (data_ == nullptr) throw std::bad_alloc();
}

Tensor::Tensor(Scalar scalar) : Tensor(TensorType{scalar.type, {}}) {
  Set(0, scalar);
}

Tensor Tensor::FromBytes(TensorType type, std::string_view bytes) {
  CHECK_EQ(type.bytes(), bytes.size());
  Tensor tensor(std::move(type));
  std::ranges::copy(bytes, reinterpret_cast<char*>(tensor.mutable_data()));
  return tensor;
}

Tensor Tensor::FromDoubles(TensorType type, absl::Span<const double> values) {
  CHECK_EQ(type.elements(), values.size());
  Tensor tensor(std::move(type));
  if (tensor.dtype() == DType::kF32) {
    std::ranges::copy(values, reinterpret_cast<float*>(tensor.mutable_data()));
    return tensor;
  }
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    tensor.Set(i, Scalar::FromDouble(tensor.dtype(), values[i]));
  }
  return tensor;
}

Tensor Tensor::FromInts(TensorType type, absl::Span<const int64_t> values) {
  CHECK_EQ(type.elements(), values.size());
  Tensor tensor(std::move(type));
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    tensor.Set(i, Scalar::FromInt(tensor.dtype(), values[i]));
  }
  return tensor;
}

Scalar Tensor::Get(int64_t index) const {
  Scalar value{dtype()};
  std::memcpy(&value.bits, data() + index * BytesOf(dtype()), BytesOf(dtype()));
  return value;
}

void Tensor::Set(int64_t index, Scalar value) {
  CHECK(value.type == dtype());
  std::memcpy(mutable_data() + index * BytesOf(dtype()), &value.bits,
              BytesOf(dtype()));
}

std::vector<double> Tensor::ToDoubles() const {
  if (dtype() == DType::kF32) return {As<float>().begin(), As<float>().end()};
  std::vector<double> values(elements());
  for (int64_t i = 0; i < std::ssize(values); ++i)
    values[i] = Get(i).ToDouble();
  return values;
}

std::vector<int64_t> Tensor::ToInts() const {
  std::vector<int64_t> values(elements());
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = Get(i).ToInt();
  return values;
}

Tensor Tensor::Reshaped(Dims shape) const {
  CHECK_EQ(Product(shape), elements());
  return {TensorType{dtype(), std::move(shape)}, data_};
}

}  // namespace tilewright
