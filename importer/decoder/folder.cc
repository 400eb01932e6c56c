#include "importer/decoder/folder.h"

#include <map>
#include <set>

#include "importer/decoder/build_decoder.h"
#include "importer/decoder/safetensors.h"
#include "importer/external_data.h"
#include "support/text.h"

namespace tilewright::importer {
namespace {

namespace fs = std::filesystem;

constexpr const char* kTable = "model.embed_tokens.weight";
constexpr const char* kHead = "lm_head.weight";

void AddNodeNames(const Graph& graph, std::set<std::string>& names) {
  for (const Op& op : graph.ops()) {
    names.insert(op.origin.node);
    for (const GraphRef& body : BodiesOf(op.attrs)) AddNodeNames(*body, names);
  }
}

class FolderDecoder : public Decoder {
 public:
  FolderDecoder(DecoderConfig config, FolderTensors stored)
      : config_(std::move(config)),
        stored_(std::move(stored)),
        stacks_experts_(
            stored_.tensors.contains("model.layers.0.mlp.experts.down_proj")) {}

  absl::Status Open(const fs::path& path) {
    facts_ = {.vocabulary = config_.vocabulary,
              .trained_context = std::max(config_.trained_context,
                                          config_.rope.stretched_context),
              .end_tokens = config_.end_tokens,
              .saved_type = config_.saved_type,
              .short_length = config_.rope.short_length,
              .weights = stored_.absent,
              .warnings = config_.warnings,
              .files = {path}};
    facts_.files.insert(facts_.files.end(), stored_.files.begin(),
                        stored_.files.end());
    if (config_.experts > 0)
      facts_.expert_share = static_cast<double>(config_.experts_per_token) /
                            static_cast<double>(config_.experts);
    ABSL_RETURN_IF_ERROR(FindTiedMatrix());
    if (!facts_.saved_type)
      facts_.saved_type = stored_.tensors.contains(kTable)
                              ? stored_.tensors.at(kTable).type.dtype
                              : DType::kBF16;
    ABSL_RETURN_IF_ERROR(FindWeights());
    return stored_.absent.ok()
               ? ReadEndTokens(path.parent_path() / "generation_config.json")
               : absl::OkStatus();
  }

  absl::StatusOr<Graph> Build(const RunShape& run) const override {
    auto get = [&](const WeightPart& part) {
      return parts_.at({part.name, part.first});
    };
    return BuildDecoder(config_, run, {get, stacks_experts_});
  }

  const DecoderFacts& facts() const override { return facts_; }

 private:
  absl::StatusOr<Parameter> OpenPart(const WeightPart& part) const {
    if (!stored_.absent.ok())
      return Parameter::Missing(
          part.name, {facts_.saved_type.value_or(DType::kF32), part.shape},
          stored_.absent);
    const auto found = stored_.tensors.find(part.name);
    if (found == stored_.tensors.end())
      return Invalid("the config needs the tensor ", Quoted(part.name),
                     ", which the safetensors lack");
    const auto& [type, offset, file] = found->second;
    if (type.shape != part.stored || !IsFloat(type.dtype) ||
        BitsOf(type.dtype) < 16) {
      return Invalid(
          Quoted(file.string()), " has ", Quoted(part.name), " as ", type,
          ", but the config needs floats of 16 bits or more, in the shape ",
          ToString(part.stored));
    }
    return OpenExternalData(
        file, {file.filename(), offset + part.first * BytesOf(type.dtype)},
        part.name, {type.dtype, part.shape});
  }

  // A file may hold a tied matrix under either name, or both. Where the two
  // differ, transformers keeps both.
  absl::Status FindTiedMatrix() {
    if (!config_.is_tied || !stored_.tensors.contains(kHead))
      return absl::OkStatus();
    if (!stored_.tensors.contains(kTable)) {
      auto entry = stored_.tensors.extract(kHead);
      entry.key() = kTable;
      stored_.tensors.insert(std::move(entry));
      return absl::OkStatus();
    }
    const Dims shape = {config_.vocabulary, config_.hidden};
    std::vector<Tensor> both;
    for (const char* name : {kTable, kHead}) {
      ABSL_ASSIGN_OR_RETURN(const Parameter matrix,
                            OpenPart({name, shape, shape}));
      ABSL_ASSIGN_OR_RETURN(both.emplace_back(), matrix.Read());
    }
    config_.is_tied = both[0] == both[1];
    if (config_.is_tied) stored_.tensors.erase(kHead);
    return absl::OkStatus();
  }

  // Builds the smallest graph, to learn which weights and nodes there are.
  absl::Status FindWeights() {
    std::set<std::string> weights;
    absl::Status problem;  // The builder's own error would name a node too.
    auto open = [&](const WeightPart& part) -> absl::StatusOr<Parameter> {
      const absl::StatusOr<Parameter> value = OpenPart(part);
      problem.Update(value.status());
      ABSL_RETURN_IF_ERROR(problem);
      weights.insert(part.name);
      return parts_.emplace(std::pair(part.name, part.first), *value)
          .first->second;
    };
    const absl::StatusOr<Graph> graph =
        BuildDecoder(config_, {}, {open, stacks_experts_});
    ABSL_RETURN_IF_ERROR(problem);
    ABSL_RETURN_IF_ERROR(graph.status());
    for (const auto& [name, tensor] : stored_.tensors) {
      // Older files keep the rotary frequencies, which the config decides.
      if (!weights.contains(name) && !name.ends_with("rotary_emb.inv_freq"))
        return Invalid(Quoted(tensor.file.string()), " has the tensor ",
                       Quoted(name), ", for which the config has no place");
    }
    std::set<std::string> nodes;
    AddNodeNames(*graph, nodes);
    facts_.weight_names.assign(weights.begin(), weights.end());
    facts_.node_names.assign(nodes.begin(), nodes.end());
    return absl::OkStatus();
  }

  absl::Status ReadEndTokens(const fs::path& path) {
    if (!Exists(path)) return absl::OkStatus();
    facts_.files.push_back(path);
    ABSL_ASSIGN_OR_RETURN(JsonObject json, JsonObject::Read(path));
    if (json.Find("eos_token_id") != nullptr)
      facts_.end_tokens = EndTokensIn(json);
    return InContext(json.status(), Quoted(path.string()));
  }

  DecoderConfig config_;
  FolderTensors stored_;
  bool stacks_experts_;
  std::map<std::pair<std::string, int64_t>, Parameter> parts_;
  DecoderFacts facts_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Decoder>> OpenConfig(const fs::path& config) {
  ABSL_ASSIGN_OR_RETURN(JsonObject json, JsonObject::Read(config));
  absl::StatusOr<DecoderConfig> read = ReadConfig(std::move(json));
  ABSL_RETURN_IF_ERROR(InContext(read.status(), Quoted(config.string())));
  FolderTensors stored{.absent = absl::NotFoundError(absl::StrCat(
                           Quoted(config.string()), " is a config alone"))};
  if (config.filename() == "config.json") {
    ABSL_ASSIGN_OR_RETURN(stored, FindSafetensors(config.parent_path()));
  }
  auto decoder =
      std::make_unique<FolderDecoder>(*std::move(read), std::move(stored));
  ABSL_RETURN_IF_ERROR(decoder->Open(config));
  return decoder;
}

}  // namespace tilewright::importer
