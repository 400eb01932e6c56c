#include "compiler/option_table.h"

#include <algorithm>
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

// Calls store(options, key, word) for each of the words, and for no other text.
Form Words(OptionRow::Kind kind, const std::vector<std::string>& words,
           const auto& store) {
  auto set = [=](Options& options, Text key, Text text) {
    if (std::ranges::count(words, text) == 0) {
      return Invalid("is ", Quoted(text), ", but must be one of ",
                     absl::StrJoin(words, ", "));
    }
    store(options, key, text);
    return absl::OkStatus();
  };
  return {kind, set, words};
}

// `parse` gives the value for each of the words.
Form Choice(auto field, const std::vector<std::string>& words,
            const auto& parse) {
  return Words(kChoice, words, [=](Options& options, Text, Text text) {
    const auto value = parse(text).value();
    field(options) = value;
  });
}

template <typename T>
Form Either(auto field, const std::string& word, T value,
            const std::string& other_word, T other) {
  return Choice(field, {word, other_word}, [=](Text text) {
    return std::optional(text == word ? value : other);
  });
}

bool IsForAll(Text glob) { return glob.empty() || glob == "*"; }

Form Precisions() {
  constexpr auto kWords = WordsOf(Precision());
  auto store = [](Options& options, Text glob, Text text) {
    const Precision precision = ParsePrecision(text).value_or(Precision());
    if (IsForAll(glob)) {
      options.precision = precision;
      options.layer_precisions.clear();
      return;
    }
    options.precision = options.precision.value_or(Precision::kFp32);
    options.layer_precisions.emplace_back(glob, precision);
  };
  return Words(kChoiceByGlob, {kWords.begin(), kWords.end()}, store);
}

Form Partials(std::optional<DType> ConvOptions::* field) {
  auto store = [=](Options& options, Text glob, Text text) {
    ConvOptions* conv = &options.conv;
    if (IsForAll(glob)) {
      for (auto& [other, own] : options.layer_conv) (own.*field).reset();
    } else {
      conv = &options.layer_conv.emplace_back(glob, ConvOptions()).second;
    }
    conv->*field = ParseFloatType(text);
  };
  return Words(kChoiceByGlob, {"fp32", "fp16", "bf16"}, store);
}

Form Weights() {
  constexpr auto kWords = WordsOf(Packing());
  std::vector<std::string> words(kWords.begin(), kWords.end());
  words.emplace_back("none");
  auto store = [](Options& options, Text glob, Text text) {
    options.weights.emplace_back(IsForAll(glob) ? "*" : glob,
                                 ParsePacking(text));
  };
  return Words(kChoiceByGlob, words, store);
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
          "For pipeline stages, shards and replicas"),
      Row("parallel", kModel,
          Choice(FIELD(parallel), {"auto", "pipeline", "tensor"},
                 [](Text word) {
                   return std::optional(word == "auto" ? Parallel::kAuto
                                        : word == "tensor"
                                            ? Parallel::kTensor
                                            : Parallel::kPipeline);
                 }),
          "How the chips share the model: by layers, within layers, or as is "
          "fastest"),
      Row("shards", kModel, Count<int64_t>(FIELD(shards), 1, kMaxChips),
          "The chips that share each layer; the rest make stages"),
      Row("stages", kModel,
          Plain(kNames, [](Options& o, Text,
                           Text node) { o.stages.emplace_back(node); }),
          "A node at which a new pipeline stage starts"),
      Row("precision", kAll, Precisions(),
          "What to compute in, instead of the model's own types"),
      Row("weights", kAll, Weights(), "The format to pack weights in"),
      Row("group_size", kAll,
          Count<int64_t>(FIELD(group_size), 1, kMaxElements),
          "The weights that share a scale in int8 and int4; 32 by default"),
      Row("what_if", kModel,
          Plain(kSwitch,
                [](Options& o, Text, Text on) { o.what_if = on == "1"; }),
          "Measure what 10% more of each figure of the chip gains"),
      Row("fixed_scales", kModel,
          Plain(kSwitch,
                [](Options& o, Text, Text on) { o.fixed_scales = on == "1"; }),
          "For an estimate: assume that fp8 scales are calibrated"),
      Row("fp8_format", kAll,
          Choice(FIELD(fp8_format), {"hybrid", "e4m3", "e5m2"}, ParseFp8Format),
          "hybrid, the default, is e4m3 with e5m2 for gradients"),
      Row("partials", kAll, Partials(&ConvOptions::partials),
          "The type that convs and matmuls sum in on a tile"),
      Row("inter_tile_partials", kAll,
          Partials(&ConvOptions::inter_tile_partials),
          "The same, between tiles"),
      Row("inter_chip_partials", kAll,
          Partials(&ConvOptions::inter_chip_partials),
          "The same, between chips"),
      Row("passes", kAll, Count<int64_t>(FIELD(conv.passes), 1, 4),
          "The matrix unit's fidelity; by default, exact for the weights"),
      Row("dims", kModel, Sizes<kSizeByName>(FIELD(dims)),
          "The size of an open dimension"),
      Row("shapes", kModel, Sizes<kShapeByName>(FIELD(shapes)),
          "The shape of an input"),
      Row("weight_inputs", kModel,
          Plain(kNames, [](Options& o, Text,
                           Text glob) { o.weight_inputs.emplace_back(glob); }),
          "For an estimate: an input, or a glob of inputs, that are weights"),
      Row("planning", kAll,
          Either(FIELD(planning.with_neighbours), "neighbours", true, "layers",
                 false),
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
          Either(FIELD(memory), "auto", MemoryMode::kAuto, "on_chip",
                 MemoryMode::kOnChip),
          "With on_chip, nothing is streamed from remote memory"),
      Row("io_tiles", kModel, Count<int64_t>(FIELD(io_tiles), 0, kMaxTiles),
          "Tiles set aside to overlap transfers; by default, what pays"),
      Row("backend", kNamed,
          Either(FIELD(backend), "simulator", BackendKind::kSimulator, "host",
                 BackendKind::kHost),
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

const OptionRow& OptionNamed(std::string_view name) {
  return *std::ranges::find(OptionTable(), name, &OptionRow::name);
}

}  // namespace tilewright
