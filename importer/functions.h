// ONNX functions that are registered for the whole process. A node that calls
// one is inlined, as if its model had defined the function.

#pragma once

#include <string_view>

#include "support/status.h"

namespace onnx {
class FunctionProto;
}  // namespace onnx

namespace tilewright::importer {

enum class FunctionForm : bool { kBytes, kText };

// `function` is a FunctionProto, serialised or in ONNX's text syntax. It is
// registered as that op, whatever its own name.
absl::Status RegisterFunction(std::string_view domain, std::string_view op_type,
                              std::string_view function, FunctionForm form);

// Null if there is none. Otherwise it lasts as long as the process.
const onnx::FunctionProto* FindFunction(std::string_view qualified_name);

}  // namespace tilewright::importer
