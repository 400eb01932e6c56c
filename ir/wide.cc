#include "ir/wide.h"

#include "ir/compose.h"

namespace tilewright {

Value Widen(Value x) {
  return IsFloat(x.dtype()) ? Cast(x, WideType(x.dtype())) : x;
}

}  // namespace tilewright
