#include "report/rollups.h"

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"

namespace tilewright {
namespace {

using ::testing::ElementsAre;

Profile::Rollups RollupsOf(
    const std::vector<std::tuple<std::string, std::string, int64_t>>& layers) {
  Profile profile;
  for (const auto& [name, op, cycles] : layers) {
    Profile::Layer& layer = *profile.add_layers();
    layer.set_name(name);
    layer.set_op(op);
    layer.set_cycles(cycles);
  }
  AddRollups(profile);
  return profile.rollups();
}

std::vector<std::string> Lines(const auto& groups) {
  std::vector<std::string> lines;
  for (const Profile::Rollups::Group& one : groups)
    lines.push_back(
        absl::StrCat(one.name(), " x", one.count(), " ", one.cycles()));
  return lines;
}

TEST(RollupsTest, SumsByOpModuleBlockAndRepeatedLayer) {
  const Profile::Rollups all =
      RollupsOf({{"x", "Input", 1},
                 {"/body/body.0/fc/MatMul", "MatMul", 10},
                 {"/body/body.0/Softmax", "Softmax", 4},
                 {"/body/body.11/fc/MatMul", "MatMul", 20},
                 {"/head/MatMul", "MatMul", 25}});
  EXPECT_THAT(Lines(all.by_op()),
              ElementsAre("MatMul x3 55", "Softmax x1 4", "Input x1 1"));
  EXPECT_THAT(Lines(all.by_module()),
              ElementsAre("body x3 34", "head x1 25", "(no module) x1 1"));
  EXPECT_THAT(Lines(all.by_module(0).children()),
              ElementsAre("11 x1 20", "0 x2 14"));
  EXPECT_THAT(Lines(all.by_block()), ElementsAre("body.* x2 34"));
  EXPECT_THAT(Lines(all.by_layer()),
              ElementsAre("body.*.fc x2 30", "/head/MatMul x1 25",
                          "/body/body.0/Softmax x1 4", "x x1 1"));
  EXPECT_DOUBLE_EQ(all.by_layer(0).share(), 0.5);
}

TEST(RollupsTest, CutsOffADeepName) {
  std::string name;
  for (int i = 0; i < 100000; ++i) name += "a.";
  const Profile::Rollups all = RollupsOf({{name, "Add", 1}});
  int depth = 1;
  for (const auto* group = &all.by_module(0); !group->children().empty();
       group = &group->children(0))
    ++depth;
  EXPECT_EQ(depth, 16);
}

}  // namespace
}  // namespace tilewright
