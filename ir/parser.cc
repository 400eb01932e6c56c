#include "ir/parser.h"

#include <algorithm>
#include <utility>

#include "ir/builder.h"
#include "ir/text_reader.h"
#include "ir/verifier.h"

namespace tilewright {
namespace {

class Parser : public FieldReader<Parser> {
 public:
  explicit Parser(std::string_view text) : FieldReader(text) {}

  using FieldReader::Read;

  Graph ReadGraph() {
    Builder builder;
    Names<Value> names;
    while (status().ok() && !Accept("return")) ReadOp(builder, names);
    while (next().starts_with('"')) {
      auto name = Get<std::string>();
      builder.AddOutput(std::move(name), Find(names, Take()));
      if (!Accept(",")) break;
    }
    return OrFail(builder.Finish());
  }

  void Read(GraphRef& body) {
    if (++depth_ > kMaxNesting) Fail(Invalid("bodies nest too deeply"));
    Expect("{");
    body = std::make_shared<Graph>(ReadGraph());
    Expect("}");
    --depth_;
  }

 private:
  void ReadOp(Builder& builder, Names<Value>& names) {
    std::vector<std::string_view> results;
    if (NextIsValue()) ReadList("=", [&] { results.push_back(Take()); });
    const std::string_view name = Take();
    Values operands;
    Expect("(");
    ReadList(")", [&] { operands.push_back(Find(names, Take())); });
    OpAttrs attrs = ReadAttrs(name);
    std::vector<TensorType> types;
    for (bool more = Accept(":"); more; more = Accept(",")) {
      types.push_back(Get<TensorType>());
    }
    Origin origin;
    if (Accept("from")) {
      origin = {Get<std::string>(), Get<std::string>()};
      ReadMarks(origin.role, origin.is_recomputed);
    }
    builder.set_origin(std::move(origin));
    if (!status().ok()) return;
    const Values values = builder.AddMulti(std::move(attrs), operands);
    Fail(builder.status());
    if (values.size() != results.size()) {
      Fail(Invalid(name, " has ", values.size(), " results"));
      return;
    }
    if (!types.empty() &&
        !std::ranges::equal(types, values, {}, {}, &Value::type)) {
      Fail(Invalid("the results of ", name, " are not of the stated types"));
    }
    for (size_t i = 0; i < values.size(); ++i) {
      if (!names.emplace(results[i], values[i]).second) {
        Fail(Invalid(results[i], " is defined twice"));
      }
    }
  }

  template <size_t kIndex = 0>
  OpAttrs ReadAttrs(std::string_view name) {
    if constexpr (kIndex == std::variant_size_v<AnyOp>) {
      Refuse("an op", name);
      return {};
    } else {
      using T = std::variant_alternative_t<kIndex, AnyOp>;
      if (name != T::kName) return ReadAttrs<kIndex + 1>(name);
      T attrs;
      ReadFields(attrs);
      return attrs;
    }
  }

  int depth_ = 0;
};

}  // namespace

absl::StatusOr<Graph> ParseGraph(std::string_view text) {
  Parser parser(text);
  Graph graph = parser.ReadGraph();
  if (!parser.next().empty()) parser.Refuse("the end", parser.Take());
  ABSL_RETURN_IF_ERROR(parser.status());
  ABSL_RETURN_IF_ERROR(Verify(graph));
  return graph;
}

}  // namespace tilewright
