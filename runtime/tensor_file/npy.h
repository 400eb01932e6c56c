// numpy's format for one array: a magic string, a version, the length of a
// header, the header as a Python dictionary, and the elements.

#pragma once

#include <string>
#include <string_view>

#include "ir/tensor.h"
#include "support/status.h"

namespace tilewright {

absl::StatusOr<Tensor> ParseNpy(std::string_view bytes);

// Widens a type that numpy lacks.
std::string FormatNpy(const Tensor& tensor);

}  // namespace tilewright
