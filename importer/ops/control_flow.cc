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
    const Values captured = frame.Capture(node.captured());
    // Both branches take the same inputs, whichever of them draws numbers.
    if (frame.is_training()) frame.RandomKey();
    const Values outputs = Call(node, source, frame, {}, captured);
    for (const Value& output : outputs) types.push_back(output.type());
    if (absl::StatusOr<Graph> graph = frame.Finish(outputs); graph.ok())
      body = std::make_shared<const Graph>(*std::move(graph));
  }

  Frame frame;
  std::vector<TensorType> types;
  GraphRef body;  // Null after an error.
};

Values If(Node& node) {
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
  if (then.body && otherwise.body && then.types == otherwise.types) {
    Values operands = then.frame.captured();
    operands.insert(operands.begin(), condition);
    return builder.AddMulti(op::If{then.body, otherwise.body}, operands);
  }
  // Importing the branch again would double the work at each level of nesting.
  // It can only help in a loop's body, which knows more of the iteration.
  Branch& branch = taken() == 1 ? then : otherwise;
  if (!node.ok()) return {};
  if (branch.body)
    return Inline(builder, *branch.body, branch.frame.captured());
  if (node.frame().iteration().id().valid()) return import_here();
  builder.set_origin(branch.frame.builder().origin());
  return {builder.Fail(branch.frame.builder().status())};
}

// Parts a body's outputs, from `first` on, into carried and stacked ones.
StepOutputs PartOutputs(const Values& outputs, int64_t first, int64_t carried) {
  const auto begin = outputs.begin() + first;
  return {.carried = {begin, begin + carried},
          .stacked = {begin + carried, outputs.end()}};
}

Values Loop(Node& node) {
  const SourceGraph& body = node.Subgraph("body");
  LoopSpec spec{.carried = node.inputs(2), .fixed = node.captured()};
  const int64_t carried = std::ssize(spec.carried);
  if (!node.Check(std::ssize(body.outputs) > carried, "its body gives ",
                  body.outputs.size(), " outputs, but must give a condition ",
                  "and ", carried, " carried values")) {
    return {};
  }
  spec.stacks = std::ssize(body.outputs) > 1 + carried;
  if (node.has_input(1)) spec.go = AsCondition(node.input(1));
  // A loop with a count and no condition ignores that of its body.
  const bool conditional = node.has_input(1) || !node.has_input(0);
  bool counts_at_run_time = false;
  if (node.has_input(0)) {
    const Value count = node.ScalarInput(0);
    counts_at_run_time = !spec.stacks && !node.IfConstant(count);
    if (counts_at_run_time) {
      spec.fixed.push_back(count);
      spec.go = spec.go ? *spec.go & Less(0, count) : Less(0, count);
    } else {
      spec.trips = std::max<int64_t>(node.KnownInt(0), 0);
    }
  }
  return Iterate(node, spec, [&](const StepInputs& in) {
    // Within an iteration the condition is always true.
    Values args = {in.iteration, Filled(in.frame->builder(), DType::kBool, 1)};
    const Value always = args.back();
    args.insert(args.end(), in.carried.begin(), in.carried.end());
    const Values outputs =
        Call(node, body, *in.frame, args,
             absl::MakeSpan(in.fixed).first(node.captured().size()));
    StepOutputs out = PartOutputs(outputs, 1, carried);
    const Value go = conditional ? AsCondition(outputs[0]) : always;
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
  spec.fixed.insert(spec.fixed.end(), node.captured().begin(),
                    node.captured().end());
  Values results = Iterate(node, spec, [&](const StepInputs& in) {
    Values args = in.carried;
    for (int64_t i = 0; i < sequences; ++i) {
      args.push_back(in.Element(in.fixed[i]));
    }
    return PartOutputs(Call(node, body, *in.frame, args,
                            absl::MakeSpan(in.fixed).subspan(sequences)),
                       0, states);
  });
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
     "Unrolled, up to 4,096 times, if its shapes change or if it has scan "
     "outputs and stops on a condition. At most 1,048,576 iterations."},
    {"Scan", Scan, "Version 8 without `sequence_lens`."},
});

}  // namespace

OpEntries ControlFlowOps() { return kOps; }

}  // namespace tilewright::importer
