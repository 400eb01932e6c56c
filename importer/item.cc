#include "importer/item.h"

#include <algorithm>
#include <utility>

namespace tilewright::importer {

Item Item::Sequence(DType dtype, Values elements) {
  Item item;
  item.kind = Kind::kSequence;
  item.dtype = dtype;
  item.tensors = std::move(elements);
  return item;
}

std::string_view Item::Describe() const {
  if (kind == Kind::kNothing) return "an empty optional";
  return kind == Kind::kTensor ? "a tensor" : "a sequence";
}

Value TensorOf(const Item& item, Builder& builder, std::string_view what) {
  if (item.kind == Item::Kind::kTensor) return item.tensors[0];
  return builder.Fail(
      Invalid(what, " is ", item.Describe(), ", but must be a tensor"));
}

Values TensorsOf(absl::Span<const Item> items) {
  Values tensors;
  for (const Item& item : items)
    tensors.insert(tensors.end(), item.tensors.begin(), item.tensors.end());
  return tensors;
}

Items WithTensors(absl::Span<const Item> forms,
                  absl::Span<const Value> tensors) {
  Items items(forms.begin(), forms.end());
  size_t next = 0;
  for (Item& item : items) {
    for (Value& tensor : item.tensors) tensor = tensors.at(next++);
  }
  return items;
}

bool HaveSameTypes(absl::Span<const Item> a, absl::Span<const Item> b) {
  return std::ranges::equal(a, b, [](const Item& x, const Item& y) {
    return x.kind == y.kind && x.dtype == y.dtype &&
           std::ranges::equal(x.tensors, y.tensors, {}, &Value::type,
                              &Value::type);
  });
}

}  // namespace tilewright::importer
