#include "simulator/vertices/operand.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "simulator/strided_copy.h"

namespace tilewright {

Geometry::Geometry(TensorType type, Dims strides)
    : type(std::move(type)),
      strides(std::move(strides)),
      dense(this->type.rank()),
      elements(this->type.elements()) {
  Dims order = Range(0, this->type.rank());
  std::ranges::stable_sort(
      order, {}, [&](int64_t axis) { return std::abs(this->strides[axis]); });
  int64_t stride = 1;
  for (const int64_t axis : order) {
    dense[axis] = std::exchange(stride, stride * this->type.shape[axis]);
  }
}

std::byte* Scratch::Bytes(int64_t count) {
  if (used_ == slots_.size()) slots_.emplace_back();
  std::vector<std::byte>& slot = slots_[used_++];
  if (std::ssize(slot) < count) slot.resize(count);
  return slot.data();
}

Nest NestFrom(const Operand& operand, const Dims& sizes, const Dims& dense) {
  Nest nest;
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (sizes[i] == 1) continue;
    nest.push_back({sizes[i],
                    operand.sizes()[i] == 1 ? 0 : operand.geometry->strides[i],
                    dense[i]});
  }
  Simplify(nest);
  return nest;
}

bool LiesAs(const Operand& operand, const Dims& sizes, const Dims& dense) {
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (sizes[i] > 1 &&
        (operand.sizes()[i] == 1 || operand.geometry->strides[i] != dense[i])) {
      return false;
    }
  }
  return true;
}

const std::byte* Gathered(const Operand& operand, const Dims& sizes,
                          const Dims& dense, Scratch& scratch) {
  if (LiesAs(operand, sizes, dense)) return operand.data;
  const int64_t width = BytesOf(operand.dtype());
  std::byte* copy = scratch.Bytes(Product(sizes) * width);
  StridedCopy(NestFrom(operand, sizes, dense), width, operand.data, copy);
  return copy;
}

void Scatter(const std::byte* array, const Dims& dense,
             const Operand& operand) {
  Nest nest = NestFrom(operand, operand.sizes(), dense);
  for (Loop& loop : nest) std::swap(loop.from, loop.to);
  StridedCopy(nest, BytesOf(operand.dtype()), array, operand.data);
}

}  // namespace tilewright
