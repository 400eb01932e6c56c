// The importer's form of an ONNX value: a tensor, a sequence of tensors, or an
// empty optional. A non-empty optional is just its contents. The IR has only
// tensors, so a sequence is a list that the importer keeps, and its length is
// known at compile time.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "ir/builder.h"

namespace tilewright::importer {

inline constexpr int64_t kMaxSequenceLength = int64_t{1} << 16;

struct Item {
  enum class Kind : uint8_t { kNothing, kTensor, kSequence };

  Item() = default;
  // NOLINTNEXTLINE(google-explicit-constructor): most items are tensors.
  Item(Value tensor) : kind(Kind::kTensor), tensors({tensor}) {}
  static Item Sequence(DType dtype, Values elements);

  // "a tensor", "a sequence" or "an empty optional".
  std::string_view Describe() const;

  Kind kind = Kind::kNothing;
  DType dtype = DType::kF32;  // Of a sequence's elements, even with none.
  Values tensors;
};

using Items = std::vector<Item>;

// Returns the item's tensor. Any other kind fails `builder`, naming `what`.
Value TensorOf(const Item& item, Builder& builder, std::string_view what);

// The tensors of all the items, in order.
Values TensorsOf(absl::Span<const Item> items);
// The inverse of TensorsOf: groups the leading `tensors` into items with the
// kinds and lengths of `forms`.
Items WithTensors(absl::Span<const Item> forms,
                  absl::Span<const Value> tensors);

// Whether the items agree in kind, in length and in each tensor's type.
bool HaveSameTypes(absl::Span<const Item> a, absl::Span<const Item> b);

}  // namespace tilewright::importer
