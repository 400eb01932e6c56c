#include "report/json.h"

#include "absl/log/check.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "google/protobuf/json/json.h"
#include "report/completed.h"

namespace tilewright {
namespace {

namespace pb = google::protobuf;

std::string Print(const pb::Message& message, bool add_whitespace) {
  pb::json::PrintOptions options;
  options.add_whitespace = add_whitespace;
  options.always_print_fields_with_no_presence = true;
  options.preserve_proto_field_names = true;
  options.unquote_int64_if_possible = true;
  std::string json;
  CHECK_OK(pb::json::MessageToJsonString(message, &json, options));
  return json;
}

}  // namespace

std::string ToJson(const pb::Message& report) {
  return Print(report, /*add_whitespace=*/true);
}

std::string ToJson(Profile profile) {
  profile = Completed(std::move(profile));
  profile.clear_details();
  if (profile.has_prefill()) profile.mutable_prefill()->clear_details();
  // No option leaves out one empty list. No string can hold a bare newline.
  return absl::StrReplaceAll(
      Print(profile, /*add_whitespace=*/true),
      {{",\n \"details\": []", ""}, {",\n  \"details\": []", ""}});
}

std::string ToCompactJson(const pb::Message& message) {
  return Print(message, /*add_whitespace=*/false);
}

absl::StatusOr<Profile> ParseProfile(std::string_view json) {
  if (json.find('\0') != std::string_view::npos)
    return Invalid("this is not UTF-8 text. Save it as UTF-8");
  pb::json::ParseOptions options;
  options.ignore_unknown_fields = true;
  Profile profile;
  const absl::Status status = pb::json::JsonStringToMessage(
      absl::StripPrefix(json, "\xEF\xBB\xBF"), &profile, options);
  if (status.ok() && profile.has_cycles()) return profile;
  return Invalid("this is not a report as --json prints it: ",
                 status.ok() ? "it has no \"cycles\"" : status.message());
}

}  // namespace tilewright
