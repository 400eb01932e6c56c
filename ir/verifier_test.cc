#include "ir/verifier.h"

#include <memory>

#include "support/testing.h"

namespace tilewright {
namespace {

const TensorType kFlags{DType::kBool, {2}};

Graph WithInput(const TensorType& type) {
  Graph graph;
  graph.Append(op::Input{"x", type}, {}, {type}, {});
  return graph;
}

TEST(Verifier, NamesAnOpThatUsesALaterValue) {
  Graph graph = WithInput(kFlags);
  graph.Append(op::Reverse{}, {ValueId(1)}, {kFlags}, {"n", "Slice"});
  EXPECT_ERROR(Verify(graph),
               "node \"n\" (Slice): %1 is used before it is made");
}

TEST(Verifier, ChecksResultTypesAndOutputs) {
  Graph graph = WithInput(kFlags);
  EXPECT_OK(Verify(graph));
  graph.AppendOutput({"y", ValueId(1)});
  EXPECT_ERROR(Verify(graph), "\"y\" is never made");
  graph.Append(op::Reshape{{1, 2}}, {ValueId(0)}, {kFlags}, {});
  EXPECT_ERROR(Verify(graph), "do not have the types");
}

TEST(Verifier, KeepsDataDependentSizesToTheOutputs) {
  Graph graph = WithInput(kFlags);
  graph.Append(op::Compress{}, {ValueId(0), ValueId(0)}, {kFlags}, {});
  graph.AppendOutput({"y", ValueId(1)});
  EXPECT_OK(Verify(graph));

  const auto body = std::make_shared<Graph>(graph);
  Graph outer = WithInput({DType::kBool, {}});
  outer.Append(op::Input{"flags", kFlags}, {}, {kFlags}, {});
  outer.Append(op::If{body, body}, {ValueId(0), ValueId(1)}, {kFlags}, {});
  EXPECT_ERROR(Verify(outer), "inside a loop or a branch");

  graph.Append(op::Reverse{}, {ValueId(1)}, {kFlags}, {});
  EXPECT_ERROR(Verify(graph), "depends on the data");
}

}  // namespace
}  // namespace tilewright
