#include <algorithm>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "backend/program/program_text.h"
#include "backend/program/program_words.h"
#include "ir/text_reader.h"

namespace tilewright {
namespace {

// What a buffer's line and a step's line may set.
struct BufferFields {
  LayerId layer;
  SourceId alias;
  std::vector<Parts> axes;
  Permutation order;
  std::vector<int64_t> replicas;
  std::vector<int64_t> addresses;
  int64_t first_tile = 0;
  TW_FIELDS(BufferFields, layer, alias, axes, order, replicas, addresses,
            first_tile)
};
struct StepFields {
  LayerId layer;
  int64_t assumed_runs = 1;
  std::optional<Jump> jump;
  std::optional<Stream> stream;
  std::optional<LinkUse> link;
  bool in_background = false;
  std::optional<int64_t> awaits;
  bool loads_code = false;
  std::optional<Pick> pick;
  TW_FIELDS(StepFields, layer, assumed_runs, jump, stream, link, in_background,
            awaits, loads_code, pick)
};

class ProgramParser : public FieldReader<ProgramParser> {
 public:
  explicit ProgramParser(std::string_view text) : FieldReader(text) {}

  using FieldReader::Read;

  template <typename Tag>
  void Read(StrongId<Tag>& id) {
    const std::string_view word = Take();
    std::string_view digits = word;
    int32_t index = 0;
    if (!absl::ConsumePrefix(&digits, PrefixOf(id)) ||
        !absl::SimpleAtoi(digits, &index))
      Refuse(absl::StrCat("a name such as ", PrefixOf(id), "0"), word);
    id = StrongId<Tag>(index);
  }
  void Read(ConvMethod& method) {
    method = static_cast<ConvMethod>(IndexOf<ConvMethod>(Take()));
  }
  void Read(Part& part) {
    Read(part.begin);
    Expect(":");
    part.size = std::clamp(Get<int64_t>(), -kMaxElements, kMaxElements) -
                std::clamp(part.begin, -kMaxElements, kMaxElements);
    Expect("@");
    Read(part.tile);
  }

  absl::StatusOr<Program> Parse() {
    Expect("tiles");
    Read(program_.tiles);
    if (Accept("io_tiles")) {
      Expect("=");
      Read(program_.io_tiles);
    }
    if (Accept("shards")) {
      Expect("=");
      Read(program_.shards);
    }
    while (NextIs<LayerId>())
      Define(program_.layers, [&] {
        Layer layer{Get<std::string>(), Get<std::string>()};
        ReadMarks(layer.role, layer.is_recomputed);
        return layer;
      });
    if (program_.layers.size() == 0) program_.layers.Add({});
    while (NextIs<BufferId>())
      Define(program_.buffers, [&] { return ReadBuffer(); });
    while (NextIs<SourceId>())
      Define(program_.sources, [&] { return ReadSource(); });
    while (Accept("initial"))
      program_.initial_values.push_back({Get<BufferId>(), Get<Parameter>()});
    if (Accept("inputs")) Read(program_.inputs);
    if (Accept("outputs")) Read(program_.outputs);
    if (Accept("state")) Read(program_.state);
    while (Accept("step")) program_.steps.push_back(ReadStep());
    if (!next().empty()) Refuse("a step or the end", Take());
    ABSL_RETURN_IF_ERROR(status());
    return std::move(program_);
  }

 private:
  template <typename Id>
  bool NextIs() const {
    return next().starts_with(PrefixOf(Id()));
  }

  template <typename T>
  size_t IndexOf(std::string_view word) {
    const size_t index = std::ranges::find(kWords<T>, word) - kWords<T>.begin();
    if (index < kWords<T>.size()) return index;
    Refuse("one of: " + absl::StrJoin(kWords<T>, ", "), word);
    return 0;
  }

  template <typename Id, typename T, typename ReadItem>
  void Define(IdVector<Id, T>& items, ReadItem read_item) {
    Expect(absl::StrCat(PrefixOf(Id()), items.size()));
    Expect("=");
    items.Add(read_item());
  }

  template <typename Id>
  std::vector<Id> ReadOperands() {
    std::vector<Id> operands;
    Expect("(");
    ReadList(")", [&] { operands.push_back(Get<Id>()); });
    return operands;
  }

  // The fields of the view or the vertex that is `index` in its variant.
  template <typename Variant, size_t kIndex = 0>
  Variant ReadKind(size_t index) {
    if constexpr (kIndex + 1 < std::variant_size_v<Variant>) {
      if (index != kIndex) return ReadKind<Variant, kIndex + 1>(index);
    }
    std::variant_alternative_t<kIndex, Variant> kind;
    ReadFields(kind);
    return kind;
  }

  Buffer ReadBuffer() {
    const auto kind = static_cast<BufferKind>(IndexOf<BufferKind>(Take()));
    const auto type = Get<TensorType>();
    Fail(CheckShape(type.shape, kMaxLoweredRank));
    if (!status().ok()) return {};
    const Layout whole = Layout::Whole(type.shape);
    BufferFields f{LayerId(0), {}, whole.axes, whole.order, whole.replicas};
    ReadFields(f);
    return {kind,    type,    {f.axes, f.order, f.replicas, f.first_tile},
            f.layer, f.alias, f.addresses};
  }

  Source ReadSource() {
    if (NextIs<BufferId>()) {
      const auto id = Get<BufferId>();
      if (program_.buffers.contains(id)) return {program_.buffers[id].type, id};
      Fail(Invalid("there is no buffer ", id));
      return {};
    }
    const std::string_view word = Take();
    Source source{.operands = ReadOperands<SourceId>()};
    if (word == "concat") {
      ReadFields(source.how.emplace<op::Concat>());
    } else {
      source.how = ReadKind<View>(IndexOf<View>(word));
    }
    Expect(":");
    Read(source.type);
    return source;
  }

  Step ReadStep() {
    StepFields f{LayerId(0)};
    ReadFields(f);
    Step step{f.layer,        {},           {},     f.jump,
              f.assumed_runs, f.stream,     f.link, f.in_background,
              f.awaits,       f.loads_code, f.pick};
    while (!step.compute && NextIsValue()) {
      std::vector<BufferId> outputs;
      ReadList("=", [&] { outputs.push_back(Get<BufferId>()); });
      if (outputs.size() == 1 && Accept("exchange")) {
        Expect("(");
        step.exchanges.push_back({NextIs<BufferId>()
                                      ? program_.sources.Add(ReadSource())
                                      : Get<SourceId>(),
                                  outputs[0]});
        Expect(")");
        continue;
      }
      const size_t index = IndexOf<Vertex>(Take());
      std::vector<BufferId> inputs = ReadOperands<BufferId>();
      step.compute = {ReadKind<Vertex>(index), std::move(inputs),
                      std::move(outputs)};
    }
    return step;
  }

  Program program_;
};

}  // namespace

absl::StatusOr<Program> ParseProgram(std::string_view text) {
  return ProgramParser(text).Parse();
}

}  // namespace tilewright
