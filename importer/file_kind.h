// Guesses what a file is, once it has turned out not to be an ONNX model.

#pragma once

#include <string_view>

namespace tilewright {

// Returns a clause for an error, such as "it is empty", with any known remedy.
std::string_view DescribeNonModel(std::string_view bytes);

}  // namespace tilewright
