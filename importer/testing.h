// Small models for tests, written in ONNX's text form.

#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "importer/model.h"

namespace tilewright::importer {

std::string ModelBytes(std::string_view graph, int opset = 18,
                       std::string_view producer = "");
Model Parse(std::string_view graph, int opset = 18,
            std::string_view producer = "");

inline Binding Floats(Dims shape) { return {{DType::kF32, std::move(shape)}}; }

}  // namespace tilewright::importer
