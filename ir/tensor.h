// A dense row-major tensor on the host. Copies share their bytes.

#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/log/check.h"
#include "absl/types/span.h"
#include "ir/scalar.h"
#include "ir/shape.h"
#include "support/status.h"

namespace tilewright {

// The largest tensor that the host will allocate.
inline constexpr int64_t kMaxHostBytes = int64_t{16} << 30;

// CheckShape, and the limit above.
absl::Status CheckHostTensor(const TensorType& type);

class Tensor {
 public:
  Tensor() : Tensor(TensorType{DType::kF32, {0}}) {}
  // Filled with zero bytes.
  explicit Tensor(TensorType type);
  // Shares `data`, which must be aligned to the element size.
  Tensor(TensorType type, std::shared_ptr<std::byte> data)
      : type_(std::move(type)), data_(std::move(data)) {}
  explicit Tensor(Scalar scalar);

  static Tensor FromBytes(TensorType type, std::string_view bytes);
  // Both convert as Scalar does.
  static Tensor FromDoubles(TensorType type, absl::Span<const double> values);
  static Tensor FromInts(TensorType type, absl::Span<const int64_t> values);

  const TensorType& type() const { return type_; }
  DType dtype() const { return type_.dtype; }
  const Dims& shape() const { return type_.shape; }
  int64_t elements() const { return type_.elements(); }

  const std::byte* data() const { return data_.get(); }
  // For filling a new tensor, before it is shared.
  std::byte* mutable_data() { return data_.get(); }
  std::string_view bytes() const {
    return {reinterpret_cast<const char*>(data()),
            static_cast<size_t>(type_.bytes())};
  }
  template <typename T>
  absl::Span<const T> As() const {
    CHECK_EQ(sizeof(T), BytesOf(dtype()));
    return {reinterpret_cast<const T*>(data()),
            static_cast<size_t>(elements())};
  }

  Scalar Get(int64_t index) const;
  void Set(int64_t index, Scalar value);
  std::vector<double> ToDoubles() const;
  std::vector<int64_t> ToInts() const;

  Tensor Reshaped(Dims shape) const;

  // Equal types and equal bits.
  bool operator==(const Tensor& other) const {
    return type_ == other.type_ &&
           (data_ == other.data_ || bytes() == other.bytes());
  }
  template <typename H>
  friend H AbslHashValue(H hash, const Tensor& tensor) {
    // A prefix tells weights apart without reading them whole.
    return H::combine(std::move(hash), tensor.type_,
                      tensor.bytes().substr(0, 1024));
  }

 private:
  TensorType type_;
  std::shared_ptr<std::byte> data_;
};

}  // namespace tilewright
