#include "importer/op_table.h"

#include <array>
#include <map>

#include "absl/base/no_destructor.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "importer/ops/families.h"
#include "importer/schemas.h"
#include "support/suggestion.h"

namespace tilewright::importer {
namespace {

struct Family {
  std::string_view title;
  OpEntries (*entries)();
};

constexpr auto kFamilies = std::to_array<Family>({
    {"Arithmetic and logic", ElementwiseOps},
    {"Activations", ActivationOps},
    {"Casts", CastOps},
    {"Constants and shapes", GeneratorOps},
    {"Views", ViewOps},
    {"Slices and padding", SliceOps},
    {"Reductions and sorting", ReductionOps},
    {"Matrices", MatrixOps},
    {"Attention", AttentionOps},
    {"Convolutions", ConvolutionOps},
    {"Pooling", PoolingOps},
    {"Normalisation", NormalizationOps},
    {"Gather and scatter", IndexingOps},
    {"Resizing", ResizeOps},
    {"Sampling", SamplingOps},
    {"Quantisation", QuantizationOps},
    {"Random numbers", RandomOps},
    {"Signals", SignalOps},
    {"Control flow", ControlFlowOps},
    {"Sequences and optionals", SequenceOps},
    {"Recurrent layers", RecurrentOps},
    {"Sizes that depend on the data", SelectionOps},
    {"Classical machine learning", MachineLearningOps},
    {"Training", TrainingOps},
    {"onnxruntime: ops that ONNX has dropped", OrtLegacyOps},
    {"onnxruntime: fused convs, matmuls and activations", OrtFusedOps},
    {"onnxruntime: norms", OrtNormOps},
    {"onnxruntime: attention", OrtAttentionOps},
    {"onnxruntime: experts", OrtExpertOps},
    {"onnxruntime: quantised ops", OrtQuantizedOps},
    {"onnxruntime: weights quantised by blocks", OrtBlockOps},
});

struct Refusal {
  std::string_view reason;
  std::string_view ops;  // Separated by spaces.
};

constexpr auto kRefusals = std::to_array<Refusal>({
    {"it works on text",
     "RegexFullMatch StringConcat StringNormalizer StringSplit "
     "TfIdfVectorizer"},
    {"it decodes image files", "ImageDecoder"},
    {"RoiAlign has replaced it", "MaxRoiPool"},
    {"it is a tree ensemble or a support vector machine",
     "ai.onnx.ml.SVMClassifier ai.onnx.ml.SVMRegressor ai.onnx.ml.TreeEnsemble "
     "ai.onnx.ml.TreeEnsembleClassifier ai.onnx.ml.TreeEnsembleRegressor"},
    {"it takes a map", "ai.onnx.ml.CastMap ai.onnx.ml.DictVectorizer"},
    {"it holds a whole generation loop: run the decoder that it wraps",
     "com.microsoft.BeamSearch com.microsoft.GreedySearch "
     "com.microsoft.Sampling com.microsoft.WhisperBeamSearch"},
    {"it is laid out for one processor: use the original model, or save it "
     "again at onnxruntime's level ORT_ENABLE_EXTENDED",
     "com.microsoft.nchwc.* com.ms.internal.nhwc.*"},
});

std::string_view HowImported(const OpEntry& entry) {
  if (entry.kind == OpKind::kSizeDependsOnData) return "host";
  return std::holds_alternative<FunctionBody>(entry.import) ? "function body"
                                                            : "direct";
}

}  // namespace

const OpEntry* FindOp(std::string_view qualified_name) {
  using Index = std::map<std::string_view, const OpEntry*>;
  static const absl::NoDestructor<Index> by_name([] {
    Index index;
    for (const Family& family : kFamilies) {
      for (const OpEntry& entry : family.entries()) {
        CHECK(index.emplace(entry.name, &entry).second) << entry.name;
      }
    }
    return index;
  }());
  const auto at = by_name->find(qualified_name);
  return at == by_name->end() ? nullptr : at->second;
}

bool IsOnnxRuntimes(const OpEntry& op) {
  return op.name.starts_with("com.microsoft.") ||
         !Schema::Find(op.name, NewestOpset()).ok();
}

std::string_view WhyUnsupported(std::string_view qualified_name) {
  for (const auto& [reason, ops] : kRefusals) {
    for (const std::string_view name : absl::StrSplit(ops, ' ')) {
      if (MatchesGlob(std::string(name), std::string(qualified_name)))
        return reason;
    }
  }
  if (qualified_name.starts_with("com.microsoft."))
    return "one of onnxruntime's own: use the model from before its tools";
  return qualified_name.find('.') == std::string_view::npos
             ? "an unknown op"
             : "it is outside the default domain, and not registered";
}

std::string SupportedOpsPage() {
  std::string page = absl::StrCat(
      "# Supported ONNX ops\n\n"
      "`./bazelw run //importer:print_ops` prints this page from the "
      "importer's table.\n\n"
      "Tilewright reads opsets ",
      kOldestOpset, " to ", NewestOpset(),
      " of the default domain, part of `ai.onnx.ml`, and the ops that\n"
      "onnxruntime's tools write. It inlines a model's own functions. "
      "[Models](models.md) covers published files.\n"
      "A version is an opset in which the op changed. An op is imported in one "
      "of three ways:\n\n"
      "- **direct**: written in the IR's primitives.\n"
      "- **function body**: expanded into the other ops by which ONNX defines "
      "it.\n"
      "- **host**: the size of its output depends on the data, so it runs on "
      "the host, between\n  device segments.\n\n"
      "Shapes are static. Where the value of an input decides one, as with "
      "Reshape, the model is\ncompiled for that value. Where a computed value "
      "does, the device computes it in a segment of its\nown first. Inside a "
      "subgraph the host does, and the report names the nodes in "
      "`host_ops`.\n");
  for (const Family& family : kFamilies) {
    absl::StrAppend(&page, "\n## ", family.title,
                    "\n\n| Op | Versions | Import | Notes |\n"
                    "|---|---|---|---|\n");
    for (const OpEntry& entry : family.entries()) {
      absl::StrAppend(&page, "| ", entry.name, " | ",
                      IsOnnxRuntimes(entry)
                          ? "1"
                          : absl::StrJoin(Schema::Versions(entry.name), ", "),
                      " | ", HowImported(entry), " | ", entry.note, " |\n");
    }
  }
  absl::StrAppend(&page,
                  "\n## Not supported\n\n"
                  "Loading a model lists all of these that it uses, with ops "
                  "of other domains, complex\nnumbers, and inputs that are "
                  "strings or maps.\n\n| Ops | Reason |\n|---|---|\n");
  for (const auto& [reason, ops] : kRefusals) {
    absl::StrAppend(&page, "| ", absl::StrJoin(absl::StrSplit(ops, ' '), ", "),
                    " | ", reason, " |\n");
  }
  return page;
}

}  // namespace tilewright::importer
