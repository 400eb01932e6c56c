#include "backend/target.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <memory>
#include <utility>

#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "backend/target_format.h"
#include "google/protobuf/io/tokenizer.h"
#include "google/protobuf/text_format.h"
#include "support/decimal.h"
#include "support/files.h"
#include "support/suggestion.h"
#include "support/text.h"

namespace tilewright {
namespace {

namespace pb = google::protobuf;

constexpr int64_t kMaxFileBytes = 1 << 20;
constexpr int kMaxBases = 16;
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

using Preset = std::pair<std::string_view, std::string_view>;
constexpr std::array kPresets = {
#include "absl/log/check.h"
#include "backend/presets.inc"
};

constexpr std::string_view kDefaults =
#include "backend/defaults.inc"
    ;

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

// The fields of a message, and by dotted names those within them.
void ListFields(const pb::Descriptor& message, const std::string& part,
                std::vector<std::string>& names) {
  for (int i = 0; i < message.field_count(); ++i) {
    const pb::FieldDescriptor& field = *message.field(i);
    names.push_back(absl::StrCat(part, field.name()));
    if (const pb::Descriptor* inner = field.message_type())
      ListFields(*inner, names.back() + ".", names);
  }
}

std::string NearestField(std::string_view name) {
  std::vector<std::string> names = TargetFields();
  for (size_t i = names.size(); i-- > 0;) {
    const std::string own = names[i].substr(names[i].rfind('.') + 1);
    if (own == name && own != names[i])
      return absl::StrCat(". Did you mean ", Quoted(names[i]), "?");
    names.push_back(own);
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

using Places = pb::TextFormat::ParseInfoTree;

bool Parse(std::string_view text, pb::Message& message, FirstError& error,
           Places* places = nullptr) {
  pb::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  parser.WriteLocationsTo(places);
  return parser.ParseFromString(WithoutLeadingZeros(text), &message);
}

// A list in a file replaces its base's, even if it is empty.
void ClearStatedLists(const Places& places, pb::Message& base) {
  const pb::Reflection& reflection = *base.GetReflection();
  for (int i = 0; i < base.GetDescriptor()->field_count(); ++i) {
    const pb::FieldDescriptor* field = base.GetDescriptor()->field(i);
    if (field->is_repeated()) {
      if (places.GetFieldLocation(field, 0).ok())
        reflection.ClearField(&base, field);
    } else if (const Places* inner = places.GetTreeForNested(field, -1)) {
      ClearStatedLists(*inner, *reflection.MutableMessage(&base, field));
    }
  }
}

// What a file with no base has for the figures that it leaves out.
Target DefaultsFor(const Target& stated) {
  Target target;
  CHECK(pb::TextFormat::ParseFromString(kDefaults, &target));
  if (stated.vector().has_lanes())
    target.set_vector_bytes(std::min<int64_t>(
        4 * std::clamp<int64_t>(stated.vector().lanes(), 1, 1 << 16), 1 << 16));
  // Weights can be put in DRAM in the order in which they are read.
  if (stated.has_memory()) target.set_has_transposer(true);
  const int64_t vector =
      stated.has_vector_bytes() ? stated.vector_bytes() : target.vector_bytes();
  target.set_load_bytes_per_cycle(vector);
  target.set_depthwise_macs_per_cycle(std::max<int64_t>(1, vector / 4));
  target.set_paired_exchange_bytes_per_cycle(
      stated.has_exchange_bytes_per_cycle()
          ? stated.exchange_bytes_per_cycle()
          : target.exchange_bytes_per_cycle());
  return target;
}

// The fields that an older version lacks take mk2's figures.
Target DefaultsOfVersion(int64_t version) {
  Target target = LoadTarget("mk2").value();
  for (int number = 1; number <= kLastTargetFields[version]; ++number) {
    target.GetReflection()->ClearField(
        &target, Target::descriptor()->FindFieldByNumber(number));
  }
  return target;
}

absl::StatusOr<Target> Load(std::string_view name_or_path,
                            const std::filesystem::path& folder, int bases);

// `folder` is the file's, and `bases` how many files have led to it.
absl::StatusOr<Target> ParseFile(std::string_view text,
                                 const std::filesystem::path& folder,
                                 int bases) {
  if (text.find('\0') != std::string_view::npos) {
    return Invalid("this is not UTF-8 text. Save it as UTF-8");
  }
  if (text.find('\r') != std::string_view::npos &&
      text.find('\n') == std::string_view::npos) {
    return Invalid("its lines end in CR alone. Save it with LF or CRLF");
  }
  Target stated;
  FirstError error;
  Places places;
  const bool parses =
      Parse(absl::StripPrefix(text, kByteOrderMark), stated, error, &places);
  // A later format's new fields are not the cause to name.
  ABSL_RETURN_IF_ERROR(CheckTargetVersion(stated));
  if (!parses) return Invalid("line ", error.line(), ": ", Explain(error));

  const int64_t version =
      stated.has_format_version() ? stated.format_version() : kTargetVersion;
  Target target;
  if (stated.has_base()) {
    if (bases == kMaxBases)
      return Invalid("base leads through over ", kMaxBases, " files");
    absl::StatusOr<Target> base = Load(stated.base(), folder, bases + 1);
    // In a cycle, each file's name would come many times.
    ABSL_RETURN_IF_ERROR(bases == 0 ? InContext(base.status(), "base")
                                    : base.status());
    target = *std::move(base);
  } else if (version == kTargetVersion) {
    target = DefaultsFor(stated);
  } else if (version >= 1) {
    target = DefaultsOfVersion(version);
  }
  if (stated.memory().has_channel_count() && target.has_memory())
    target.mutable_memory()->clear_channels();
  ClearStatedLists(places, target);
  target.MergeFrom(stated);
  target.clear_base();
  if (version >= 1) target.set_format_version(kTargetVersion);
  ABSL_RETURN_IF_ERROR(CheckTarget(target));
  return target;
}

absl::StatusOr<Target> Load(std::string_view name_or_path,
                            const std::filesystem::path& folder, int bases) {
  const std::filesystem::path path = folder / name_or_path;
  absl::StatusOr<std::string> text = PresetText(name_or_path);
  if (!text.ok()) text = ReadFile(path.string(), kMaxFileBytes);
  if (absl::IsNotFound(text.status())) {
    return Invalid("the target ", Quoted(name_or_path),
                   " is neither a file nor one of the presets ",
                   QuotedList(PresetNames()));
  }
  ABSL_RETURN_IF_ERROR(text.status());
  absl::StatusOr<Target> target = ParseFile(*text, path.parent_path(), bases);
  if (target.ok() || bases > 1) return target;
  return InContext(target.status(), "target " + Quoted(name_or_path));
}

// `path` is what is left of the dotted `name` within `message`.
absl::Status SetField(pb::Message& message, std::string_view path,
                      std::string_view name, std::string_view value) {
  const auto [first, rest] = std::pair<std::string_view, std::string_view>(
      absl::StrSplit(path, absl::MaxSplits('.', 1)));
  const pb::Reflection& reflection = *message.GetReflection();
  const pb::FieldDescriptor* field =
      message.GetDescriptor()->FindFieldByName(first);
  if (field == nullptr || (first != path && field->message_type() == nullptr))
    return Invalid("a target has no field ", Quoted(name), NearestField(name));
  if (first != path && !field->is_repeated())
    return SetField(*reflection.MutableMessage(&message, field), rest, name,
                    value);
  if (first != path) {
    const int count = reflection.FieldSize(message, field);
    if (count == 0) return Invalid("cannot set ", name, ": the list is empty");
    for (int i = 0; i < count; ++i) {
      ABSL_RETURN_IF_ERROR(
          SetField(*reflection.MutableRepeatedMessage(&message, field, i), rest,
                   name, value));
    }
    return absl::OkStatus();
  }

  if (field->type() == pb::FieldDescriptor::TYPE_STRING &&
      value.find_first_of("\"'") == std::string_view::npos) {
    reflection.SetString(&message, field, std::string(value));
    return absl::OkStatus();
  }
  const std::unique_ptr<pb::Message> changes(message.New());
  if (FirstError error;
      !Parse(absl::StrCat(first, ": ", value), *changes, error))
    return Invalid("cannot set ", name, " to ", value, ": ", Explain(error));
  reflection.ClearField(&message, field);
  message.MergeFrom(*changes);
  return absl::OkStatus();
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
  return Load(name_or_path, {}, 0);
}

std::vector<std::filesystem::path> TargetFiles(std::string_view name_or_path) {
  std::vector<std::filesystem::path> files;
  std::string name(name_or_path);
  while (!name.empty() && !PresetText(name).ok() && files.size() <= kMaxBases) {
    files.push_back(files.empty() ? std::filesystem::path(name)
                                  : files.back().parent_path() / name);
    Target stated;
    FirstError ignored;
    Places places;
    const std::string text =
        ReadFile(files.back().string(), kMaxFileBytes).value_or("");
    Parse(absl::StripPrefix(text, kByteOrderMark), stated, ignored, &places);
    name = stated.base();
  }
  return files;
}

absl::StatusOr<Target> ParseTarget(std::string_view text) {
  return ParseFile(text, {}, 0);
}

std::string TargetText(const Target& target) {
  std::string text;
  CHECK(google::protobuf::TextFormat::PrintToString(target, &text));
  return text;
}

std::vector<std::string> TargetFields() {
  std::vector<std::string> names;
  ListFields(*Target::descriptor(), "", names);
  return names;
}

absl::StatusOr<Target> WithField(Target target, std::string_view field,
                                 std::string_view value) {
  // The channels that were listed give way to the count.
  if (field == "memory.channel_count")
    target.mutable_memory()->clear_channels();
  ABSL_RETURN_IF_ERROR(SetField(target, field, field, value));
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
