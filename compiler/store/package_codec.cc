#include "compiler/store/package_codec.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "backend/program/program_codec.h"
#include "backend/program/program_verifier.h"
#include "compiler/options.h"
#include "ir/module.h"

namespace tilewright {
namespace {

constexpr int64_t kInPayload = -1;
constexpr int64_t kShardsInPayload = -2;

template <typename List>
auto ToVector(const List& list) {
  return std::vector(list.begin(), list.end());
}

absl::Status ReadConstants(const stored::Stages::Chip& chip,
                           absl::Span<const Parameter> constants,
                           std::string_view& payload, Program& program) {
  if (std::cmp_not_equal(chip.constants_size(), program.initial_values.size()))
    return Invalid("its constants are not all listed");
  for (int i = 0; i < chip.constants_size(); ++i) {
    auto& [buffer, value] = program.initial_values[i];
    if (!program.buffers.contains(buffer))
      return Invalid("constant ", i, " has no buffer");
    const TensorType& type = program.buffers[buffer].type;
    ABSL_RETURN_IF_ERROR(CheckShape(type.shape, kMaxLoweredRank));
    const int64_t known = chip.constants(i);
    if (known == kInPayload && type.bytes() <= std::ssize(payload)) {
      value = Tensor::FromBytes(type, payload.substr(0, type.bytes()));
      payload.remove_prefix(type.bytes());
    } else if (known == kShardsInPayload && program.shards > 1 &&
               type.elements() > 0 &&
               type.bytes() <= std::ssize(payload) / program.shards) {
      const TensorType all{type.dtype, {program.shards, type.elements()}};
      value = Parameter::Sharded(
                  Tensor::FromBytes(all, payload.substr(0, all.bytes())), 0,
                  program.shards)
                  .Reshaped(type.shape);
      payload.remove_prefix(all.bytes());
    } else if (known >= 0 && known < std::ssize(constants) &&
               constants[known].elements() == type.elements()) {
      value = constants[known].Reshaped(type.shape);
    } else {
      return Invalid("constant ", i, " is missing");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<ChipProgram>> DecodeChip(
    const stored::Stages::Chip& chip, absl::Span<const Parameter> constants,
    std::string_view& payload, const Target& target, ThreadPool& pool) {
  ABSL_ASSIGN_OR_RETURN(Program program, DecodeProgram(chip.program()));
  ABSL_RETURN_IF_ERROR(ReadConstants(chip, constants, payload, program));
  ABSL_RETURN_IF_ERROR(VerifyProgram(program, target, pool).status());
  auto compiled =
      std::make_shared<ChipProgram>(std::move(program), target, pool);
  for (const stored::Stages::Plan& plan : chip.plans()) {
    if (plan.first_step() < 0 ||
        plan.end_step() > std::ssize(compiled->program.steps))
      return Invalid("a plan's steps are out of range");
    compiled->plans.push_back({plan.name(), plan.text(),
                               plan.estimated_cycles(), plan.temporary_bytes(),
                               plan.first_step(), plan.end_step(),
                               plan.is_unconfirmed()});
  }
  compiled->warnings = ToVector(chip.warnings());
  compiled->decisions = ToVector(chip.decisions());
  compiled->assumptions = ToVector(chip.assumptions());
  return compiled;
}

// Whether the program's state, and then `ports`, are the graph's tensors at
// `positions`. Counts each position's uses.
bool Matches(const Program& program, const std::vector<BufferId>& ports,
             const std::vector<int64_t>& positions,
             const std::vector<TensorType>& types, int64_t state,
             std::vector<int>& uses) {
  if (positions.size() != program.state.size() + ports.size()) return false;
  for (size_t i = 0; i < positions.size(); ++i) {
    const int64_t at = positions[i];
    const bool is_state = i < program.state.size();
    const BufferId id =
        is_state ? program.state[i] : ports[i - program.state.size()];
    if (at < 0 || at >= std::ssize(types) || is_state != (at < state) ||
        program.buffers[id].type != types[at])
      return false;
    ++uses[at];
  }
  return true;
}

bool Implements(const Package& package, const GraphOutline& graph) {
  std::vector<int> reads(graph.inputs.size());
  std::vector<int> writes(graph.outputs.size());
  for (const PipelineStage& stage : package.stages) {
    const Program& program = stage.chip->program;
    if (program.shards != package.shards() || package.chips() > kMaxChips ||
        (program.shards > 1 && !program.state.empty()) ||
        !Matches(program, program.inputs, stage.inputs, graph.inputs,
                 graph.state, reads) ||
        !Matches(program, program.outputs, stage.outputs, graph.outputs,
                 graph.state, writes))
      return false;
  }
  auto is_once = [](int uses) { return uses == 1; };
  // A lone chip is handed everything in the graph's own order.
  const PipelineStage& first = package.stages[0];
  return std::ranges::all_of(writes, is_once) &&
         std::all_of(reads.begin(), reads.begin() + graph.state, is_once) &&
         (package.stages.size() > 1 || (std::ranges::all_of(reads, is_once) &&
                                        std::ranges::is_sorted(first.inputs) &&
                                        std::ranges::is_sorted(first.outputs)));
}

}  // namespace

GraphOutline OutlineOf(const Graph& graph) {
  GraphOutline outline{.state = graph.state_count(),
                       .constants = ParametersOf(graph)};
  for (const ValueId input : graph.inputs())
    outline.inputs.push_back(graph.type(input));
  for (const Output& output : graph.outputs())
    outline.outputs.push_back(graph.type(output.value));
  return outline;
}

absl::StatusOr<std::vector<Tensor>> EncodePackage(
    const Package& package, absl::Span<const Parameter> constants,
    stored::Stages& index) {
  absl::flat_hash_map<Parameter::Identity, int64_t> known;
  for (size_t i = 0; i < constants.size(); ++i)
    known.try_emplace(constants[i].identity(), i);

  std::vector<Tensor> payload;
  for (const PipelineStage& stage : package.stages) {
    const ChipProgram& from = *stage.chip;
    stored::Stages::Chip& chip = *index.add_chips();
    ABSL_ASSIGN_OR_RETURN(*chip.mutable_program(), EncodeProgram(from.program));
    for (const auto& [buffer, value] : from.program.initial_values) {
      const auto entry = known.find(value.identity());
      if (entry != known.end()) {
        chip.add_constants(entry->second);
        continue;
      }
      chip.add_constants(value.shards() > 1 ? kShardsInPayload : kInPayload);
      for (int64_t shard = 0; shard < value.shards(); ++shard) {
        ABSL_ASSIGN_OR_RETURN(payload.emplace_back(),
                              value.OfShard(shard).Read());
      }
    }
    for (const PlanRecord& record : from.plans) {
      stored::Stages::Plan& plan = *chip.add_plans();
      plan.set_name(record.name);
      plan.set_text(record.text);
      plan.set_estimated_cycles(record.estimated_cycles);
      plan.set_temporary_bytes(record.temporary_bytes);
      plan.set_first_step(record.first_step);
      plan.set_end_step(record.end_step);
      plan.set_is_unconfirmed(record.is_unconfirmed);
    }
    auto copy = [](const auto& list, auto* field) {
      field->Assign(list.begin(), list.end());
    };
    copy(from.warnings, chip.mutable_warnings());
    copy(from.decisions, chip.mutable_decisions());
    copy(from.assumptions, chip.mutable_assumptions());
    copy(stage.inputs, chip.mutable_inputs());
    copy(stage.outputs, chip.mutable_outputs());
    chip.set_first_layer(stage.first_layer);
    chip.set_recomputes(stage.recomputes);
  }
  index.set_batches(package.batches);
  index.set_micro_batches(package.micro_batches);
  index.set_overlap(package.overlap);
  if (index.ByteSizeLong() > INT32_MAX / 2)
    return Unsupported(
        "stored programs are limited to 1 GiB, without their constants");
  return payload;
}

std::vector<std::string_view> BytesOf(const std::vector<Tensor>& payload) {
  std::vector<std::string_view> bytes(payload.size());
  std::ranges::transform(payload, bytes.begin(), &Tensor::bytes);
  return bytes;
}

absl::StatusOr<Package> DecodePackage(const stored::Stages& index,
                                      std::string_view payload,
                                      const GraphOutline& graph,
                                      const Target& target, ThreadPool& pool) {
  if (std::min<int64_t>(
          {index.chips_size(), index.batches(), index.micro_batches()}) < 1 ||
      index.chips_size() > kMaxChips ||
      std::max(index.batches(), index.micro_batches()) > kMaxLoopTrips)
    return Invalid("its count of chips or batches is out of range");
  Package package{{}, index.batches(), index.micro_batches(), index.overlap()};
  for (const stored::Stages::Chip& chip : index.chips()) {
    ABSL_ASSIGN_OR_RETURN(
        std::shared_ptr<ChipProgram> program,
        DecodeChip(chip, graph.constants, payload, target, pool));
    package.stages.push_back({std::move(program), ToVector(chip.inputs()),
                              ToVector(chip.outputs()), chip.first_layer(),
                              chip.recomputes()});
  }
  if (!payload.empty()) return Invalid("no constant owns its last bytes");
  if (!Implements(package, graph))
    return Invalid("its programs don't take and give what the model does");
  return package;
}

}  // namespace tilewright
