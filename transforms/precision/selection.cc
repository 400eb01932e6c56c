#include "transforms/precision/selection.h"

namespace tilewright {

bool OnlySelects(const Op& op) {
  return op.Is<op::Reshape>() || op.Is<op::Permute>() || op.Is<op::Reverse>() ||
         op.Is<op::Broadcast>() || TakesPart(op);
}

bool TakesPart(const Op& op) {
  return op.Is<op::Slice>() || op.Is<op::Split>();
}

}  // namespace tilewright
