#include "compiler/option_table.h"

#include <limits>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "support/text.h"

namespace tilewright {
namespace {

using enum OptionRow::Kind;
using enum OptionRow::Scope;
using Text = std::string_view;

// Gives a function from the options to one of their fields.
#define FIELD(path) [](Options& options) -> auto& { return options.path; }

// What a row's kind decides: all of it but its name, scope and help.
struct Form {
  OptionRow::Kind kind;
  decltype(OptionRow::set) set;
  std::vector<std::string> choices;
  uint64_t least = 0;
};

OptionRow Row(const std::string& name, OptionRow::Scope scope, Form form,
              std::string help) {
  auto set = [name, store = std::move(form.set)](Options& options, Text key,
                                                 Text value) {
    const absl::Status status = store(options, key, value);
    return status.ok() ? status : Invalid(name, " ", status.message());
  };
  return {name,      scope,          std::move(help),
          form.kind, std::move(set), std::move(form.choices),
          form.least};
}

template <typename T>
Form Choice(auto field, const std::vector<std::pair<std::string, T>>& values) {
  std::vector<std::string> words;
  words.reserve(values.size());
  for (const auto& [word, value] : values) words.push_back(word);
  auto set = [=](Options& options, Text, Text text) {
    for (const auto& [word, value] : values) {
      if (word != text) continue;
      field(options) = value;
      return absl::OkStatus();
    }
    return Invalid("is ", Quoted(text), ", but must be one of ",
                   absl::StrJoin(words, ", "));
  };
  return {kChoice, set, words};
}

Form FloatType(auto field) {
  return Choice<DType>(
      field,
      {{"fp32", DType::kF32}, {"fp16", DType::kF16}, {"bf16", DType::kBF16}});
}

template <typename T>
Form Count(auto field, T least, T most = std::numeric_limits<T>::max(),
           OptionRow::Kind kind = kCount) {
  auto set = [=](Options& options, Text, Text text) {
    T count = 0;
    if (!absl::SimpleAtoi(text, &count) || count < least || count > most)
      return Invalid("is ", Printable(text), ", but must be from ", least,
                     " to ", most);
    field(options) = count;
    return absl::OkStatus();
  };
  return {kind, set, {}, static_cast<uint64_t>(least)};
}

// For values that are all valid.
Form Plain(OptionRow::Kind kind,
           void (*store)(Options&, Text key, Text value)) {
  return {kind, [=](Options& options, Text key, Text value) {
            store(options, key, value);
            return absl::OkStatus();
          }};
}

template <OptionRow::Kind kKind>
Form Sizes(auto field) {
  auto set = [=](Options& options, Text key, Text text) {
    Dims sizes;
    bool valid = true;
    for (const Text size : absl::StrSplit(text, ',')) {
      if (text.empty()) break;  // A scalar.
      valid &=
          absl::SimpleAtoi(size, &sizes.emplace_back()) && sizes.back() >= 0;
    }
    if (!valid || (kKind == kSizeByName && sizes.size() != 1)) {
      return Invalid("has ", Quoted(text), " for ", Quoted(key), ", but takes ",
                     kKind == kSizeByName ? "a whole number" : "whole numbers");
    }
    auto& by_name = field(options);
    if (by_name.contains(std::string(key)))
      return Invalid("has ", Quoted(key), ", which is given twice");
    if constexpr (kKind == kSizeByName) {
      by_name.emplace(key, sizes[0]);
    } else {
      by_name.emplace(key, sizes);
    }
    return absl::OkStatus();
  };
  return {kKind, set};
}

std::vector<OptionRow> MakeTable() {
  return {
      Row("chips", kAll, Count<int64_t>(FIELD(chips), 1, kMaxChips),
          "For pipeline stages and replicas"),
      Row("stages", kModel,
          Plain(kNames, [](Options& o, Text,
                           Text node) { o.stages.emplace_back(node); }),
          "A node at which a new pipeline stage starts"),
      Row("precision", kAll,
          Choice<Precision>(FIELD(precision), {{"fp32", Precision::kFp32},
                                               {"fp16", Precision::kFp16},
                                               {"bf16", Precision::kBf16},
                                               {"fp8", Precision::kFp8}}),
          "What to compute in, instead of the model's own types"),
      Row("fp8_format", kAll,
          Choice<Fp8Format>(FIELD(fp8_format), {{"hybrid", Fp8Format::kHybrid},
                                                {"e4m3", Fp8Format::kE4M3},
                                                {"e5m2", Fp8Format::kE5M2}}),
          "hybrid, the default, is e4m3 with e5m2 for gradients"),
      Row("partials", kAll, FloatType(FIELD(conv.partials)),
          "The type that convs and matmuls sum in on a tile"),
      Row("inter_tile_partials", kAll,
          FloatType(FIELD(conv.inter_tile_partials)),
          "The same, between tiles"),
      Row("inter_chip_partials", kAll,
          FloatType(FIELD(conv.inter_chip_partials)),
          "The same, between chips"),
      Row("dims", kModel, Sizes<kSizeByName>(FIELD(dims)),
          "The size of an open dimension"),
      Row("shapes", kModel, Sizes<kShapeByName>(FIELD(shapes)),
          "The shape of an input"),
      Row("planning", kAll,
          Choice<bool>(FIELD(planning.with_neighbours),
                       {{"neighbours", true}, {"layers", false}}),
          "Plan each layer with its neighbours, the default, or alone"),
      Row("plans", kAll,
          Plain(kTextByName,
                [](Options& o, Text name, Text plan) {
                  o.planning.pinned[std::string(name)] = plan;
                }),
          "Pins a plan, in the words of the report's `plans`"),
      Row("temporary_bytes", kAll,
          Count<int64_t>(FIELD(planning.temporary_bytes), 0, int64_t{1} << 40),
          "Of a tile, for each op; by default, all that is free there"),
      Row("memory", kModel,
          Choice<MemoryMode>(FIELD(memory), {{"auto", MemoryMode::kAuto},
                                             {"on_chip", MemoryMode::kOnChip}}),
          "With on_chip, nothing is streamed from remote memory"),
      Row("backend", kNamed,
          Choice<BackendKind>(FIELD(backend),
                              {{"simulator", BackendKind::kSimulator},
                               {"host", BackendKind::kHost}}),
          "What runs the model"),
      Row("threads", kAll, Count<int>(FIELD(threads), 1, kMaxThreads),
          "Host threads; one for each core by default"),
      Row("checked", kNamed,
          Plain(kSwitch,
                [](Options& o, Text, Text on) { o.checked = on == "1"; }),
          "Trap faults of the tile program; slower"),
      Row("seed", kNamed, Count<uint64_t>(FIELD(seed), 0),
          "For random ops, and the inputs that are not given"),
      Row("dump_ir", kAll,
          Plain(kFolder, [](Options& o, Text, Text path) { o.dump_ir = path; }),
          "Write the graph after each pass, and the tile program"),
      Row("cache", kModel,
          Plain(kFolder,
                [](Options& o, Text, Text path) { o.cache.folder = path; }),
          "Keep compiled programs here, and reuse them"),
      Row("cache_bytes", kModel,
          Count<int64_t>(FIELD(cache.max_bytes), 0, INT64_MAX, kBytes),
          "The most that the cache holds; 2GiB by default"),
  };
}

}  // namespace

absl::Span<const OptionRow> OptionTable() {
  static const absl::NoDestructor table(MakeTable());
  return *table;
}

}  // namespace tilewright
