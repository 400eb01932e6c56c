// The gradient of a user's vertex, by the rule that was registered with it.

#pragma once

#include "transforms/autodiff/site.h"

namespace tilewright::autodiff {

Values Backward(const op::Custom& custom, const Site& site);

}  // namespace tilewright::autodiff
