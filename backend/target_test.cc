#include "backend/target.h"

#include "absl/strings/str_replace.h"
#include "support/testing.h"

namespace tilewright {
namespace {

std::string Mk2With(std::string_view from, std::string_view to) {
  return absl::StrReplaceAll(PresetText("mk2").value(), {{from, to}});
}

TEST(TargetTest, PresetsHaveThePublishedFigures) {
  for (const std::string& name : PresetNames())
    EXPECT_EQ(LoadTarget(name).value().name(), name);
  const Target mk1 = LoadTarget("mk1").value();
  EXPECT_EQ(mk1.tiles(), 1216);
  EXPECT_EQ(mk1.tile_bytes(), 262144);
  EXPECT_EQ(FindMatrixMode(mk1, DType::kF16, DType::kF16)->macs_per_cycle(),
            32);
  const Target c600 = LoadTarget("c600").value();
  EXPECT_EQ(
      FindMatrixMode(c600, DType::kF8E4M3FNUZ, DType::kF16)->macs_per_cycle(),
      128);
  EXPECT_EQ(FindMatrixMode(c600, DType::kBF16, DType::kF32), nullptr);
}

TEST(TargetTest, AFileOfFormat1Opens) {
  const Target target = LoadTarget("backend/testdata/target_v1.txtpb").value();
  EXPECT_EQ(target.tiles(), 1472);
  EXPECT_EQ(target.clock_hz(), 1.325e9);
  EXPECT_EQ(target.matrix_modes_size(), 3);
  EXPECT_EQ(target.exchange_setup_cycles(),
            LoadTarget("mk2").value().exchange_setup_cycles());
}

TEST(TargetTest, AFileOfFormat2Opens) {
  const Target target = LoadTarget("backend/testdata/target_v2.txtpb").value();
  EXPECT_EQ(target.tiles(), 1472);
  EXPECT_EQ(target.exchange_setup_cycles(), 750);
  EXPECT_EQ(target.link_topology(), "ring");
  EXPECT_EQ(target.io_tile_group(), 32);
}

TEST(TargetTest, AFileOfFormat3Opens) {
  const Target target = LoadTarget("backend/testdata/target_v3.txtpb").value();
  EXPECT_EQ(target.link_topology(), "switch");
  EXPECT_EQ(target.link_bytes_per_second(), 64e9);
}

TEST(TargetTest, AFileOfFormat4Opens) {
  const Target target = LoadTarget("backend/testdata/target_v4.txtpb").value();
  EXPECT_EQ(target.network().kind(), "mesh");
  EXPECT_EQ(target.memory().channels_size(), 2);
  EXPECT_EQ(target.matrix().weight_bits(), 5);
  EXPECT_EQ(target.vector_bytes(), 4 * 64);
  EXPECT_EQ(target.sync_cycles(), 200);
}

TEST(TargetTest, EveryPresetPrintsAsAFileOfItself) {
  for (const std::string& name : PresetNames()) {
    const std::string text = TargetText(LoadTarget(name).value());
    EXPECT_EQ(TargetText(ParseTarget(text).value()), text);
  }
}

TEST(TargetTest, AFileListsWhatDiffersFromItsBase) {
  const Target target = ParseTarget(R"(
      base: "n150" tiles: 16 network { hop_cycles: 2 gap_rows: [11] }
      matrix_modes: [])")
                            .value();
  EXPECT_EQ(target.tiles(), 16);
  EXPECT_EQ(target.network().hop_cycles(), 2);
  EXPECT_EQ(target.network().kind(), "torus");
  EXPECT_EQ(target.network().gap_rows_size(), 1);
  EXPECT_EQ(target.network().gap_columns_size(), 2);
  EXPECT_EQ(target.matrix_modes_size(), 0);
  EXPECT_EQ(TargetText(ParseTarget("base: 'mk2'").value()),
            TargetText(LoadTarget("mk2").value()));
}

TEST(TargetTest, ADottedNameReachesIntoAPartOrAList) {
  const Target n150 = LoadTarget("n150").value();
  EXPECT_EQ(WithField(n150, "network.kind", "mesh")->network().hop_cycles(), 9);
  EXPECT_EQ(WithField(n150, "matrix_modes.macs_per_cycle", "7")
                ->matrix_modes(3)
                .macs_per_cycle(),
            7);
  EXPECT_EQ(
      WithField(n150, "memory.channel_count", "3")->memory().channels_size(),
      0);
  EXPECT_ERROR(WithField(n150, "hop_cycles", "1"),
               "Did you mean \"network.hop_cycles\"?");
  EXPECT_ERROR(WithField(n150, "network.hop_cycle", "1"),
               "Did you mean \"network.hop_cycles\"?");
  EXPECT_ERROR(WithField(n150, "tiles.count", "1"), "no field \"tiles.count\"");
}

TEST(TargetTest, NonsenseIsRefusedByTheFieldsName) {
  for (const auto& [text, error] :
       std::vector<std::pair<std::string, std::string>>{
           {"memory { channels { x: 10 y: 0 } }",
            "memory.channels has one at x 10, y 0, off the grid of 10 by 12"},
           {"memory { channels { x: -1 y: 0 } }", "memory.channels.x is -1"},
           {"memory { channels { x: 1 } }", "memory.channels.y is not set"},
           {"memory { channel_count: 2 channels { x: 0 y: 0 } }",
            "memory.channel_count is 2"},
           {"memory { efficiency: 1.5 }", "memory.efficiency is 1.5"},
           {"network { kind: 'ring' }", "network.kind is \"ring\""},
           {"network { gap_rows: [-2] }", "network.gap_rows is -2"},
           {"tiles: 100000 network { columns: 2 }", "network.columns is 2"},
           {"matrix { kind: 'tpu' }", "matrix.kind is \"tpu\""},
           {"vector { lanes: 0 }", "vector.lanes is 0"},
           {"links { packet_seconds: nan }", "links.packet_seconds is nan"}})
    EXPECT_ERROR(ParseTarget("base: 'n150' " + text), error);
  EXPECT_ERROR(ParseTarget("base: 'mk2' matrix { input_bits: 4 }"),
               "matrix.weight_bits");
  EXPECT_ERROR(ParseTarget("base: 'mk9'"), "base: the target \"mk9\"");
}

TEST(TargetTest, ATargetFilledInAsFormat2NeedsNoLaterField) {
  Target target = LoadTarget("mk2").value();
  target.clear_link_topology();
  EXPECT_ERROR(CheckTarget(target), "link_topology is not set");
  target.set_format_version(2);
  EXPECT_TRUE(CheckTarget(target).ok());
}

TEST(TargetTest, AFileSavedOnWindowsIsTheSame) {
  EXPECT_EQ(ParseTarget("\xEF\xBB\xBF" + Mk2With("\n", "\r\n"))
                .value()
                .SerializeAsString(),
            LoadTarget("mk2").value().SerializeAsString());
}

TEST(TargetTest, ErrorsNameTheCause) {
  EXPECT_ERROR(LoadTarget("mk3"),
               R"("mk3" is neither a file nor one of the presets "mk1")");
  EXPECT_ERROR(ParseTarget(""), "tiles is not set");
  EXPECT_ERROR(ParseTarget(Mk2With("tiles:", "tyles:")), "line 4: ");
  EXPECT_ERROR(ParseTarget(Mk2With("tiles: 1472", "tiles: 0")),
               "tiles is 0, but must be from 1 to");
  EXPECT_ERROR(ParseTarget(Mk2With("1.325e9", "nan")), "clock_hz is nan");
  EXPECT_ERROR(ParseTarget("format_version: 3 name: 'old'"),
               "tiles is not set");
  EXPECT_ERROR(ParseTarget(absl::StrReplaceAll(Mk2With("workers: 6", ""),
                                               {{"version: 4", "version: 3"}})),
               "workers is not set");
  EXPECT_ERROR(ParseTarget(Mk2With("input: \"f32\"", "input: \"fp32\"")),
               "\"fp32\" is not a float");
  EXPECT_ERROR(ParseTarget(Mk2With("partials: \"f16\"", "partials: \"f32\"")),
               "twice");
  EXPECT_ERROR(ParseTarget(Mk2With("version: 4", "version: 5 novelty: 1")),
               "reads up to 4");
  EXPECT_ERROR(ParseTarget(std::string("\xFF\xFE#\0", 4)), "Save it as UTF-8");
}

TEST(TargetTest, AFieldCanBeChanged) {
  const Target mk2 = LoadTarget("mk2").value();
  EXPECT_EQ(WithField(mk2, "tiles", "736").value().tiles(), 736);
  EXPECT_EQ(WithField(mk2, "matrix_modes", "[]").value().matrix_modes_size(),
            0);
  EXPECT_ERROR(WithField(mk2, "tile_byte", "1"),
               "Did you mean \"tile_bytes\"?");
  EXPECT_ERROR(ParseTarget(Mk2With("clock_hz:", "clock_hs:")),
               "Did you mean \"clock_hz\"?");
  EXPECT_EQ(WithField(mk2, "link_topology", "mesh").value().link_topology(),
            "mesh");
  EXPECT_ERROR(WithField(mk2, "link_topology", "star"), "must be one of");
  EXPECT_ERROR(WithField(mk2, "cores", "1"), "no field \"cores\"");
  EXPECT_ERROR(WithField(mk2, "tiles", "1.5"), "cannot set tiles to 1.5");
}

}  // namespace
}  // namespace tilewright
