#include "runtime/language/programs.h"

#include <bit>
#include <cmath>

#include "absl/time/clock.h"
#include "backend/machine/machine_model.h"
#include "compiler/compiler.h"
#include "compiler/option_checks.h"
#include "support/arithmetic.h"
#include "transforms/language/keep_rows.h"

namespace tilewright {
namespace {

constexpr int64_t kDefaultContext = 4096;
constexpr int64_t kDefaultChunk = 128;
// A matrix unit takes about as long for this many rows as for one.
constexpr int64_t kLogitRows = 32;
// Attention's time rises in steps of a block, and each block has its overhead.
constexpr int64_t kBlocksInContext = 16;
constexpr int64_t kLongestBlock = 2048;

int64_t PowerOfTwoFrom(int64_t count) {
  return static_cast<int64_t>(std::bit_ceil<uint64_t>(count));
}

absl::Status CheckApplies(const Options& options) {
  const std::pair<bool, std::string_view> unused[] = {
      {options.backend == BackendKind::kHost, "the host backend"},
      {!options.dims.empty(), "dims"},
      {!options.shapes.empty(), "shapes"},
      {!options.calibration.empty(), "calibration"},
      {!options.planning.pinned.empty(), "plans"},
      {!options.weight_inputs.empty(), "weight_inputs"}};
  for (const auto& [is_given, name] : unused) {
    if (is_given) return Invalid("a language model doesn't take ", name);
  }
  return absl::OkStatus();
}

Precision DefaultPrecision(DType saved, const Target& target) {
  const bool is_native =
      IsHalf(saved) &&
      std::ranges::count(target.matrix_modes(), Info(saved).name,
                         &MatrixMode::input) > 0;
  return !is_native             ? Precision::kFp32
         : saved == DType::kF16 ? Precision::kFp16
                                : Precision::kBf16;
}

bool Fits(const Package& package) {
  return std::ranges::all_of(package.stages, [](const PipelineStage& stage) {
    return stage.chip->profiler.fits();
  });
}

// The least that a graph's weights and caches can take, by the narrowest types
// that the options name.
double LeastBytes(const Graph& graph, const LanguageSetup& setup) {
  const Options& options = setup.options;
  const double each = options.narrows() ? 2 : 4;
  const bool packs = !options.weights.empty() || options.has_block_floats() ||
                     options.Uses(Precision::kFp8);
  double bytes = 0;
  for (const Parameter& weight : ParametersOf(graph))
    bytes += static_cast<double>(weight.elements()) *
             (packs || !IsFloat(weight.dtype()) ? 0.5 : each);
  const auto positions = static_cast<double>(
      setup.batch() * setup.caches.blocks * setup.caches.block);
  for (const Op& op : graph.ops()) {
    if (!op.Is<op::Attend>()) continue;
    const Dims& keys = graph.type(op.operands[1]).shape;
    bytes += 2 * positions * static_cast<double>(keys[2] * keys[3]) *
             (setup.caches.storage ? 0.5 : each);
  }
  return bytes;
}

class ProgramCompiler {
 public:
  ProgramCompiler(const Decoder& decoder, LanguageSetup setup,
                  bool with_prefill)
      : decoder_(decoder),
        programs_{std::move(setup)},
        with_prefill_(with_prefill) {}

  absl::StatusOr<LanguagePrograms> Run() && {
    const absl::Time start = absl::Now();
    const LanguageSetup& setup = programs_.setup;
    ABSL_ASSIGN_OR_RETURN(
        decode_, ModuleFor({setup.batch(), 1, setup.context}, setup.batch()));
    if (with_prefill_) {
      ABSL_ASSIGN_OR_RETURN(prefill_, ModuleFor({1, setup.chunk, setup.context},
                                                setup.logit_rows));
    }
    for (const Op& op : decode_.graph.ops()) {
      if (const auto* attend = op.As<op::Attend>())
        programs_.window = std::max(programs_.window, attend->window);
    }
    // Both programs must agree on where the caches lie.
    const bool tries_tiles = MayStream(setup.options) && MayFitOnTiles();
    if (tries_tiles) ABSL_RETURN_IF_ERROR(Compile(MemoryMode::kOnChip));
    if (!tries_tiles || !Fits(programs_.decode) || !Fits(programs_.prefill))
      ABSL_RETURN_IF_ERROR(Compile(setup.options.memory));
    programs_.compile_seconds = absl::ToDoubleSeconds(absl::Now() - start);
    return std::move(programs_);
  }

 private:
  absl::StatusOr<Module> ModuleFor(const RunShape& run,
                                   int64_t logit_rows) const {
    ABSL_ASSIGN_OR_RETURN(const Graph whole, decoder_.Build(run));
    ABSL_ASSIGN_OR_RETURN(Graph graph, KeepRows(whole, logit_rows));
    return Module{.graph = std::move(graph), .caches = programs_.setup.caches};
  }

  // The rest of a tile goes to code and temporaries.
  bool MayFitOnTiles() const {
    const Options& options = programs_.setup.options;
    const Target& target = options.target;
    const int64_t chips = options.chips.value_or(
        options.shards.value_or(1) * (std::ssize(options.stages) + 1));
    return !MachineModel(target).StreamsWeights() &&
           LeastBytes(decode_.graph, programs_.setup) <
               0.75 * static_cast<double>(chips) *
                   static_cast<double>(target.tiles() * target.tile_bytes());
  }

  absl::Status Compile(MemoryMode memory) {
    Options options = programs_.setup.options;
    const bool is_trial = std::exchange(options.memory, memory) != memory;
    programs_.has_remote_cache = MayStream(options);
    options.what_if = false;  // The report measures that, at its own lengths.
    const std::string dumps = options.dump_ir;
    if (!dumps.empty()) options.dump_ir = dumps + "/decode";
    ABSL_ASSIGN_OR_RETURN(programs_.decode, Compiler(options).Compile(decode_));
    if (!with_prefill_ || (is_trial && !Fits(programs_.decode)))
      return absl::OkStatus();

    if (!dumps.empty()) options.dump_ir = dumps + "/prefill";
    // Each chip has the same weights in both.
    const Package& decode = programs_.decode;
    options.shards = decode.shards();
    options.stages.clear();
    for (const PipelineStage& stage : absl::MakeSpan(decode.stages).subspan(1))
      options.stages.push_back(stage.first_layer);
    Target& target = options.target;
    if (const double seconds = target.control().prefill_launch_seconds();
        seconds > 0)
      target.mutable_control()->set_launch_cycles(
          target.control().launch_cycles() +
          std::llround(seconds * target.clock_hz()));
    ABSL_ASSIGN_OR_RETURN(programs_.prefill,
                          Compiler(options).Compile(prefill_));
    programs_.prefill.sharing = decode.sharing;
    return absl::OkStatus();
  }

  const Decoder& decoder_;
  LanguagePrograms programs_;
  const bool with_prefill_;
  Module decode_;
  Module prefill_;
};

}  // namespace

absl::StatusOr<LanguageSetup> SetUp(const DecoderFacts& facts, Options options,
                                    const LanguageOptions& language) {
  if (!options.precision && facts.saved_type)
    options.precision = DefaultPrecision(*facts.saved_type, options.target);
  ABSL_RETURN_IF_ERROR(CheckLanguageOptions(language));
  ABSL_RETURN_IF_ERROR(CheckApplies(options));
  ABSL_RETURN_IF_ERROR(CheckCommonOptions(options));
  ABSL_RETURN_IF_ERROR(
      CheckGlobs(options, facts.weight_names, facts.node_names));

  LanguageSetup setup{.options = std::move(options),
                      .warnings = facts.warnings};
  const int64_t trained = facts.trained_context.value_or(kMaxContext);
  auto tokens = [&](int64_t unless_given) {
    return language.prompt_tokens.value_or(unless_given) +
           language.new_tokens.value_or(unless_given);
  };
  // Only the counts that are given take it past what the model was made for.
  const int64_t usual = std::max(kDefaultContext, tokens(kDefaultTokens));
  setup.context = language.context.value_or(std::clamp(
      tokens(1), std::min({usual, trained, kMaxContext}), kMaxContext));
  if (setup.context > trained) {
    setup.warnings.push_back(
        absl::StrCat("the context, ", setup.context, ", is longer than the ",
                     trained, " tokens that the model was made for"));
  }
  const int64_t whole = PowerOfTwoFrom(setup.context);
  setup.chunk = std::min(language.prefill_chunk.value_or(
                             std::clamp<int64_t>(whole / 2, 1, kDefaultChunk)),
                         whole);
  setup.logit_rows = std::min(setup.chunk, kLogitRows);
  const int64_t block =
      std::max({std::min(whole / kBlocksInContext, kLongestBlock), setup.chunk,
                int64_t{2}});
  setup.caches = {language.batch.value_or(1), CeilDiv(setup.context, block),
                  block, language.kv_cache};
  return setup;
}

absl::StatusOr<LanguagePrograms> CompilePrograms(const Decoder& decoder,
                                                 LanguageSetup setup,
                                                 bool with_prefill) {
  return ProgramCompiler(decoder, std::move(setup), with_prefill).Run();
}

}  // namespace tilewright
