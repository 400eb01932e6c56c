#include "report/json.h"

#include "absl/log/check.h"
#include "google/protobuf/json/json.h"

namespace tilewright {

std::string ToJson(const google::protobuf::Message& report) {
  google::protobuf::json::PrintOptions options;
  options.add_whitespace = true;
  options.always_print_fields_with_no_presence = true;
  options.preserve_proto_field_names = true;
  options.unquote_int64_if_possible = true;
  std::string json;
  CHECK_OK(google::protobuf::json::MessageToJsonString(report, &json, options));
  return json;
}

}  // namespace tilewright
