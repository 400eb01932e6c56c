#include "ir/printer.h"

#include "absl/strings/str_replace.h"
#include "ir/text_writer.h"

namespace tilewright {
namespace {

class Printer : public FieldWriter<Printer> {
 public:
  explicit Printer(int64_t max_elements) : FieldWriter(max_elements) {}

  using FieldWriter::Text;

  std::string Text(const Graph& graph) const {
    std::string text;
    for (const Op& op : graph.ops()) {
      std::vector<TensorType> types;
      for (const ValueId id : op.results) types.push_back(graph.type(id));
      absl::StrAppend(
          &text, List(op.results), op.results.empty() ? "" : " = ",
          NameOf(op.attrs), "(", List(op.operands), ")",
          std::visit([&](auto& op) { return Fields(op); }, op.attrs),
          types.empty() ? "" : " : ", List(types));
      if (op.origin != Origin()) {
        absl::StrAppend(&text, " from ", Quoted(op.origin.node), " ",
                        Quoted(op.origin.op_type),
                        Marks(op.origin.role, op.origin.is_recomputed));
      }
      text += "\n";
    }
    return absl::StrCat(text, graph.outputs().empty() ? "return" : "return ",
                        List(graph.outputs()), "\n");
  }

  static std::string Text(ValueId id) { return absl::StrCat("%", id); }
  static std::string Text(const Output& output) {
    return absl::StrCat(Quoted(output.name), " ", Text(output.value));
  }

  std::string Text(const GraphRef& body) const {
    std::string text = "{\n" + Text(*body);
    text.pop_back();
    return absl::StrReplaceAll(text, {{"\n", "\n  "}}) + "\n}";
  }
};

}  // namespace

std::string ToText(const Graph& graph, int64_t max_elements) {
  return Printer(max_elements).Text(graph);
}

}  // namespace tilewright
