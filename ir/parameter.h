// The value of a constant, such as a weight, whose bytes need not be in memory.
//
// A parameter holds its tensor, or knows where it is stored, or records how to
// derive it from other parameters, or is missing. A pass that casts a weight to
// f16 only records the cast, and loading applies it, one tensor at a time. So
// an estimate, which loads nothing, costs no host memory for weights.

#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "ir/tensor.h"  // IWYU pragma: export

namespace tilewright {

// Whether a constant of this type costs next to nothing to copy or compare.
// A small parameter is held, unless it is missing.
inline bool IsSmall(const TensorType& type) { return type.elements() <= 1024; }

// Cheap to copy, and safe to share between threads.
class Parameter {
 public:
  // Reads `count` elements from position `first` on, as a vector.
  using Reader =
      std::function<absl::StatusOr<Tensor>(int64_t first, int64_t count)>;

  struct Recipe {
    enum class Kind : uint8_t {
      kGeneral,
      kElementwise,  // Of one operand. `make` also works on any part of it.
      kRearranges,   // The result has the values of its one operand, no others.
      kShard,        // See Sharded.
    };
    // Says exactly what `make` does, for the key of the compile cache.
    std::string text;
    std::vector<Parameter> operands;
    std::function<absl::StatusOr<Tensor>(absl::Span<const Tensor>)> make;
    Kind kind = Kind::kGeneral;
  };

  Parameter() : Parameter(Tensor()) {}
  // NOLINTNEXTLINE(google-explicit-constructor): a tensor is the plainest kind.
  Parameter(Tensor held, std::string name = "");

  static Parameter Stored(std::string name, TensorType type, Reader reader);
  // `why` is the error that reading it gives.
  static Parameter Missing(std::string name, TensorType type, absl::Status why);
  // What is derived from a missing parameter is missing too.
  static Parameter Derived(TensorType type, Recipe recipe);

  // Zeros that the program overwrites, and that last from run to run. Programs
  // on one chip share the cache of one name.
  static Parameter Cache(std::string name, TensorType type);

  // One of `count` equal parts along `axis`. Each of as many chips loads its
  // own, so only what OfShard gives can be read.
  static Parameter Sharded(const Parameter& whole, int64_t axis, int64_t count);

  // The model's name for it, or for the largest that it is derived from.
  const std::string& name() const;
  const TensorType& type() const { return type_; }
  DType dtype() const { return type_.dtype; }
  const Dims& shape() const { return type_.shape; }
  int64_t elements() const { return type_.elements(); }

  bool is_held() const;
  bool is_missing() const;
  bool is_cache() const;
  int64_t shards() const;        // One, unless it is sharded.
  const Recipe* recipe() const;  // Null unless it is derived.

  absl::StatusOr<Tensor> Read() const;
  // For a pass that decides by values. Missing floats read as an ordinary
  // number, so that an estimate is that of a model with ordinary weights.
  absl::StatusOr<Tensor> Peek() const;
  // Shows every value that Read would give, in parts of bounded size where it
  // can. Only for a parameter that is not derived are they in order.
  absl::Status ForEachPart(absl::FunctionRef<void(const Tensor&)> visit) const;

  // What one chip loads. If it is not sharded, that is all of it.
  Parameter OfShard(int64_t shard) const;

  Parameter Reshaped(Dims shape) const;
  // The same, with `name` if it has none.
  Parameter OrNamed(const std::string& name) const;

  // Equal for copies and reshapes of one parameter, or of one tensor.
  using Identity = std::tuple<const void*, DType, int64_t>;
  Identity identity() const;

  // It reads nothing, so only held parameters are compared by value.
  bool operator==(const Parameter& other) const;
  template <typename H>
  friend H AbslHashValue(H hash, const Parameter& one) {
    return one.is_held() ? H::combine(std::move(hash), *one.Read())
                         : H::combine(std::move(hash), one.identity());
  }

 private:
  struct Contents;
  Parameter(TensorType type, Contents contents);

  TensorType type_;
  std::shared_ptr<const Contents> contents_;
};

}  // namespace tilewright
