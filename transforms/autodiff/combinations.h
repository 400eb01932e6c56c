// Gradient rules for reductions, pooling windows, scans, sorts, gathers and
// scatters. Ties in max and min go as in PyTorch: a reduce and a scatter share
// the gradient evenly, a pool gives it to the first, and a scan to the latest.

#pragma once

#include "transforms/autodiff/site.h"

namespace tilewright::autodiff {

Values Backward(const op::Reduce& reduce, const Site& site);
Values Backward(const op::Window& window, const Site& site);
Values Backward(const op::Scan& scan, const Site& site);
Values Backward(const op::Sort& sort, const Site& site);
Values Backward(const op::Gather& gather, const Site& site);
Values Backward(const op::Scatter& scatter, const Site& site);

}  // namespace tilewright::autodiff
