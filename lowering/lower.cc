#include "lowering/lower.h"

#include <algorithm>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/functional/overload.h"
#include "ir/footprint.h"
#include "lowering/conv/conv_lowering.h"
#include "lowering/emitter.h"
#include "lowering/homes.h"
#include "lowering/memory/addresses.h"
#include "lowering/memory/budget.h"
#include "lowering/ops/control_flow.h"
#include "lowering/ops/elementwise.h"
#include "lowering/ops/indexing.h"
#include "lowering/ops/lines.h"
#include "lowering/ops/off_chip.h"
#include "lowering/ops/packing.h"
#include "lowering/ops/reduce.h"
#include "lowering/ops/streams.h"
#include "lowering/placement.h"
#include "lowering/tasks/carried.h"
#include "lowering/tasks/graph_tasks.h"
#include "lowering/transfers/overlap.h"
#include "support/interrupt.h"
#include "support/text.h"

namespace tilewright {
namespace {

// A longer chain of views is copied out, which bounds the work of an exchange.
constexpr int kMaxViewDepth = 32;

template <typename T, typename... Kinds>
concept OneOf = (std::is_same_v<T, Kinds> || ...);

// How far along `axis` the results of an op are read.
int64_t PrefixUsed(const Graph& graph, const Op& op, int64_t axis) {
  const int64_t length = graph.type(op.results[0]).shape[axis];
  int64_t used = 1;
  for (const ValueId result : op.results) {
    if (graph.is_output(result)) return length;
    for (const OpId user : graph.users(result)) {
      const auto* slice = graph.op(user).As<op::Slice>();
      if (slice == nullptr) return length;
      used =
          std::max(used, slice->starts[axis] +
                             (slice->sizes[axis] - 1) * slice->steps[axis] + 1);
    }
  }
  return used;
}

// What the lowerings of a graph and of its bodies share.
struct Context {
  Emitter& emitter;
  Homes& homes;
  ConvLowering& convs;
  absl::FunctionRef<int64_t(const Op&)> budget_of;
  bool uses_host;
  std::string* log;  // Null if none is wanted.
};

// Runs the tasks of one graph.
class GraphLowering {
 public:
  GraphLowering(const Graph& graph, const Context& context)
      : graph_(graph),
        context_(context),
        emitter_(context.emitter),
        sources_(graph.value_count()) {}

  absl::Status LowerMain() {
    const int64_t state = graph_.state_count();
    Program& program = emitter_.program();
    carried_.resize(state);
    for (size_t i = state; i < graph_.inputs().size(); ++i) {
      const ValueId input = graph_.inputs()[i];
      emitter_.set_layer(InputLayer(input));
      program.inputs.push_back(HostBuffer(graph_.type(input)));
      if (!StaysOnHost(graph_, input)) continue;
      const TensorType& type = graph_.type(input);
      sources_[input] = emitter_.Read(
          context_.uses_host
              ? program.inputs.back()
              : emitter_.NewBuffer(BufferKind::kRemote, type.dtype,
                                   Layout::Whole(type.shape)));
    }
    for (size_t i = state; i < graph_.outputs().size(); ++i) {
      emitter_.set_layer({graph_.outputs()[i].name, "Output"});
      program.outputs.push_back(
          HostBuffer(graph_.type(graph_.outputs()[i].value)));
    }
    ABSL_RETURN_IF_ERROR(RunTasks(TasksOf(graph_, /*is_body=*/false, state)));
    program.state = carried_;
    return absl::OkStatus();
  }

  absl::StatusOr<Sources> LowerBody(const Sources& inputs,
                                    const std::vector<BufferId>& carried) {
    for (size_t i = 0; i < inputs.size(); ++i)
      sources_[graph_.inputs()[i]] = inputs[i];
    carried_ = carried;
    ABSL_RETURN_IF_ERROR(
        RunTasks(TasksOf(graph_, /*is_body=*/true, std::ssize(carried))));
    Sources outputs;
    for (const Output& output : graph_.outputs())
      outputs.push_back(sources_[output.value]);
    return outputs;
  }

 private:
  using Result = absl::StatusOr<Sources>;

  absl::Status RunTasks(const TaskGraph& tasks) {
    ABSL_ASSIGN_OR_RETURN(const std::vector<TaskId> order, tasks.Linearise());
    for (const TaskId& id : order) {
      ABSL_RETURN_IF_ERROR(CheckInterrupt());
      if (context_.log != nullptr)
        absl::StrAppend(context_.log, ToString(id), SubjectOf(id), "\n");
      ABSL_RETURN_IF_ERROR(
          std::visit([&](const auto& task) { return Run(task); }, id));
    }
    return absl::OkStatus();
  }

  // For the log: the node or the input that a task is for.
  std::string SubjectOf(const TaskId& id) const {
    if (const auto* lower = std::get_if<task::LowerOp>(&id)) {
      const Op& op = graph_.op(lower->op);
      return absl::StrCat(": ", NameOf(op.attrs), " of ", op.origin.ToString());
    }
    const auto* create = std::get_if<task::CreateTensor>(&id);
    if (create == nullptr) return "";
    const Op& op = graph_.producer(create->value);
    return absl::StrCat(": ", graph_.type(create->value), " of ",
                        op.Is<op::Input>()
                            ? Quoted(graph_.input_name(create->value))
                            : op.origin.ToString());
  }

  Layer InputLayer(ValueId input) const {
    return {graph_.input_name(input), "Input"};
  }
  BufferId BufferOf(ValueId value) const {
    return emitter_.BufferOf(sources_[value]);
  }
  BufferId HostBuffer(const TensorType& type) {
    return emitter_.NewBuffer(BufferKind::kHost, type.dtype,
                              Layout::Whole(type.shape));
  }
  // Where a value stands among the carried inputs, if it is one.
  std::optional<size_t> CarriedPosition(ValueId value) const {
    const auto inputs = absl::MakeSpan(graph_.inputs()).first(carried_.size());
    const auto* input = std::ranges::lower_bound(inputs, value);
    if (input == inputs.end() || *input != value) return std::nullopt;
    return input - inputs.begin();
  }

  // Whether only one op reads a value, and it has a buffer to itself that the
  // op may overwrite: a carried input's, a loop's, a cache's, or a copy in
  // remote memory.
  bool MayOverwrite(ValueId value) const {
    while (graph_.users(value).size() == 1 && !graph_.is_output(value)) {
      const Op& producer = graph_.producer(value);
      if (producer.Is<op::Loop>() || producer.Is<op::Blank>() ||
          IsCache(graph_, value))
        return true;
      if (!producer.Is<op::Reshape>() && !producer.Is<op::Remote>()) {
        const std::optional<size_t> position = CarriedPosition(value);
        return position && BufferOf(value) == carried_[*position];
      }
      if (producer.Is<op::Remote>() &&
          sources_[value] != sources_[producer.operands[0]])
        return true;
      value = producer.operands[0];
    }
    return false;
  }

  absl::Status Run(const task::CreateTensor& task) {
    const Op& op = graph_.producer(task.value);
    const TensorType& type = graph_.type(task.value);
    const std::optional<size_t> state = CarriedPosition(task.value);
    const bool is_input = op.Is<op::Input>();
    emitter_.set_layer(is_input ? InputLayer(task.value) : LayerOf(op));
    emitter_.set_budget(context_.budget_of(op));
    const BufferKind kind = IsCache(graph_, task.value) ? BufferKind::kState
                            : !is_input                 ? BufferKind::kConstant
                            : state || !context_.uses_host
                                ? BufferKind::kState
                                : BufferKind::kActivation;
    // Only state has peers, and only those before it have buffers yet.
    const auto peers = absl::MakeSpan(carried_).first(state.value_or(0));
    const bool is_remote =
        kind != BufferKind::kActivation && IsHeldRemotely(graph_, task.value);
    const BufferId buffer =
        is_remote ? emitter_.NewBuffer(BufferKind::kRemote, type.dtype,
                                       Layout::Whole(type.shape))
                  : emitter_.NewBuffer(
                        kind, type.dtype,
                        homes_.ForNew(graph_, task.value, peers,
                                      kind != BufferKind::kActivation));
    if (state) carried_[*state] = buffer;
    sources_[task.value] = emitter_.Read(buffer);
    return absl::OkStatus();
  }

  absl::Status Run(const task::SetInitialValue& task) {
    emitter_.program().initial_values.push_back(
        {BufferOf(task.value),
         graph_.producer(task.value).As<op::Constant>()->value});
    return absl::OkStatus();
  }

  absl::Status Run(const task::StreamFromHost& task) {
    if (!context_.uses_host) return absl::OkStatus();
    const ValueId value = graph_.inputs()[task.input];
    emitter_.set_layer(InputLayer(value));
    emitter_.Copy(
        emitter_.Read(emitter_.program().inputs[task.input - carried_.size()]),
        BufferOf(value));
    emitter_.EndStep();
    return absl::OkStatus();
  }

  absl::Status Run(const task::StreamToHost& task) {
    if (!context_.uses_host) return absl::OkStatus();
    const auto& [name, value] = graph_.outputs()[task.output];
    emitter_.set_layer({name, "Output"});
    BufferId& output =
        emitter_.program().outputs[task.output - carried_.size()];
    if (emitter_.IsOnHost(sources_[value])) {
      output = BufferOf(value);
      return absl::OkStatus();
    }
    CopyInto(emitter_, sources_[value], output);
    return absl::OkStatus();
  }

  absl::Status Run(const task::SaveCarried& task) {
    const SourceId source = sources_[graph_.outputs()[task.output].value];
    const BufferId home = carried_[task.output];
    saved_[task.output] = source;
    if (emitter_.BufferOf(source) == home) return absl::OkStatus();
    if (std::ranges::any_of(
            emitter_.program().BuffersOf(source),
            [&](BufferId id) { return absl::c_linear_search(carried_, id); })) {
      const Layout layout = emitter_.program().buffers[home].off_tiles()
                                ? LayoutFor(emitter_, {source})
                                : emitter_.program().buffers[home].layout;
      saved_[task.output] =
          emitter_.Read(Materialise(emitter_, source, layout));
    }
    return absl::OkStatus();
  }

  absl::Status Run(const task::WriteCarried& task) {
    const SourceId source = saved_[task.output];
    if (emitter_.BufferOf(source) == carried_[task.output])
      return absl::OkStatus();
    const Op& producer = graph_.producer(graph_.outputs()[task.output].value);
    if (producer.origin != Origin()) emitter_.set_layer(LayerOf(producer));
    CopyInto(emitter_, source, carried_[task.output]);
    return absl::OkStatus();
  }

  absl::Status Run(const task::LowerOp& task) {
    const Op& op = graph_.op(task.op);
    emitter_.set_layer(LayerOf(op));
    emitter_.set_budget(context_.budget_of(op));
    Sources in;
    for (const ValueId operand : op.operands) {
      CHECK(sources_[operand].valid())
          << op.origin.ToString() << " takes an empty tensor";
      in.push_back(sources_[operand]);
    }
    ABSL_ASSIGN_OR_RETURN(const Sources results, Emit(op, in));
    for (size_t i = 0; i < results.size(); ++i) {
      SourceId source = results[i];
      if (emitter_.depth(source) > kMaxViewDepth) {
        const bool was_off_tiles = LiesOffTiles(emitter_, source);
        source = emitter_.Read(
            Materialise(emitter_, source, LayoutFor(emitter_, {source})));
        if (was_off_tiles) source = EmitRemote(emitter_, source);
      }
      CHECK_EQ(emitter_.type(source), graph_.type(op.results[i]))
          << op.origin.ToString();
      sources_[op.results[i]] = source;
    }
    return absl::OkStatus();
  }

  // In place, where it updates a carried value or is an operand's last reader.
  SourceId EmitElementwise(const Op& op, const Expr& expr, const Sources& in) {
    if (const auto position =
            UpdatedInPlace(graph_, op, std::ssize(carried_))) {
      return EmitMapOver(emitter_, expr, in,
                         emitter_.Apply(op::Reshape{emitter_.shape(in[0])},
                                        emitter_.Read(carried_[*position])));
    }
    const std::optional<size_t> dying = DyingOperand(graph_, op);
    if (dying && HomeOf(emitter_, in[*dying]) == LayoutFor(emitter_, in))
      return EmitMapOver(emitter_, expr, in, in[*dying]);
    return EmitMap(emitter_, expr, in);
  }

  // The layout for a result that comes from off the chip.
  Layout LandingOf(const Op& op) {
    return homes_.ForNew(graph_, op.results[0], {}, /*is_resident=*/false);
  }

  Result Emit(const Op& op, const Sources& in) {
    auto lower_body = [&](const Graph& body, const Sources& inputs,
                          const std::vector<BufferId>& carried) {
      Result outputs = GraphLowering(body, context_).LowerBody(inputs, carried);
      emitter_.set_layer(LayerOf(op));
      return outputs;
    };
    auto may_overwrite = [&](size_t operand) {
      return MayOverwrite(op.operands[operand]);
    };
    auto one = [](SourceId source) -> Result { return Sources{source}; };
    Emitter& e = emitter_;
    return std::visit(
        absl::Overload(
            [&](const op::Iota& iota) { return one(EmitIota(e, iota.size)); },
            [&](const op::Map& map) {
              return one(EmitElementwise(op, map.expr, in));
            },
            [&](const op::Reduce& reduce) {
              return one(EmitReduce(e, reduce, in));
            },
            [&](const op::Window& window) {
              return one(EmitWindow(e, window, in[0]));
            },
            [&](const op::Scan& scan) { return one(EmitScan(e, scan, in[0])); },
            [&](const op::Sort& sort) -> Result {
              return EmitSort(e, sort, in[0],
                              PrefixUsed(graph_, op, sort.axis));
            },
            [&](const op::Custom& custom) {
              return one(EmitCustom(e, custom, in));
            },
            [&](const OneOf<op::Conv, op::Matmul> auto&) {
              return one(context_.convs.Emit(op, in));
            },
            [&](const op::Pack& pack) -> Result {
              return EmitPack(e, pack, in[0]);
            },
            [&](const op::Unpack& unpack) {
              return one(EmitUnpack(e, unpack.how, in));
            },
            [&](const UnaryView auto& view) {
              return one(EmitView(e, view, in[0]));
            },
            [&](const op::Concat& concat) {
              Sources parts;
              for (const SourceId part : in)
                parts.push_back(LiesOffTiles(e, part) ? part
                                                      : Unrepeated(e, part));
              return one(e.Concat(concat.tiling, parts));
            },
            [&](const op::Split& split) -> Result {
              Sources parts;
              for (const Box& window : split.tiling.windows()) {
                parts.push_back(e.Apply(SliceOf(window), in[0]));
              }
              return parts;
            },
            [&](const op::Gather&) {
              const std::optional<SourceId> rows =
                  CanStreamRows(graph_, op) ? EmitRemoteGather(e, in[0], in[1])
                                            : std::nullopt;
              return one(rows ? *rows : EmitGather(e, in[0], in[1]));
            },
            [&](const op::Scatter& scatter) {
              const bool in_place = may_overwrite(0);
              const std::optional<Layout> home =
                  in_place ? HomeOf(e, in[0])
                           : homes_.LikePeer(graph_, op.results[0], carried_);
              return one(EmitScatter(e, scatter, in, home, in_place));
            },
            [&](const op::Receive&) {
              return one(EmitReceive(e, in[0], in[1]));
            },
            [&](const op::Send&) {
              return one(EmitSend(e, in[0], in[1], in[2]));
            },
            [&](const op::Remote&) { return one(EmitRemote(e, in[0])); },
            [&](const op::Pick& pick) { return one(EmitPick(e, pick, in)); },
            [&](const op::Blank& blank) {
              return one(e.Read(e.NewBuffer(
                  blank.on_host ? BufferKind::kHost : BufferKind::kRemote,
                  blank.type.dtype, Layout::Whole(blank.type.shape))));
            },
            [&](const op::Load& load) {
              return one(EmitLoad(e, load, in, LandingOf(op)));
            },
            [&](const op::Store& store) {
              return one(EmitStore(e, store, in));
            },
            [&](const op::StoreRows&) {
              return one(EmitStoreRows(e, in[0], in[1], in[2]));
            },
            [&](const op::AllToAll& swap) {
              return one(EmitAllToAll(e, swap, in[0]));
            },
            [&](const op::Put& put) -> Result {
              EmitPut(e, put.channel, in[0]);
              return Sources();
            },
            [&](const op::Get& get) {
              return one(EmitGet(e, get.channel, get.type, LandingOf(op)));
            },
            [&](const op::If& branch) {
              return EmitIf(e, branch, in, lower_body);
            },
            [&](const op::Loop& loop) {
              const Sources moved = homes_.MoveForLoop(graph_, op, in);
              // Later loops take the copies, so that the originals can die.
              for (size_t i = CarriedBy(op); i < in.size(); ++i)
                sources_[op.operands[i]] = moved[i];
              return EmitLoop(
                  e, loop, moved,
                  [&](size_t i) {
                    return moved[i] != in[i] || StoresInto(op, i) ||
                           may_overwrite(i);
                  },
                  lower_body);
            },
            [&](const OneOf<op::Input, op::Constant> auto&) -> Result {
              return absl::InternalError(
                  "inputs and constants have tasks of their own");
            },
            [&](const op::Attend&) -> Result {
              return Invalid("attention with a cache needs a language model");
            },
            [&](const OneOf<op::Compress, op::Unique,
                            op::NonMaxSuppression> auto&) -> Result {
              return InContext(CanLower(op), op.origin.ToString());
            }),
        op.attrs);
  }

  const Graph& graph_;
  const Context& context_;
  Emitter& emitter_;
  Homes& homes_ = context_.homes;
  IdVector<ValueId, SourceId> sources_;
  // The buffers that the first outputs overwrite, and what will go there.
  std::vector<BufferId> carried_;
  absl::flat_hash_map<int64_t, SourceId> saved_;
};

}  // namespace

absl::Status CanLower(const Op& op) {
  if (!HasDataDependentShape(op.attrs)) return absl::OkStatus();
  return Unsupported("the size of its result depends on the data");
}

Target Without(Target target, TransferSpace space) {
  target.set_tiles(target.tiles() - space.io_tiles);
  if (space.io_tiles == 0)
    target.set_tile_bytes(target.tile_bytes() - space.bytes);
  return target;
}

absl::StatusOr<Lowered> Lower(const Graph& graph, const Target& whole,
                              const LowerOptions& options, ThreadPool& pool) {
  Target target = Without(whole, options.space);
  const int64_t room = options.room ? *options.room : GuessRoom(graph, target);
  // Nothing goes by the tiles' real size.
  target.set_tile_bytes(room + room / 6);
  const Budgets budgets(graph, target, room);
  Lowered lowered;
  auto budget_of = [&](const Op& op) {
    return options.planning.temporary_bytes.value_or(budgets.Of(op));
  };
  ABSL_ASSIGN_OR_RETURN(
      std::vector<ProductOp> products,
      FindProducts(graph, target, options.conv, options.layer_conv,
                   lowered.warnings, options.uses_host));
  ABSL_ASSIGN_OR_RETURN(
      const GraphPlans plans,
      GraphPlans::Make(std::move(products), target, options.planning, budget_of,
                       *options.plan_cache, pool));
  Emitter emitter(target);
  ConvLowering convs(emitter, plans);
  std::string* log = options.logs ? &lowered.log : nullptr;
  Homes homes(emitter, plans, log);
  const Context context{emitter,           homes, convs, budget_of,
                        options.uses_host, log};
  ABSL_RETURN_IF_ERROR(GraphLowering(graph, context).LowerMain());
  lowered.plans = std::move(convs.records());
  lowered.program = std::move(emitter.program());
  lowered.program.shards = options.shards;
  AssignAddresses(lowered.program, pool);
  if (options.space == TransferSpace()) return lowered;
  const std::vector<int64_t> moved = OverlapTransfers(
      lowered.program, options.space, options.overlaps_runs, pool);
  for (PlanRecord& plan : lowered.plans) {
    plan.first_step = moved[plan.first_step];
    plan.end_step = moved[plan.end_step];
  }
  return lowered;
}

}  // namespace tilewright
