#include "backend/target.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
#include <utility>

#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "google/protobuf/io/tokenizer.h"
#include "google/protobuf/text_format.h"
#include "ir/packing.h"
#include "support/decimal.h"
#include "support/files.h"
#include "support/suggestion.h"
#include "support/text.h"

namespace tilewright {
namespace {

namespace pb = google::protobuf;

constexpr int64_t kFormatVersion = 3;
// The number of the last field that each older version has.
constexpr std::array<int, kFormatVersion> kLastFields = {
    0, Target::kCopyCodeBytesFieldNumber,
    Target::kLinkLatencySecondsFieldNumber};
constexpr int64_t kMaxFileBytes = 1 << 20;

using Preset = std::pair<std::string_view, std::string_view>;
constexpr std::array kPresets = {
#include "absl/log/check.h"
#include "backend/presets.inc"
};

class FirstError : public pb::io::ErrorCollector {
 public:
  void RecordError(int line, pb::io::ColumnNumber /*column*/,
                   std::string_view message) override {
    if (message_.empty()) line_ = line + 1, message_ = message;
  }
  int line() const { return line_; }
  const std::string& message() const { return message_; }

 private:
  int line_ = 0;
  std::string message_;
};

std::string NearestField(std::string_view name) {
  std::vector<std::string> names;
  for (const pb::Descriptor* message :
       {Target::descriptor(), MatrixMode::descriptor()}) {
    for (int i = 0; i < message->field_count(); ++i)
      names.emplace_back(message->field(i)->name());
  }
  std::erase(names, name);
  return Suggestion(name, names);
}

// The parser's message, with a suggestion if it is about an unknown field.
std::string Explain(const FirstError& error) {
  const std::pair<std::string_view, std::string_view> parts =
      absl::StrSplit(error.message(), "has no field named \"");
  if (parts.second.empty()) return error.message();
  return absl::StrCat(
      absl::StripSuffix(error.message(), "."),
      NearestField(parts.second.substr(0, parts.second.find('"'))));
}

// Most figures are small counts, and their limit keeps cycle sums from
// overflow.
std::pair<double, double> RangeOf(std::string_view field) {
  if (field == "tiles") return {1, kMaxTiles};
  if (field == "tile_bytes") return {1, kMaxTileBytes};
  if (field == "exchange_efficiency") return {0.01, 1};
  if (field == "io_tile_group") return {0, kMaxTiles};
  if (field == "remote_bytes") return {0, 1e15};
  if (field == "link_latency_seconds") return {0, 1};
  if (field.ends_with("_per_second")) return {1e6, 1e15};
  if (field == "clock_hz") return {1e6, 1e12};
  if (field.ends_with("_code_bytes")) return {0, 1 << 24};
  if (field.ends_with("_cycles") || field.ends_with("setup_instructions") ||
      field == "matrix_run_instructions") {
    return {0, 1 << 20};
  }
  return {1, 1 << 16};
}

// Fields after the number `last_required` may be unset.
absl::Status CheckFields(const pb::Message& message,
                         int last_required = pb::FieldDescriptor::kMaxNumber) {
  const pb::Reflection& reflection = *message.GetReflection();
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const pb::FieldDescriptor* field = message.GetDescriptor()->field(i);
    if (field->is_repeated()) continue;
    if (!reflection.HasField(message, field)) {
      if (field->number() > last_required) continue;
      return Invalid(field->name(), " is not set");
    }
    if (field->type() == pb::FieldDescriptor::TYPE_STRING ||
        field->type() == pb::FieldDescriptor::TYPE_BOOL)
      continue;
    const double value =
        field->type() == pb::FieldDescriptor::TYPE_DOUBLE
            ? reflection.GetDouble(message, field)
            : static_cast<double>(reflection.GetInt64(message, field));
    const auto [least, most] = RangeOf(field->name());
    if (std::isnan(value) || value < least || value > most) {
      return Invalid(field->name(), " is ", value, ", but must be from ",
                     least < 1 ? absl::StrCat(least)
                               : absl::StrCat(static_cast<int64_t>(least)),
                     " to ", static_cast<int64_t>(most));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckMode(const MatrixMode& mode) {
  ABSL_RETURN_IF_ERROR(CheckFields(mode, MatrixMode::kMacsPerCycleFieldNumber));
  auto is_float = [](const std::string& name) {
    const std::optional<DType> type = ParseDType(name);
    return type && IsFloat(*type) && BitsOf(*type) <= 32;
  };
  const std::string& input = mode.input();
  if (input == "i8" || input == "i4") {
    if (mode.partials() == "i32") return absl::OkStatus();
    return Invalid(input, " needs \"i32\" partials, not ",
                   Quoted(mode.partials()));
  }
  const std::optional<Packing> format = ParsePacking(input);
  if (!is_float(input) && !(format && (IsBlockFloat(*format) || IsMx(*format))))
    return Invalid(
        Quoted(input), " is not a float type of 32 bits or fewer, ",
        "such as \"f16\", nor one of i8, i4, bfp8, bfp4, mxfp8 and mxfp4");
  if (is_float(mode.partials())) return absl::OkStatus();
  return Invalid(Quoted(mode.partials()),
                 " is not a float type of 32 bits or fewer, such as \"f16\"");
}

absl::Status CheckVersion(const Target& target) {
  if (target.format_version() <= kFormatVersion) return absl::OkStatus();
  return Invalid("format_version is ", target.format_version(),
                 ", but this release reads up to ", kFormatVersion);
}

// The fields that a file's version lacks take mk2's figures.
void Upgrade(Target& target) {
  const int64_t version = target.format_version();
  if (version < 1 || version >= kFormatVersion) return;
  Target upgraded = LoadTarget("mk2").value();
  for (int number = 1; number <= kLastFields[version]; ++number) {
    upgraded.GetReflection()->ClearField(
        &upgraded, Target::descriptor()->FindFieldByNumber(number));
  }
  upgraded.MergeFrom(target);
  upgraded.set_format_version(kFormatVersion);
  target = std::move(upgraded);
}

}  // namespace

std::vector<std::string> PresetNames() {
  std::vector<std::string> names;
  names.reserve(kPresets.size());
  for (const Preset& preset : kPresets) names.emplace_back(preset.first);
  return names;
}

absl::StatusOr<std::string> PresetText(std::string_view name) {
  const auto* preset = std::ranges::find(kPresets, name, &Preset::first);
  if (preset != kPresets.end()) return std::string(preset->second);
  return Invalid("there is no preset ", Quoted(name), ". The presets are ",
                 QuotedList(PresetNames()));
}

absl::StatusOr<Target> LoadTarget(std::string_view name_or_path) {
  absl::StatusOr<std::string> text = PresetText(name_or_path);
  if (!text.ok()) text = ReadFile(name_or_path, kMaxFileBytes);
  if (absl::IsNotFound(text.status())) {
    return Invalid("the target ", Quoted(name_or_path),
                   " is neither a file nor one of the presets ",
                   QuotedList(PresetNames()));
  }
  ABSL_RETURN_IF_ERROR(text.status());
  absl::StatusOr<Target> target = ParseTarget(*text);
  ABSL_RETURN_IF_ERROR(
      InContext(target.status(), "target " + Quoted(name_or_path)));
  return target;
}

absl::StatusOr<Target> ParseTarget(std::string_view text) {
  if (text.find('\0') != std::string_view::npos) {
    return Invalid("this is not UTF-8 text. Save it as UTF-8");
  }
  if (text.find('\r') != std::string_view::npos &&
      text.find('\n') == std::string_view::npos) {
    return Invalid("its lines end in CR alone. Save it with LF or CRLF");
  }
  Target target;
  FirstError error;
  pb::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  if (!parser.ParseFromString(
          WithoutLeadingZeros(absl::StripPrefix(text, "\xEF\xBB\xBF")),
          &target)) {
    // A later format's new fields are not the cause to name.
    ABSL_RETURN_IF_ERROR(CheckVersion(target));
    return Invalid("line ", error.line(), ": ", Explain(error));
  }
  Upgrade(target);
  ABSL_RETURN_IF_ERROR(CheckTarget(target));
  return target;
}

std::string TargetText(const Target& target) {
  std::string text;
  CHECK(google::protobuf::TextFormat::PrintToString(target, &text));
  return text;
}

absl::Status CheckTarget(const Target& target) {
  ABSL_RETURN_IF_ERROR(CheckVersion(target));
  // A program may have filled in a target of version 2, field by field.
  ABSL_RETURN_IF_ERROR(target.format_version() < kFormatVersion
                           ? CheckFields(target, kLastFields[2])
                           : CheckFields(target));
  const std::vector<std::string> topologies = {"ring", "mesh", "switch"};
  if (target.has_link_topology() &&
      std::ranges::count(topologies, target.link_topology()) == 0) {
    return Invalid("link_topology is ", Quoted(target.link_topology()),
                   ", but must be one of ", QuotedList(topologies));
  }
  for (const MatrixMode& mode : target.matrix_modes()) {
    ABSL_RETURN_IF_ERROR(InContext(CheckMode(mode), "matrix_modes"));
    if (FindMatrixModeFor(target, mode.input(),
                          ParseDType(mode.partials()).value_or(DType::kF32)) !=
        &mode) {
      return Invalid("matrix_modes has ", mode.input(), " with ",
                     mode.partials(), " partials twice");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Target> WithField(Target target, std::string_view field,
                                 std::string_view value) {
  const pb::FieldDescriptor* descriptor =
      Target::descriptor()->FindFieldByName(field);
  if (descriptor == nullptr) {
    return Invalid("a target has no field ", Quoted(field),
                   NearestField(field));
  }
  target.GetReflection()->ClearField(&target, descriptor);
  FirstError error;
  pb::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  if (descriptor->type() == pb::FieldDescriptor::TYPE_STRING &&
      value.find_first_of("\"'") == std::string_view::npos) {
    target.GetReflection()->SetString(&target, descriptor, std::string(value));
  } else if (!parser.MergeFromString(
                 absl::StrCat(field, ": ", WithoutLeadingZeros(value)),
                 &target)) {
    return Invalid("cannot set ", field, " to ", value, ": ", Explain(error));
  }
  ABSL_RETURN_IF_ERROR(CheckTarget(target));
  return target;
}

const MatrixMode* FindMatrixMode(const Target& target, DType input,
                                 DType partials) {
  return FindMatrixModeFor(target, Info(input).name, partials);
}

const MatrixMode* FindMatrixModeFor(const Target& target,
                                    std::string_view input, DType partials) {
  for (const MatrixMode& mode : target.matrix_modes()) {
    if (mode.input() == input && mode.partials() == Info(partials).name) {
      return &mode;
    }
  }
  return nullptr;
}

}  // namespace tilewright
