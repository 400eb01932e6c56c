#include "runtime/language/onnx_decoder.h"

#include <map>

#include "importer/decoder/config.h"
#include "ir/compose.h"
#include "ir/inline.h"
#include "runtime/language/attention_probe.h"
#include "support/text.h"
#include "transforms/remove_dead.h"

namespace tilewright {
namespace {

namespace fs = std::filesystem;
using importer::JsonObject;

// Copies a step, with an attend op in place of each layer's attention.
absl::StatusOr<Graph> WithAttendOps(const OnnxStep& step, const RunShape& run,
                                    const std::vector<op::Attend>& attends) {
  const Graph& graph = step.graph;
  if (step.layers.size() != attends.size())
    return Unsupported("the decoder's layers change with its lengths");
  Builder builder;
  const DecoderInputs in(builder, run);
  Values args = {in.ids, in.starts, in.slot, in.lengths};
  for (const ValueId past : absl::MakeSpan(graph.inputs()).subspan(args.size()))
    args.push_back(
        Full(builder, {graph.type(past).dtype}, graph.type(past).shape));
  std::map<ValueId, size_t> layers;
  for (size_t i = 0; i < attends.size(); ++i) layers[step.layers[i].result] = i;
  IdVector<ValueId, Value> copies(graph.value_count());

  auto attend = [&](size_t index) {
    const FoundAttention& layer = step.layers[index];
    const int64_t size = graph.type(layer.keys.past).shape[3];
    const DType type = graph.type(layer.keys.past).dtype;
    auto by_token = [&](ValueId id, bool is_already) {
      const Value x = Cast(copies[id], type);
      const int64_t heads = x.elements() / (run.sequences * run.tokens * size);
      return is_already
                 ? Reshape(x, {run.sequences, run.tokens, heads, size})
                 : MoveAxis(
                       Reshape(x, {run.sequences, heads, run.tokens, size}), 1,
                       2);
    };
    const Value y = builder.Add(
        attends[index], {by_token(layer.queries, false),
                         by_token(layer.keys.fresh, layer.keys.is_by_token),
                         by_token(layer.values.fresh, layer.values.is_by_token),
                         in.starts, in.slot});
    const TensorType& result = graph.type(layer.result);
    return Cast(Reshape(MoveAxis(y, 1, 2), result.shape), result.dtype);
  };
  const Values outputs =
      Inline(builder, graph, args, [&](const Op& op, const Values& operands) {
        const auto layer = layers.find(op.results[0]);
        Values results = layer != layers.end()
                             ? Values{attend(layer->second)}
                             : builder.AddMulti(op.attrs, operands);
        for (size_t i = 0; i < results.size(); ++i)
          copies[op.results[i]] = results[i];
        return results;
      });
  ABSL_RETURN_IF_ERROR(builder.status());
  builder.AddOutput("logits", outputs[0]);
  ABSL_ASSIGN_OR_RETURN(const Graph replaced, builder.Finish());
  return RemoveDead(replaced);
}

class OnnxDecoder : public Decoder {
 public:
  explicit OnnxDecoder(Model model) : file_{std::move(model)} {}

  absl::Status Open(const fs::path& path) {
    const Model& model = file_.model;
    facts_ = {.weight_names = model.WeightNames(),
              .node_names = model.NodeNames(),
              .files = model.files()};
    if (!model.missing().empty()) facts_.weights = model.missing()[0];
    const fs::path folder = fs::absolute(path).parent_path();
    if (folder.filename() == "onnx")
      ABSL_RETURN_IF_ERROR(ReadConfigs(folder.parent_path()));
    ABSL_RETURN_IF_ERROR(ReadConfigs(folder));
    ABSL_ASSIGN_OR_RETURN(attends_, ProbeAttention(file_));

    const RunShape run{.context = 2};
    ABSL_ASSIGN_OR_RETURN(const OnnxStep step, ImportStep(file_, run));
    ABSL_ASSIGN_OR_RETURN(const Graph graph,
                          WithAttendOps(step, run, attends_));
    facts_.vocabulary = graph.type(graph.outputs()[0].value).shape.back();
    if (std::ranges::all_of(graph.users(graph.inputs()[1]), [&](OpId user) {
          return graph.op(user).Is<op::Attend>();
        })) {
      return Unsupported(
          "the decoder takes its positions from the length of its past inputs, "
          "which a cache of fixed "
          "size can't tell it. Export it with the input position_ids");
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Graph> Build(const RunShape& run) const override {
    // The import needs a past of some length.
    const RunShape longer{run.sequences, run.tokens,
                          std::max(run.context, run.tokens + 1)};
    std::vector<op::Attend> attends = attends_;
    ABSL_RETURN_IF_ERROR(ProbeWindows(file_, longer.context, attends));
    ABSL_ASSIGN_OR_RETURN(const OnnxStep step, ImportStep(file_, longer));
    return WithAttendOps(step, longer, attends);
  }

  const DecoderFacts& facts() const override { return facts_; }

 private:
  // A later file has the last word.
  absl::Status ReadConfigs(const fs::path& folder) {
    for (const std::string_view name :
         {"config.json", "genai_config.json", "generation_config.json"}) {
      const fs::path path = folder / name;
      if (!Exists(path)) continue;
      facts_.files.push_back(path);
      ABSL_ASSIGN_OR_RETURN(JsonObject root, JsonObject::Read(path));
      JsonObject json =
          name == "genai_config.json" ? root.Object("model") : root;
      if (json.Find("eos_token_id") != nullptr)
        facts_.end_tokens = importer::EndTokensIn(json);
      for (const char* key :
           {"n_positions", "max_position_embeddings", "context_length"}) {
        if (const auto count = json.Count(key)) facts_.trained_context = count;
      }
      for (const auto& size : {json.Count("head_dim"),
                               json.Object("decoder").Count("head_size")}) {
        if (size) file_.head_size = size;
      }
      ABSL_RETURN_IF_ERROR(InContext(json.status(), Quoted(path.string())));
    }
    return absl::OkStatus();
  }

  OnnxDecoderFile file_;
  std::vector<op::Attend> attends_;
  DecoderFacts facts_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Decoder>> OpenOnnxDecoder(const fs::path& path) {
  ABSL_ASSIGN_OR_RETURN(Model model,
                        Model::Open(path, ExternalWeights::kLeave));
  auto decoder = std::make_unique<OnnxDecoder>(std::move(model));
  ABSL_RETURN_IF_ERROR(InContext(decoder->Open(path), Quoted(path.string())));
  return decoder;
}

}  // namespace tilewright
