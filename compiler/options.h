// What every entry point can be told.

#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "backend/target.h"
#include "compiler/phase.h"      // IWYU pragma: export
#include "compiler/precision.h"  // IWYU pragma: export
#include "ir/shape.h"
#include "ir/tensor.h"
#include "lowering/conv/plan_options.h"
#include "lowering/conv/validation.h"
#include "support/by_glob.h"

namespace tilewright {

enum class BackendKind : uint8_t { kSimulator, kHost };

// What the compiler may do to make a model fit: anything, or anything but use
// remote memory.
enum class MemoryMode : uint8_t { kAuto, kOnChip };

// How several chips share one replica: each takes some of the layers, or a part
// of every layer, or whichever mix of the two is fastest.
enum class Parallel : uint8_t { kAuto, kPipeline, kTensor };

inline constexpr int kMaxThreads = 1024;

inline absl::Status CheckThreads(int threads) {
  if (threads >= 0 && threads <= kMaxThreads) return absl::OkStatus();
  return Invalid("threads is ", threads, ", but must be from 1 to ",
                 kMaxThreads);
}

// The type that users call "fp32", "fp16" or "bf16".
constexpr std::optional<DType> ParseFloatType(std::string_view name) {
  if (name == "fp32") return DType::kF32;
  if (name == "fp16") return DType::kF16;
  if (name == "bf16") return DType::kBF16;
  return std::nullopt;
}

// Where compiled programs are kept for later processes.
struct CacheOptions {
  static std::string DefaultFolder() {
    const char* folder = std::getenv("TILEWRIGHT_COMPILE_CACHE");
    return folder != nullptr ? folder : "";
  }

  std::string folder = DefaultFolder();  // Empty means that none are kept.
  // Past this, the entries that were used longest ago go.
  int64_t max_bytes = int64_t{2} << 30;
};

struct Options {
  Target target = LoadTarget("mk2").value();
  // Sizes for the model's open dimensions, by their symbols.
  std::map<std::string, int64_t> dims;
  // Whole shapes, by input. These come before `dims`.
  std::map<std::string, Dims> shapes;
  // None keeps the model's types. Feeds and outputs keep them in any case.
  std::optional<Precision> precision;
  Fp8Format fp8_format = Fp8Format::kHybrid;
  ConvOptions conv;
  PlanOptions planning;
  MemoryMode memory = MemoryMode::kAuto;
  // Whether a model that doesn't fit is compiled again, with changes, to say
  // which would do.
  bool checks_remedies = true;
  // The replicas, times the shards, times the pipeline stages. By default, as
  // many as the replicas, `shards` and `stages` need.
  std::optional<int64_t> chips;
  // The nodes at which the second and later stages start. By default, the
  // compiler balances them.
  std::vector<std::string> stages;
  // The host backend runs the graph as imported, with no pass, so that it
  // checks the whole compiler. A precision under fp32 needs the passes, and
  // then it checks what comes after them.
  BackendKind backend = BackendKind::kSimulator;
  // Whether the simulator traps faults of the tile program. It is slower.
  bool checked = false;
  // Zero means one for each core. No result depends on it.
  int threads = 0;
  // A folder for the IR after each pass.
  std::string dump_ir;
  // Told what a compile is doing, on the thread that asked for it.
  PhaseCallback on_phase;
  CacheOptions cache;
  // For the random ops of inference. Each run of a session draws new numbers,
  // and sessions with one seed draw the same. Training has a seed of its own.
  uint64_t seed = 0;
  // For an estimate: names or globs of inputs that are really weights, and so
  // stay on the device.
  std::vector<std::string> weight_inputs;
  // The tiles to set aside, so that transfers overlap with compute. By default
  // the compiler chooses. With zero, the tiles wait for every transfer.
  std::optional<int64_t> io_tiles;
  // Whether to stop at the first program that fits, which may be slow. That
  // answers "does it fit?" soonest.
  bool takes_first_fit = false;
  // The formats in which weights are packed, by their names. None leaves a
  // weight as the precision has it, as does matching no glob.
  ByGlob<std::optional<Packing>> weights;
  int64_t group_size = 32;  // The weights that share a scale, in int8 and int4.
  // What single nodes have in place of `precision`, which must then be set, and
  // of the types in `conv`.
  ByGlob<Precision> layer_precisions;
  ByGlob<ConvOptions> layer_conv;
  // Sample feeds, which are run once to fix the scales of fp8 activations.
  std::vector<std::map<std::string, Tensor>> calibration;
  // For an estimate: whether to assume such scales without any samples.
  bool fixed_scales = false;

  // By default it is kAuto for a language model, and otherwise kPipeline.
  std::optional<Parallel> parallel;
  // The chips that share each layer. The rest of `chips` make stages.
  std::optional<int64_t> shards;

  // Whether the report says what 10% more of each figure of the chip would
  // gain. That takes about as long as four compiles.
  bool what_if = false;

  // The fields that the cache's key covers: all but those that only say how to
  // do the work, and the samples, whose scales are in the graph. The binding
  // must name every field, or it won't compile.
  auto Keyed() const {
    const auto& [target, dims, shapes, precision, fp8_format, conv, planning,
                 memory, checks_remedies, chips, stages, backend, checked,
                 threads, dump_ir, on_phase, cache, seed, weight_inputs,
                 io_tiles, takes_first_fit, weights, group_size,
                 layer_precisions, layer_conv, calibration, fixed_scales,
                 parallel, shards, what_if] = *this;
    return std::tie(target, dims, shapes, precision, fp8_format, conv, planning,
                    memory, chips, stages, backend, io_tiles, takes_first_fit,
                    weights, group_size, layer_precisions, layer_conv,
                    fixed_scales, parallel, shards);
  }

  Precision PrecisionOf(const std::string& node) const {
    const Precision* own = LastMatch(layer_precisions, node);
    return own != nullptr ? *own : precision.value_or(Precision::kFp32);
  }

  // Whether `test` holds for the precision, or for that of some layer.
  template <typename Test>
  bool AnyPrecision(Test test) const {
    return test(precision.value_or(Precision::kFp32)) ||
           std::ranges::any_of(std::views::values(layer_precisions), test);
  }
  bool Uses(Precision wanted) const {
    return AnyPrecision([&](Precision one) { return one == wanted; });
  }
  bool StoresActivationsIn(DType type) const {
    return AnyPrecision(
        [&](Precision one) { return ActivationType(one) == type; });
  }
  bool has_block_floats() const {
    return Uses(Precision::kBfp8) || Uses(Precision::kBfp4);
  }

  // Whether some precision is one under fp32.
  bool narrows() const {
    return AnyPrecision([](Precision one) { return one != Precision::kFp32; });
  }
};

// Whether the compiler may use remote memory.
inline bool MayStream(const Options& options) {
  return options.memory == MemoryMode::kAuto &&
         options.target.remote_bytes() > 0;
}

}  // namespace tilewright
