#include "runtime/language/onnx_step.h"

#include "ir/compose.h"
#include "ir/inline.h"
#include "ir/pass_manager.h"
#include "support/text.h"
#include "transforms/fold_constants.h"
#include "transforms/precision/widen.h"
#include "transforms/remove_dead.h"

namespace tilewright {
namespace {

bool IsPast(const std::string& input) { return input.starts_with("past"); }

absl::StatusOr<Dims> PastShape(const Declaration& input,
                               const OnnxDecoderFile& file,
                               const RunShape& run) {
  const std::vector<Dimension> dims =
      input.shape.value_or(std::vector<Dimension>());
  if (dims.size() != 4 || !dims[1].size || !(dims[3].size || file.head_size))
    return Unsupported(
        "the input ", Quoted(input.name),
        " must be [batch, heads, positions, size], with fixed heads and size");
  return Dims{run.sequences, *dims[1].size, run.context - run.tokens,
              dims[3].size.value_or(file.head_size.value_or(0))};
}

absl::StatusOr<Binding> Bind(const Declaration& input,
                             const OnnxDecoderFile& file, const RunShape& run) {
  const std::string& name = input.name;
  if (IsPast(name)) {
    ABSL_ASSIGN_OR_RETURN(Dims shape, PastShape(input, file, run));
    return Binding{{input.dtype, std::move(shape)}};
  }
  if (name == "input_ids" || name == "position_ids")
    return Binding{{input.dtype, {run.sequences, run.tokens}}};
  if (name == "attention_mask")
    return Binding{{input.dtype, {run.sequences, run.context}}};
  if (name == "use_cache_branch" || name == "num_logits_to_keep") {
    const TensorType type{input.dtype,
                          Dims(input.shape ? input.shape->size() : 0, 1)};
    return Binding{
        type,
        Tensor::FromInts(type, {name == "use_cache_branch" ? 1 : run.tokens})};
  }
  return Unsupported("the input ", Quoted(name),
                     " is none of a decoder's: input_ids, attention_mask, "
                     "position_ids, and past keys and values");
}

// What stands for one of the imported graph's inputs.
Value Feed(const op::Input& input, const Bindings& bindings,
           const DecoderInputs& in, const RunShape& run) {
  Builder& builder = in.ids.builder();
  const auto& [name, type, role] = input;
  if (IsPast(name)) return builder.Add(input);
  if (name == "input_ids") return Cast(in.ids, type.dtype);
  const Value positions =
      Unsqueeze(in.starts, 1) +
      Iota(builder, {1, type.shape.empty() ? 1 : type.shape.back()}, 1);
  // A chunk's padding must stay within a table of learnt positions.
  if (name == "position_ids")
    return Cast(Min(positions, Unsqueeze(in.lengths, 1) - 1), type.dtype);
  if (name == "attention_mask")
    return Cast(
        LessEqual(static_cast<double>(run.context - run.tokens), positions),
        type.dtype);
  const std::optional<Tensor>& value = bindings.at(name).value;
  return value ? builder.Constant(*value)
               : builder.Fail(Unsupported("the decoder draws random numbers"));
}

absl::StatusOr<Graph> Import(const OnnxDecoderFile& file, const RunShape& run) {
  const Model& model = file.model;
  if (!HasPastInputs(model))
    return Invalid(
        "the model has no inputs for past keys and values, so it is no decoder "
        "with a cache");
  Bindings bindings;
  for (const Declaration& input : model.inputs()) {
    ABSL_ASSIGN_OR_RETURN(bindings[input.name], Bind(input, file, run));
    const Dims& shape = bindings[input.name].type.shape;
    for (size_t i = 0;
         input.shape && i < std::min(shape.size(), input.shape->size()); ++i) {
      if ((*input.shape)[i].size.value_or(shape[i]) != shape[i])
        return Unsupported("the input ", Quoted(input.name),
                           " has a fixed size on axis ", i,
                           ". Export the model with open batch and lengths");
    }
  }
  BindRandomKey(0, 0, 0, bindings);
  absl::Status is_dynamic =
      Unsupported("a shape in the decoder depends on its data");
  if (model.segment_count() > 1) return is_dynamic;
  ABSL_ASSIGN_OR_RETURN(const ImportedSegment imported,
                        model.Import(0, bindings));
  if (imported.cut_before) return is_dynamic;

  const Graph& graph = imported.graph;
  const auto logits =
      std::ranges::find(graph.outputs(), "logits", &Output::name);
  if (logits == graph.outputs().end() ||
      graph.type(logits->value).rank() != 3 ||
      graph.type(logits->value).shape[1] != run.tokens)
    return Unsupported(
        "a decoder needs the output \"logits\", as [batch, tokens, "
        "vocabulary]");
  Builder builder;
  const DecoderInputs in(builder, run);
  builder.set_origin({"inputs", "Positions"});
  Values args;
  for (const ValueId id : graph.inputs())
    args.push_back(
        Feed(*graph.producer(id).As<op::Input>(), bindings, in, run));
  builder.AddOutput(
      "logits",
      Cast(Inline(builder, graph, args)[logits - graph.outputs().begin()],
           DType::kF32));
  return builder.Finish();
}

}  // namespace

bool HasPastInputs(const Model& model) {
  return std::ranges::any_of(model.inputs(), IsPast, &Declaration::name);
}

absl::StatusOr<OnnxStep> ImportStep(const OnnxDecoderFile& file,
                                    const RunShape& run, bool widens) {
  ABSL_ASSIGN_OR_RETURN(Graph imported, Import(file, run));
  std::vector<Pass> passes = {{"remove_dead", RemoveDead}};
  if (widens) passes.push_back({"widen", Widen, /*enters_bodies=*/true});
  // A merged decoder has its layers in the branch that use_cache_branch picks.
  if (std::ranges::any_of(imported.ops(), &Op::Is<op::If>))
    passes.push_back({"fold_constants", FoldConstants});
  ABSL_ASSIGN_OR_RETURN(Graph graph, RunPasses(std::move(imported), passes));
  std::set<ValueId> pasts;
  for (const ValueId id : graph.inputs()) {
    if (IsPast(graph.input_name(id))) pasts.insert(id);
  }
  ABSL_ASSIGN_OR_RETURN(std::vector<FoundAttention> layers,
                        FindAttention(graph, pasts));
  return OnnxStep{std::move(graph), std::move(layers)};
}

}  // namespace tilewright
