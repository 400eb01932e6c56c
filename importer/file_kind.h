// Guesses what a file is, once it has turned out not to be an ONNX model.

#pragma once

#include <string_view>

namespace tilewright {

// A clause such as "it is empty", with the way out where there is one.
std::string_view DescribeNonModel(std::string_view bytes);

}  // namespace tilewright
