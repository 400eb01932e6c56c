// Random graphs go through the whole compiler and a stored program, and give
// the host evaluator's values in both modes. GRAPHS and FIRST_SEED choose
// which, and DUMP_IR is a folder for the passes.

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <map>
#include <string>

#include "absl/strings/match.h"
#include "backend/host/evaluator.h"
#include "backend/program/program_text.h"
#include "backend/timing/package_profile.h"
#include "compiler/compiler.h"
#include "compiler/store/package_codec.h"
#include "ir/printer.h"
#include "runtime/difference.h"
#include "runtime/tests/random_networks.h"
#include "simulator/system/pipeline.h"

namespace tilewright {
namespace {

uint32_t Setting(const char* name, uint32_t absent) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stoul(text) : absent;
}

absl::StatusOr<Package> ThroughBytes(const Package& compiled,
                                     const Graph& graph, Compiler& compiler) {
  stored::Stages index;
  ABSL_ASSIGN_OR_RETURN(const auto parts, EncodePackage(compiled, {}, index));
  std::string payload;
  for (const std::string_view part : BytesOf(parts)) payload += part;
  return DecodePackage(index, payload, OutlineOf(graph),
                       compiler.options().target, compiler.pool());
}

// Leaves each tile this many percent of what the graph would take.
void Squeeze(const Graph& graph, int64_t percent, Options& options) {
  Options quick = options;
  quick.takes_first_fit = true;
  Compiler roomy(quick);
  const absl::StatusOr<Package> compiled = roomy.Compile({graph});
  if (!compiled.ok()) return;
  const int64_t peak =
      compiled->stages[0].chip->profiler.ProfileOf().memory().peak_tile_bytes();
  options.target.set_tile_bytes(std::max<int64_t>(1024, peak * percent / 100));
}

// No resource is busy for longer than a run takes, and overlap never slows
// runs.
void ExpectSoundTimes(const Profile& profile) {
  // An input that is only passed on may take no cycles, and then has no rate.
  if (profile.cycles().total() > 0) {
    EXPECT_GE(profile.runs_per_second() * profile.seconds(), 1 - 1e-9);
  }
  int64_t layers = 0;
  for (const Profile::Layer& layer : profile.layers()) layers += layer.cycles();
  if (profile.chips() == 1) {
    EXPECT_EQ(layers, profile.cycles().total());
  }
  for (const Profile::ChipDetail& chip : profile.details()) {
    std::map<std::string, int64_t> free;
    const Profile::ChipDetail::Activities& all = chip.activities();
    for (int i = 0; i < all.resource_size(); ++i) {
      if (all.resource(i) == "chip_link") continue;
      EXPECT_GE(all.start(i), std::exchange(free[all.resource(i)], all.end(i)));
    }
  }
}

// Counts what kind of case it was.
void Compare(uint32_t seed, std::map<std::string, int>& counts) {
  RandomGraph g(seed);
  const Graph graph = RandomNetwork(g);
  Options options = RandomOptions(g, graph);
  if (g.OneIn(2)) Squeeze(graph, g.Between(50, 99), options);
  if (const char* folder = std::getenv("DUMP_IR")) options.dump_ir = folder;
  Compiler compiler(options);
  SCOPED_TRACE(absl::StrCat("seed ", seed, ":\n", ToText(graph, 4)));
  const absl::StatusOr<Package> compiled = compiler.Compile({graph});
  if (absl::StrContains(compiled.status().message(),
                        "stages need as many layers")) {
    ++counts["had too few layers"];
    return;
  }
  ASSERT_OK(compiled);
  absl::StatusOr<Package> loaded = ThroughBytes(*compiled, graph, compiler);
  ASSERT_OK(loaded);
  loaded->sharing = compiled->sharing;
  for (const PipelineStage& stage : compiled->stages) {
    if (compiled->shards() > 1)
      break;  // The text leaves out sharded constants.
    const absl::StatusOr<Program> read =
        ParseProgram(ToText(stage.chip->program));
    ASSERT_OK(read);
    Program held = stage.chip->program;
    for (InitialValue& one : held.initial_values)
      one.value = one.value.Read().value();
    EXPECT_TRUE(*read == held);
  }
  const auto device = Simulate(*loaded, compiler.pool(), options.checked);
  const Profile profile = device->profile();
  EXPECT_EQ(profile.SerializeAsString(),
            ProfileOf(*compiled).SerializeAsString());
  ExpectSoundTimes(profile);
  if (!profile.fits()) {
    ++counts["did not fit"];
    return;
  }
  const absl::StatusOr<std::vector<Tensor>> outputs = device->Run(g.inputs());
  ASSERT_OK(outputs);
  const std::vector<Tensor> expected = Evaluate(graph, g.inputs()).value();
  const absl::StatusOr<std::vector<Tensor>> in_other_mode =
      Simulate(*loaded, compiler.pool(), !options.checked)->Run(g.inputs());
  ASSERT_OK(in_other_mode);
  for (size_t i = 0; i < expected.size(); ++i) {
    EXPECT_EQ(Difference((*outputs)[i], expected[i]), 0) << "output " << i;
    EXPECT_TRUE((*in_other_mode)[i].bytes() == (*outputs)[i].bytes())
        << "output " << i;
  }
  ++counts["ran"];
  if (options.precision)
    ++counts[absl::StrCat("ran in ", NameOf(*options.precision))];
  const auto& steps = profile.details(0).steps();
  counts["ran with transfers in the background"] +=
      std::ranges::count(steps.in_background(), true) > 0 ? 1 : 0;
  counts["ran on several chips"] += profile.chips() > 1 ? 1 : 0;
  counts["ran after being made to fit"] += profile.decisions().empty() ? 0 : 1;
}

TEST(NetworksTest, AgreeWithTheHost) {
  const uint32_t wanted = Setting("GRAPHS", 1000);
  const uint32_t first = Setting("FIRST_SEED", 0);
  std::map<std::string, int> counts;
  for (uint32_t i = 0; counts["ran"] < wanted && !HasFailure(); ++i) {
    ASSERT_LT(i, 2 * wanted + 10) << "too few graphs fit";
    Compare(first + i, counts);
  }
  for (const auto& [what, count] : counts)
    std::cout << count << " " << what << "\n";
}

}  // namespace
}  // namespace tilewright
