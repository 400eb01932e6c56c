// Ops with subgraphs.

#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <utility>

#include "importer/ops/families.h"
#include "importer/ops/formulas.h"
#include "importer/ops/loops.h"
#include "importer/translate.h"
#include "ir/inline.h"

namespace tilewright::importer {
namespace {

Value AsCondition(Value x) {
  if (x.dtype() == DType::kBool && x.elements() == 1) return Reshape(x, {});
  return x.builder().Fail(
      Invalid("the condition is ", x.type(), ", not one bool"));
}

// A branch of an If, imported as a graph of its own.
struct Branch {
  Branch(const Node& node, const SourceGraph& source) : frame(&node.frame()) {
    const Items captured =
        WithTensors(node.captured(), frame.Capture(TensorsOf(node.captured())));
    // Both branches take the same inputs, whichever of them draws numbers.
    if (frame.is_training() || node.source().Draws()) frame.RandomKey();
    outputs = Call(node, source, frame, {}, captured);
    if (absl::StatusOr<Graph> graph = frame.Finish(TensorsOf(outputs));
        graph.ok())
      body = std::make_shared<const Graph>(*std::move(graph));
  }

  Frame frame;
  Items outputs;
  GraphRef body;  // Null after an error.
};

Items If(Node& node) {
  const Value condition = AsCondition(node.input(0));
  const std::array sources = {&node.Subgraph("else_branch"),
                              &node.Subgraph("then_branch")};
  auto taken = [&] {
    return node.Known(condition).Get(0).ToInt() != 0 ? 1 : 0;
  };
  auto import_here = [&] {
    return Call(node, *sources[taken()], node.frame(), {}, node.captured());
  };
  if (node.IfConstant(condition)) return import_here();
  Branch then(node, *sources[1]);
  Branch otherwise(node, *sources[0]);
  Builder& builder = node.builder();
  if (then.body && otherwise.body &&
      HaveSameTypes(then.outputs, otherwise.outputs)) {
    Values operands = then.frame.captured();
    operands.insert(operands.begin(), condition);
    const Values results =
        builder.AddMulti(op::If{then.body, otherwise.body}, operands);
    return node.ok() ? WithTensors(then.outputs, results) : Items();
  }
  // Importing the branch again would double the work at each level of nesting.
  // It can only help in a loop's body, which knows more of the iteration.
  Branch& branch = taken() == 1 ? then : otherwise;
  if (!node.ok()) return {};
  if (branch.body) {
    return WithTensors(branch.outputs,
                       Inline(builder, *branch.body, branch.frame.captured()));
  }
  const Builder& failed = branch.frame.builder();
  if (node.frame().iteration().id().valid() && !FailsAlways(failed))
    return import_here();
  return {FailLike(failed, builder)};
}

// Parts a body's outputs, from `first` on, into carried and stacked ones.
StepOutputs PartOutputs(const Items& outputs, int64_t first, int64_t carried,
                        Builder& builder) {
  const auto begin = outputs.begin() + first;
  StepOutputs parts{.carried = {begin, begin + carried}};
  for (auto at = begin + carried; at != outputs.end(); ++at)
    parts.stacked.push_back(TensorOf(*at, builder, "a scan output"));
  return parts;
}

// Whether the body's input `name` reaches its output `end` by nothing but
// appends, and nothing else looks at it on the way.
bool IsOnlyAppendedTo(const SourceGraph& body, std::string name,
                      const std::string& end) {
  for (const SourceNode& node : body.nodes) {
    const int64_t reads = std::ranges::count(node.Reads(), name);
    if (reads == 0) continue;
    const bool appends = node.op->name == "SequenceInsert" &&
                         (node.inputs.size() < 3 || node.inputs[2].empty());
    auto is_reader = [&](const SourceNode& other) {
      return std::ranges::count(other.Reads(), name) > 0;
    };
    if ((!appends && node.op->name != "Identity") || reads > 1 ||
        node.inputs[0] != name || std::ranges::count(body.outputs, name) > 0 ||
        std::ranges::count_if(body.nodes, is_reader) > 1)
      return false;
    name = node.outputs[0];
  }
  return name == end && std::ranges::count(body.outputs, name) == 1;
}

Items Loop(Node& node) {
  const SourceGraph& body = node.Subgraph("body");
  LoopSpec spec{.fixed = TensorsOf(node.captured())};
  for (int i = 2; i < node.input_count(); ++i)
    spec.carried.push_back(node.item(i));
  const int64_t carried = std::ssize(spec.carried);
  if (!node.Check(std::ssize(body.outputs) > carried, "its body gives ",
                  body.outputs.size(), " outputs, but must give a condition ",
                  "and ", carried, " carried values")) {
    return {};
  }
  spec.stacks = std::ssize(body.outputs) > 1 + carried;
  for (size_t i = 0; i < spec.carried.size() && i + 2 < body.inputs.size();
       ++i) {
    if (spec.carried[i].kind == Item::Kind::kSequence &&
        IsOnlyAppendedTo(body, body.inputs[i + 2], body.outputs[i + 1]))
      spec.appended.insert(i);
  }
  if (node.has_input(1)) spec.go = AsCondition(node.input(1));
  // A loop with a count and no condition ignores that of its body.
  const bool conditional = node.has_input(1) || !node.has_input(0);
  bool counts_at_run_time = false;
  if (node.has_input(0)) {
    const Value count = node.ScalarInput(0);
    counts_at_run_time =
        !spec.stacks && spec.appended.empty() && !node.IfConstant(count);
    if (counts_at_run_time) {
      spec.fixed.push_back(count);
      spec.go = spec.go ? *spec.go & Less(0, count) : Less(0, count);
    } else {
      spec.trips = std::max<int64_t>(node.KnownInt(0), 0);
    }
  }
  return Iterate(node, spec, [&](const StepInputs& in) {
    Builder& builder = in.frame->builder();
    // Within an iteration the condition is always true.
    const Value always = Filled(builder, DType::kBool, 1);
    Items args;
    // As in onnxruntime, a body that declares these two as vectors gets them
    // so.
    for (const Value& scalar : {in.iteration, always}) {
      const bool is_vector =
          args.size() < body.inputs.size() &&
          body.inputs_with_axes.contains(body.inputs[args.size()]);
      args.emplace_back(is_vector ? Reshape(scalar, {1}) : scalar);
    }
    args.insert(args.end(), in.carried.begin(), in.carried.end());
    const Items outputs = Call(node, body, *in.frame, args,
                               WithTensors(node.captured(), in.fixed));
    StepOutputs out = PartOutputs(outputs, 1, carried, builder);
    const Value go =
        conditional
            ? AsCondition(TensorOf(outputs[0], builder, "the condition"))
            : always;
    out.go =
        counts_at_run_time ? go & Less(in.iteration + 1, in.fixed.back()) : go;
    return out;
  });
}

// The axis and the direction of each sequence that a scan reads or makes.
class ScanAxes {
 public:
  ScanAxes(Node& node, std::string_view axes, std::string_view directions)
      : axes_(node.Ints(axes)), directions_(node.Ints(directions)) {}

  Value ToFront(Value x, size_t i) const {
    return Directed(MoveAxis(x, At(axes_, i), 0), i);
  }
  Value FromFront(Value x, size_t i) const {
    return MoveAxis(Directed(x, i), 0, At(axes_, i));
  }

 private:
  static int64_t At(const Dims& list, size_t i) {
    return i < list.size() ? list[i] : 0;
  }
  Value Directed(Value x, size_t i) const {
    return At(directions_, i) != 0 ? Reverse(x, {0}) : x;
  }

  Dims axes_;
  Dims directions_;
};

// `inputs` are the states and then the sequences.
Values ScanOnce(Node& node, const Values& inputs) {
  const SourceGraph& body = node.Subgraph("body");
  const int64_t sequences = node.Int("num_scan_inputs");
  if (!node.Check(sequences > 0 && sequences <= std::ssize(inputs),
                  "num_scan_inputs is ", sequences, ", but it has ",
                  inputs.size(), " inputs")) {
    return {};
  }
  const int64_t states = std::ssize(inputs) - sequences;
  node.Check(std::ssize(body.outputs) >= states, "its body gives ",
             body.outputs.size(), " outputs for ", states, " states");
  const ScanAxes reads(
      node, "scan_input_axes",
      node.version() < 9 ? "directions" : "scan_input_directions");
  const ScanAxes writes(node, "scan_output_axes", "scan_output_directions");
  LoopSpec spec{.carried = {inputs.begin(), inputs.begin() + states},
                .stacks = std::ssize(body.outputs) > states};
  for (int64_t i = 0; i < sequences; ++i) {
    spec.fixed.push_back(reads.ToFront(inputs[states + i], i));
    spec.trips = spec.fixed[0].dim(0);
    node.Check(spec.fixed[i].dim(0) == spec.trips,
               "its sequences differ in length");
  }
  for (const Value& x : TensorsOf(node.captured())) spec.fixed.push_back(x);
  const Items items = Iterate(node, spec, [&](const StepInputs& in) {
    Items args = in.carried;
    for (int64_t i = 0; i < sequences; ++i) {
      args.emplace_back(in.Element(in.fixed[i]));
    }
    const Items captured = WithTensors(
        node.captured(), absl::MakeSpan(in.fixed).subspan(sequences));
    return PartOutputs(Call(node, body, *in.frame, args, captured), 0, states,
                       in.frame->builder());
  });
  Values results;
  for (const Item& item : items)
    results.push_back(TensorOf(item, node.builder(), "a state"));
  for (int64_t i = states; i < std::ssize(results); ++i) {
    results[i] = writes.FromFront(results[i], i - states);
  }
  return results;
}

// In opset 8 everything has a batch axis first, and each row is a scan.
Values ScanBatch(Node& node) {
  constexpr int64_t kMaxBatch = 4096;
  const Values inputs = node.inputs(1);
  const int64_t batch = inputs[0].dim(0);
  if (node.has_input(0) || batch == 0 || batch > kMaxBatch) {
    node.Refuse(
        absl::StrCat("in opset 8 it is supported without sequence_lens, ",
                     "on batches of 1 to ", kMaxBatch));
  }
  std::vector<Values> rows;
  for (int64_t row = 0; node.ok() && row < batch; ++row) {
    Values own = inputs;
    for (Value& value : own) value = Squeeze(Slice(value, 0, row, 1), {0});
    const Values results = ScanOnce(node, own);
    rows.resize(results.size());
    for (size_t i = 0; i < rows.size(); ++i) {
      rows[i].push_back(Unsqueeze(results[i], 0));
    }
  }
  Values results;
  for (const Values& parts : rows) results.push_back(Concat(parts, 0));
  return results;
}

Values Scan(Node& node) {
  return node.version() < 9 ? ScanBatch(node) : ScanOnce(node, node.inputs());
}

constexpr auto kOps = std::to_array<OpEntry>({
    {"If", If,
     "If the branches differ in shape, the model is compiled for the one "
     "taken."},
    {"Loop", Loop,
     "At most 1,048,576 iterations. Unrolled, up to 4,096 times, if its shapes "
     "change. If it stacks or appends, and stops on a condition, its trips are "
     "counted at compile time."},
    {"Scan", Scan, "Version 8 without `sequence_lens`."},
});

}  // namespace

OpEntries ControlFlowOps() { return kOps; }

}  // namespace tilewright::importer
