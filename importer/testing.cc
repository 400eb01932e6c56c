#include "importer/testing.h"

#include <string>

#include "onnx/defs/parser.h"

namespace tilewright::importer {

Model Parse(std::string_view graph, int opset, std::string_view producer) {
  const std::string text = absl::StrCat(
      R"(<ir_version: 10, opset_import: ["": )", opset, "]>", graph);
  onnx::ModelProto proto;
  const auto status = onnx::OnnxParser::Parse(proto, text.c_str());
  CHECK(status.IsOK()) << status.ErrorMessage();
  proto.set_producer_name(producer);
  return Model::FromBytes(proto.SerializeAsString()).value();
}

}  // namespace tilewright::importer
