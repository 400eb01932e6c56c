#include "ir/parser.h"

#include <set>

#include "ir/printer.h"
#include "support/testing.h"

namespace tilewright {
namespace {

constexpr std::string_view kEveryOp =
    R"ir(%0 = input() name="a:0/\"b\" <é>\n#" type=f32[1,2,2] : f32[1,2,2]
%1 = constant() value=f32[4]{-0,1e+20,-inf,nan} : f32[4] from "node 1" "Constant"
%2 = iota() size=2 : i64[2]
%3 = map(%0) expr={t1 = neg($0:f32); cast:i8(select(lt(t1, -0.5:f32), t1, $0:f32))} : i8[1,2,2]
%4 = reduce(%0) fn=max axes=[1,2] : f32[1,1,1]
%5 = window(%2) sizes=[2] strides=[1] dilations=[1] : i64[1]
%6 = scan(%0) fn=mul axis=1 : f32[1,2,2]
%7, %8 = sort(%2) descending=true : i64[2], i64[2]
%9 = conv(%0, %0) axes=[(input=(pad_low=1 flip=true) output=(stride=2))] : f32[1,1,1]
%10 = matmul(%0, %0, %6) epilogue={add($0:f32, $1:f32)} : f32[1,2,2]
%11 = reshape(%2) shape=[1,2] : i64[1,2]
%12 = permute(%0) from=[1,2,0] : f32[2,2,1] from "" "Transpose"
%13 = slice(%1) starts=[1] sizes=[2] steps=[2] : f32[2]
%14 = reverse(%1) axes=[0] : f32[4]
%15 = broadcast(%4) shape=[1,2,4] : f32[1,2,4]
%16 = pad(%2) low=[1] high=[0] interior=[2] value=-7:i64 : i64[5]
%17 = concat(%5, %5) tiling=[2][(origin=[1] sizes=[1]), (origin=[0] sizes=[1])] : i64[2]
%18 = split(%2) tiling=[2][(origin=[0] sizes=[2])] : i64[2]
%19 = gather(%0, %11) : f32[1,2,2]
%20 = scatter(%0, %11, %19) fn=add : f32[1,2,2]
%21 = constant() value=bool[]{1} : bool[]
%22 = if(%21) then_body={
  %0 = constant() value=i64[]{1} : i64[]
  return "y" %0
} else_body={
  %0 = constant() value=bool[]{0} : bool[]
  loop(%0) trips=0 body={
    %0 = input() type=i64[] : i64[]
    %1 = map(%0) expr={cast:bool($0:i64)} : bool[]
    return "go" %1
  }
  %1 = constant() value=i64[]{2} : i64[]
  return "y" %1
} : i64[]
%23 = constant() value=bool[2]{1,0} : bool[2]
%24 = compress(%2, %23) : i64[2]
%25, %26, %27, %28 = unique(%2) sorted=true : i64[2], i64[2], i64[2], i64[2]
%29 = input() : f32[]
%30 = non_max_suppression(%15, %0, %22, %29, %29) : i64[4,3]
%31 = receive(%2, %22) : i64[]
%32 = send(%2, %22, %31) : i64[2]
%33 = remote(%2) : i64[2]
%34 = all_to_all(%2) peers=2 stride=4 : i64[2]
%35 = get() channel=3 type=f32[2] : f32[2]
put(%35) channel=4
%36 = blank() type=i64[2] on_host=true : i64[2]
%37 = load(%33, %22) slicings=[(shape=[2] first=-1 size=3 count=2)] : i64[3]
%38 = store(%36, %37, %22) slicings=[(shape=[2] size=3)] : i64[2]
%39 = store_rows(%0, %11, %19) : f32[1,2,2]
%40, %41 = pack(%1) format=bfp4 codes=i4 scales=(type=f8e8m0 groups=[16]) : i4[4], f8e8m0[1]
%42 = unpack(%40, %41) how=(from=i4 zero=-2 scale=0.25:f32 scales=(type=f8e8m0 groups=[16])) : f32[4]
%43 = custom(%1) vertex="own" parameters=[0.5:f64] width=2 : f32[2]
%44 = reshape(%0) shape=[2,1,1,2] : f32[2,1,1,2]
%45 = attend(%44, %44, %44, %2, %22) cache="c" scale=0.5:f32 window=3 : f32[2,1,1,2]
%46 = pick(%22, %33, %33) shape=[1] : i64[1]
return "first, second" %3, "" %30
)ir";

TEST(Parser, ReadsBackWhatThePrinterWritesOfEveryOp) {
  const auto graph = ParseGraph(kEveryOp);
  ASSERT_OK(graph);
  EXPECT_EQ(ToText(*graph), kEveryOp);
  EXPECT_EQ(graph->input_name(ValueId(0)), "a:0/\"b\" <é>\n#");
  std::set<size_t> kinds = {OpAttrs(op::Loop()).index()};  // It is in a body.
  for (const Op& op : graph->ops()) kinds.insert(op.attrs.index());
  EXPECT_EQ(kinds.size(), std::variant_size_v<AnyOp>);
}

TEST(Parser, TakesNamesAndComments) {
  const auto graph =
      ParseGraph("# Two.\n%two = iota() size=2  # Here.\nreturn \"y\" %two");
  ASSERT_OK(graph);
  EXPECT_EQ(ToText(*graph), "%0 = iota() size=2 : i64[2]\nreturn \"y\" %0\n");
}

TEST(Parser, ErrorsGiveTheLineAndTheCause) {
  EXPECT_ERROR(ParseGraph("%a = iota()\n%b = guess(%a) return"),
               "line 2: expected an op");
  EXPECT_ERROR(ParseGraph("%a = reverse(%b) return"),
               "a name defined above, found \"%b\"");
  EXPECT_ERROR(ParseGraph("%a = iota() length=2 return"), "one of: size");
  EXPECT_ERROR(ParseGraph("%a = iota() %a = iota() return"), "defined twice");
  EXPECT_ERROR(ParseGraph("%a = iota() : i64[1] return"), "stated types");
  EXPECT_ERROR(ParseGraph("%a = constant() value=i8[2]{1} return"),
               "given 1 values");
  EXPECT_ERROR(ParseGraph("%a = constant() value=i8[1]{300} return"),
               "a number of type i8");
  EXPECT_ERROR(ParseGraph("return return"), "expected the end");
}

TEST(Parser, RefusesTextThatIsCutAnywhere) {
  for (size_t size = 0; size < kEveryOp.rfind("return"); ++size) {
    ASSERT_FALSE(ParseGraph(kEveryOp.substr(0, size)).ok()) << size;
  }
}

TEST(Printer, ShortensLargeConstants) {
  EXPECT_THAT(ToText(*ParseGraph(kEveryOp), 3),
              testing::HasSubstr("value=f32[4]{...}"));
}

}  // namespace
}  // namespace tilewright
