#include <algorithm>
#include <functional>

#include "backend/program/program_text.h"
#include "backend/program/program_words.h"
#include "ir/text_writer.h"

namespace tilewright {
namespace {

class ProgramPrinter : public FieldWriter<ProgramPrinter> {
 public:
  explicit ProgramPrinter(int64_t max_elements) : FieldWriter(max_elements) {}

  using FieldWriter::Text;

  template <typename Tag>
  static std::string Text(StrongId<Tag> id) {
    return absl::StrCat(PrefixOf(id), id);
  }
  static std::string Text(ConvMethod method) {
    return std::string(kWords<ConvMethod>[static_cast<size_t>(method)]);
  }
  static std::string Text(const Part& part) {
    return absl::StrCat(part.begin, ":", part.end(), "@", part.tile);
  }

  std::string Print(const Program& program) const {
    std::string text = absl::StrCat(
        "tiles ", program.tiles, Field("io_tiles", program.io_tiles),
        Field("shards", program.shards, int64_t{1}), "\n");
    Define(program.layers, text);
    Define(program.buffers, text);
    Define(program.sources, text);
    for (const auto& [buffer, value] : program.initial_values) {
      absl::StrAppend(&text, Abridges(value) ? "# " : "", "initial ",
                      Text(buffer), " ", Text(value), "\n");
    }
    absl::StrAppend(&text, "inputs ", Text(program.inputs), "\noutputs ",
                    Text(program.outputs), "\nstate ", Text(program.state),
                    "\n");
    for (size_t at = 0; at < program.steps.size(); ++at) {
      const Step& step = program.steps[at];
      const Layer& layer = program.layers[step.layer];
      absl::StrAppend(
          &text, "step", Field("layer", step.layer, LayerId(0)),
          Field("assumed_runs", step.assumed_runs, int64_t{1}),
          Field("jump", step.jump), Field("stream", step.stream),
          Field("link", step.link), Field("in_background", step.in_background),
          Field("awaits", step.awaits), Field("loads_code", step.loads_code),
          Field("pick", step.pick), "  # ", at, ", ", Quoted(layer.name), "\n",
          Work(step));
    }
    return text;
  }

 private:
  template <typename T>
  std::string Field(std::string_view name, const T& value,
                    const T& unset = T()) const {
    return value == unset ? "" : absl::StrCat(" ", name, "=", Text(value));
  }

  template <typename Id, typename T>
  void Define(const IdVector<Id, T>& items, std::string& text) const {
    for (int64_t i = 0; i < items.size(); ++i)
      absl::StrAppend(&text, Text(Id(i)), " = ", Line(items[Id(i)]), "\n");
  }

  // A view or a vertex, as in "permute(%s0) from=[1,0]".
  template <typename Variant, typename Ids>
  std::string Call(const Variant& kind, const Ids& operands) const {
    return absl::StrCat(
        kWords<Variant>[kind.index()], "(", List(operands), ")",
        std::visit([&](const auto& one) { return Fields(one); }, kind));
  }

  static std::string Line(const Layer& layer) {
    return absl::StrCat(Quoted(layer.name), " ", Quoted(layer.op),
                        Marks(layer.role, layer.is_recomputed));
  }

  std::string Line(const Buffer& buffer) const {
    const Layout whole = Layout::Whole(buffer.type.shape);
    return absl::StrCat(
        kWords<BufferKind>[static_cast<size_t>(buffer.kind)], " ",
        Text(buffer.type), Field("layer", buffer.layer, LayerId(0)),
        Field("alias", buffer.alias),
        Field("axes", buffer.layout.axes, whole.axes),
        Field("order", buffer.layout.order, whole.order),
        Field("replicas", buffer.layout.replicas, whole.replicas),
        Field("first_tile", buffer.layout.first_tile),
        Field("addresses", buffer.addresses));
  }

  std::string Line(const Source& source) const {
    if (const auto* buffer = std::get_if<BufferId>(&source.how))
      return Text(*buffer);
    const auto* view = std::get_if<View>(&source.how);
    return absl::StrCat(
        view != nullptr
            ? Call(*view, source.operands)
            : absl::StrCat("concat(", List(source.operands), ")",
                           Fields(std::get<op::Concat>(source.how))),
        " : ", Text(source.type));
  }

  std::string Work(const Step& step) const {
    std::string text;
    for (const auto& [from, to] : step.exchanges)
      absl::StrAppend(&text, "  ", Text(to), " = exchange(", Text(from), ")\n");
    if (const std::optional<Compute>& compute = step.compute) {
      absl::StrAppend(&text, "  ", List(compute->outputs), " = ",
                      Call(compute->vertex, compute->inputs), "\n");
    }
    return text;
  }
};

}  // namespace

std::string ToText(const Program& program, int64_t max_elements) {
  return ProgramPrinter(max_elements).Print(program);
}

}  // namespace tilewright
