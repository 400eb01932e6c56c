#include "compiler/store/cache_key.h"

#include <functional>
#include <set>

#include "absl/strings/str_replace.h"
#include "ir/parser.h"
#include "support/testing.h"

namespace tilewright {
namespace {

constexpr std::string_view kGraph = R"(
  %go = input() name="go" type=bool[]
  %x = input() name="x" type=f32[2,2]
  %t = permute(%x) from=[1,0] from "turn" "Transpose"
  %y = if(%go, %t) then_body={
    %a = input() type=f32[2,2]
    %b = map(%a) expr={mul($0:f32, 3:f32)}
    return "" %b
  } else_body={
    %a = input() type=f32[2,2]
    return "" %a
  }
  return "y" %y)";

TEST(CacheKeyTest, CoversEveryPartOfTheGraph) {
  const Options options;
  auto key = [&](std::string_view from, std::string_view to) {
    return CacheKey(
        ParseGraph(absl::StrReplaceAll(kGraph, {{from, to}})).value(), options);
  };
  EXPECT_EQ(key("%t", "%u"), key("", ""));
  const std::set<std::string> keys = {
      key("", ""),
      key("\"Transpose\"", "\"Transpose\" gradient"),
      key("2,2", "3,3"),
      key("1,0", "0,1"),
      key("Transpose", "Turn"),
      key("3:f32", "4:f32"),
      key("\"y\"", "\"z\""),
      key("\"x\"", "\"w\""),
      key("%go, %t", "%go, %x")};
  EXPECT_EQ(keys.size(), 9);
}

TEST(CacheKeyTest, CoversTheLastByteOfAConstant) {
  auto key = [](int64_t last) {
    Tensor value(TensorType{DType::kU8, {1 << 16}});
    value.Set(value.elements() - 1, Scalar::FromInt(DType::kU8, last));
    Graph graph;
    graph.Append(op::Constant{value}, {}, {value.type()}, {});
    return CacheKey(graph, {});
  };
  EXPECT_EQ(key(1), key(1));
  EXPECT_NE(key(1), key(2));
}

TEST(CacheKeyTest, GoesByWhatAParameterIsAndNotByWhereItLies) {
  const TensorType type{DType::kU8, {1 << 16}};
  auto key = [&](const Parameter& value) {
    Graph graph;
    graph.Append(op::Constant{value}, {}, {type}, {});
    return CacheKey(graph, {});
  };
  const Tensor zeros(type);
  const auto stored = Parameter::Stored("w", type, [](int64_t, int64_t count) {
    return Tensor(TensorType{DType::kU8, {count}});
  });
  auto derived = [&](const std::string& text) {
    return Parameter::Derived(type, {text, {stored}, nullptr});
  };
  EXPECT_EQ(key(stored), key(zeros));
  EXPECT_EQ(key(derived("a")), key(derived("a")));
  const std::set keys = {key(zeros), key(derived("a")), key(derived("b")),
                         key(Parameter::Missing("w", type, Invalid("lost")))};
  EXPECT_EQ(keys.size(), 4);
}

TEST(CacheKeyTest, CoversTheOptionsThatChangeTheProgram) {
  const Graph graph = ParseGraph(kGraph).value();
  Options options;
  std::set<std::string> keys;
  auto is_new = [&] { return keys.insert(CacheKey(graph, options)).second; };
  EXPECT_TRUE(is_new());
  const std::vector<std::function<void()>> changes = {
      [&] { options.target.set_sync_cycles(1); },
      [&] { options.precision = Precision::kFp32; },
      [&] { options.conv.inter_chip_partials = DType::kF16; },
      [&] { options.planning.pinned["a"] = "b"; },
      [&] { options.memory = MemoryMode::kOnChip; },
      [&] { options.chips = 2; },
      [&] { options.stages = {"ab", "c"}; },
      [&] { options.stages = {"a", "bc"}; }};
  for (const auto& change : changes) {
    change();
    EXPECT_TRUE(is_new());
  }
  options.threads = 3;
  options.checked = true;
  options.cache.folder = "elsewhere";
  EXPECT_FALSE(is_new());
}

}  // namespace
}  // namespace tilewright
