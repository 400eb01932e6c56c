#include "simulator/vertices/operand.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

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

void Scratch::Grow(size_t lines) {
  const size_t size = chunk_.size() + std::max(chunk_.size(), lines);
  outgrown_.push_back(std::exchange(chunk_, std::vector<Line>(size)));
  used_ = 0;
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

DenseForm::DenseForm(const Operand& like, const Dims& sizes, const Dims& dense)
    : width_(BytesOf(like.dtype())), bytes_(Product(sizes) * width_) {
  for (size_t i = 0; i < sizes.size() && nest_.empty(); ++i) {
    if (sizes[i] > 1 &&
        (like.sizes()[i] == 1 || like.geometry->strides[i] != dense[i]))
      nest_ = NestFrom(like, sizes, dense);
  }
}

void DenseForm::Write(const std::byte* array, const Operand& block) const {
  if (is_same()) {
    std::memcpy(block.data, array, bytes_);
    return;
  }
  Nest back = nest_;
  for (Loop& loop : back) std::swap(loop.from, loop.to);
  StridedCopy(back, width_, array, block.data);
}

}  // namespace tilewright
