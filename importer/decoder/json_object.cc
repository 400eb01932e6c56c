#include "importer/decoder/json_object.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "google/protobuf/json/json.h"
#include "support/files.h"
#include "support/text.h"

namespace tilewright::importer {
namespace {

std::string Describe(const JsonObject::Json& value) {
  if (value.has_number_value()) return absl::StrCat(value.number_value());
  if (value.has_string_value()) return Quoted(value.string_value());
  if (value.has_bool_value()) return value.bool_value() ? "true" : "false";
  if (value.has_list_value()) return "a list";
  return value.has_struct_value() ? "an object" : "null";
}

}  // namespace

absl::StatusOr<JsonObject> JsonObject::Parse(std::string_view text) {
  if (text.find('\0') != std::string_view::npos)
    return Invalid("it is not UTF-8 text");
  text = absl::StripAsciiWhitespace(absl::StripPrefix(text, "\xEF\xBB\xBF"));
  if (!text.starts_with('{'))
    return Invalid(text.empty() ? "it is empty" : "it is not a JSON object");
  auto shared = std::make_shared<Shared>();
  if (const absl::Status status =
          google::protobuf::json::JsonStringToMessage(text, &shared->root);
      !status.ok())
    return Invalid("it is cut short, or not valid JSON: ",
                   Printable(status.message()));
  return JsonObject(shared, shared->root, "");
}

absl::StatusOr<JsonObject> JsonObject::Read(const std::filesystem::path& path) {
  ABSL_ASSIGN_OR_RETURN(const std::string text, ReadFile(path, kMaxJsonBytes));
  absl::StatusOr<JsonObject> object = Parse(text);
  ABSL_RETURN_IF_ERROR(InContext(object.status(), Quoted(path.string())));
  return object;
}

const JsonObject::Json* JsonObject::Find(const std::string& key) {
  read_.insert(key);
  const auto found = object_->fields().find(key);
  return found == object_->fields().end() || found->second.has_null_value()
             ? nullptr
             : &found->second;
}

bool JsonObject::IsNull(const std::string& key) const {
  const auto found = object_->fields().find(key);
  return found != object_->fields().end() && found->second.has_null_value();
}

void JsonObject::Fail(const std::string& key, std::string_view problem) {
  shared_->status.Update(Invalid(Quoted(prefix_ + key), " ", problem));
}

bool JsonObject::Expect(bool holds, const std::string& key, const Json& found,
                        std::string_view wanted) {
  if (!holds)
    Fail(key, absl::StrCat("has ", Describe(found), ", but needs ", wanted));
  return holds;
}

bool JsonObject::IsPositive(const std::string& key, const Json& value) {
  return Expect(std::isnormal(static_cast<float>(value.number_value())) &&
                    value.number_value() > 0,
                key, value, "a number above zero");
}

bool JsonObject::IsCount(const std::string& key, const Json& value,
                         int64_t least, int64_t most) {
  const double number = value.number_value();
  return (value.has_number_value() && number == std::floor(number) &&
          number >= static_cast<double>(least) &&
          number <= static_cast<double>(most)) ||
         Expect(false, key, value,
                absl::StrCat(
                    "a whole number from ", least,
                    most < kMaxCount ? absl::StrCat(" to ", most) : " up"));
}

std::optional<bool> JsonObject::Flag(const std::string& key) {
  const Json* value = Find(key);
  if (value == nullptr ||
      !Expect(value->has_bool_value(), key, *value, "true or false"))
    return std::nullopt;
  return value->bool_value();
}

std::optional<std::string> JsonObject::Text(const std::string& key) {
  const Json* value = Find(key);
  if (value == nullptr ||
      !Expect(value->has_string_value(), key, *value, "a text"))
    return std::nullopt;
  return value->string_value();
}

std::optional<double> JsonObject::Positive(const std::string& key) {
  const Json* value = Find(key);
  if (value == nullptr || !IsPositive(key, *value)) return std::nullopt;
  return value->number_value();
}

std::optional<int64_t> JsonObject::Count(const std::string& key, int64_t least,
                                         int64_t most) {
  const Json* value = Find(key);
  if (value == nullptr || !IsCount(key, *value, least, most))
    return std::nullopt;
  return static_cast<int64_t>(value->number_value());
}

JsonObject JsonObject::Object(const std::string& key) {
  const Json* value = Find(key);
  if (value != nullptr)
    Expect(value->has_struct_value(), key, *value, "an object");
  return {shared_,
          (value != nullptr ? *value : Json::default_instance()).struct_value(),
          absl::StrCat(prefix_, key, ".")};
}

std::vector<const JsonObject::Json*> JsonObject::Items(const std::string& key) {
  const Json* value = Find(key);
  if (value == nullptr) return {};
  if (!value->has_list_value()) return {value};
  const auto& items = value->list_value().values();
  return {items.pointer_begin(), items.pointer_end()};
}

std::vector<int64_t> JsonObject::Counts(const std::string& key) {
  std::vector<int64_t> counts;
  for (const Json* item : Items(key)) {
    if (IsCount(key, *item, 0, kMaxCount))
      counts.push_back(static_cast<int64_t>(item->number_value()));
  }
  return counts;
}

std::vector<double> JsonObject::Positives(const std::string& key) {
  std::vector<double> numbers;
  for (const Json* item : Items(key)) {
    if (IsPositive(key, *item)) numbers.push_back(item->number_value());
  }
  return numbers;
}

std::vector<std::string> JsonObject::Texts(const std::string& key) {
  std::vector<std::string> texts;
  for (const Json* item : Items(key)) {
    if (Expect(item->has_string_value(), key, *item, "a text"))
      texts.push_back(item->string_value());
  }
  return texts;
}

std::vector<std::string> JsonObject::Unread() const {
  std::vector<std::string> keys;
  for (const auto& [key, value] : object_->fields()) {
    if (!read_.contains(key) && !value.has_null_value()) keys.push_back(key);
  }
  std::ranges::sort(keys);
  return keys;
}

}  // namespace tilewright::importer
