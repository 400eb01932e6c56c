// ResNet-50 with seeded weights, so that the demo needs no download.

#pragma once

#include <string>

namespace tilewright {

// The bytes of an ONNX model from "image" [1,3,224,224] to "logits" [1,1000].
std::string MakeResNet50();

}  // namespace tilewright
