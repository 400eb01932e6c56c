// Looks up the supported ONNX ops. Each family's file in ops/ adds its entries.

#pragma once

#include <string>
#include <string_view>

#include "importer/node.h"

namespace tilewright::importer {

// Null for an op that is not supported.
const OpEntry* FindOp(std::string_view qualified_name);

// Whether onnxruntime defines the op, and ONNX doesn't.
bool IsOnnxRuntimes(const OpEntry& op);

// A few words on why FindOp lacks an op.
std::string_view WhyUnsupported(std::string_view qualified_name);

// The page of supported ops, in Markdown.
std::string SupportedOpsPage();

}  // namespace tilewright::importer
