#include "importer/testing.h"

#include <string>

#include "onnx/defs/parser.h"

namespace tilewright::importer {

std::string ModelBytes(std::string_view graph, int opset,
                       std::string_view producer) {
  const std::string text = absl::StrCat(
      R"(<ir_version: 10, opset_import: ["test": 2, "": )", opset, "]>", graph);
  onnx::ModelProto proto;
  const auto status = onnx::OnnxParser::Parse(proto, text.c_str());
  CHECK(status.IsOK()) << status.ErrorMessage();
  proto.set_producer_name(producer);
  return proto.SerializeAsString();
}

Model Parse(std::string_view graph, int opset, std::string_view producer) {
  return Model::FromBytes(ModelBytes(graph, opset, producer)).value();
}

}  // namespace tilewright::importer
