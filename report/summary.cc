#include "report/summary.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/types/span.h"
#include "report/completed.h"
#include "report/numbers.h"
#include "support/text.h"

namespace tilewright {
namespace {

constexpr size_t kListedLayers = 8;

template <typename... Parts>
void AddLine(std::string& text, std::string_view label, const Parts&... parts) {
  absl::StrAppendFormat(&text, "%-13s%s\n", label, absl::StrCat(parts...));
}

void AddMemory(std::string& text, const Profile& profile) {
  const Profile::Memory& memory = profile.memory();
  const int64_t excess = memory.peak_tile_bytes() - memory.tile_bytes();
  AddLine(text, "Fits",
          profile.fits() ? "yes"
          : excess > 0
              ? "NO, by " + FormatBytes(excess)
              : absl::StrCat(
                    "NO, by ",
                    FormatBytes(memory.remote_bytes() -
                                memory.remote_capacity_bytes()),
                    profile.has_dram() ? " of DRAM" : " of remote memory"));
  AddLine(text, "Worst tile", memory.worst_tile(), " needs ",
          FormatBytes(memory.peak_tile_bytes()), " of ",
          FormatBytes(memory.tile_bytes()), " (",
          Percent(memory.peak_tile_bytes(), memory.tile_bytes()), ") at ",
          Quoted(memory.peak_layer()));
  AddLine(text, "", "constants ", FormatBytes(memory.constant_bytes()),
          ", activations ", FormatBytes(memory.activation_bytes()),
          ", temporaries ", FormatBytes(memory.temporary_bytes()), ",");
  AddLine(text, "",
          memory.state_bytes() > 0
              ? "state " + FormatBytes(memory.state_bytes()) + ", "
              : "",
          "code ", FormatBytes(memory.code_bytes()), ", gaps ",
          FormatBytes(memory.gap_bytes()));
}

void AddTime(std::string& text, const Profile& profile) {
  const Profile::Cycles& cycles = profile.cycles();
  auto share = [&](int64_t part) { return Percent(part, cycles.total()); };
  AddLine(text, "Latency", Duration(profile.seconds()), ", an estimated ",
          Grouped(cycles.total()), " cycles",
          profile.not_timed().empty() ? "" : ", not counting ",
          absl::StrJoin(profile.not_timed(), " or "));
  AddLine(text, "Cycles", "compute ", share(cycles.compute()), ", exchange ",
          share(cycles.exchange()), ", sync ", share(cycles.sync()),
          profile.has_dram() ? ", DRAM " + share(cycles.remote()) : "",
          ", host ",
          share(cycles.host() - (profile.has_dram() ? cycles.remote() : 0)),
          profile.chips() > 1 ? ", links " + share(cycles.chip_link()) : "",
          " of the critical path");
  if (profile.launches() > 0)
    AddLine(text, "", "sync includes ", Grouped(profile.launches()),
            " launches of layers");
  // A report of an earlier release has neither.
  if (!profile.has_busy()) return;
  AddLine(text, "Throughput", Rate(profile.runs_per_second()),
          " runs a second, in the steady state");
  const Profile::Busy& busy = profile.busy();
  AddLine(text, "Busy", "tiles ", Percent(busy.tiles()), ", network ",
          Percent(busy.network()), ", host ", Percent(busy.host()),
          busy.memory() > 0
              ? (profile.has_dram() ? ", DRAM " : ", remote memory ") +
                    Percent(busy.memory())
              : "",
          profile.chips() > 1 ? ", links " + Percent(busy.chip_link()) : "");
}

std::string BoundBy(const Profile& phase) {
  const std::map<std::string_view, std::string_view> words = {
      {"sync", phase.launches() > 0 ? "launches and syncs" : "syncs"},
      {"remote", "DRAM"},
      {"chip_link", "the links between chips"},
      {"host", phase.memory().remote_bytes() > 0 && !phase.has_dram()
                   ? "remote memory and the host"
                   : "the host"}};
  const auto found = words.find(phase.bound());
  return absl::StrCat(", bound by ",
                      found != words.end() ? found->second : phase.bound());
}

void AddLanguage(std::string& text, const Profile& profile) {
  AddLine(text, "First token", Duration(profile.first_token_seconds()),
          " for a prompt of ", Grouped(profile.prompt_tokens()), " tokens",
          BoundBy(profile.prefill()));
  AddLine(text, "Tokens/s", Rate(profile.tokens_per_second_per_user()),
          " for a user, ", Rate(profile.tokens_per_second()),
          " for the batch of ", profile.batch(), BoundBy(profile));
  AddLine(text, "Weights", FormatBytes(profile.memory().weight_bytes()));
  AddLine(text, "KV cache", FormatBytes(profile.kv_cache_bytes()),
          " for a context of ", Grouped(profile.context()),
          ". The largest batch that fits is ",
          Grouped(profile.largest_batch()));
  text += profile.fits()
              ? "\nOne decode step:\n"
              : "\nThose times hold only if it fits. One decode step:\n";
}

void AddLargest(std::string& text, const Profile::Memory& memory) {
  absl::StrAppendFormat(&text, "\nLargest on tile %d\n", memory.worst_tile());
  for (const Profile::LiveBuffer& buffer : memory.largest()) {
    absl::StrAppendFormat(&text, "%11s  %-10s  %s\n",
                          FormatBytes(buffer.bytes()), buffer.kind(),
                          Quoted(buffer.name()));
  }
}

void AddEnergy(std::string& text, const Profile& profile) {
  const Profile::Energy& energy = profile.energy();
  auto share = [&](double part) {
    return Percent(energy.total() > 0 ? part / energy.total() : 0);
  };
  AddLine(text, "Power", Rate(profile.watts()), " W on ",
          Rate(profile.area_mm2()), " mm2, and ",
          Joules(profile.joules_per_sample()),
          profile.has_prefill() ? " a token" : " a sample",
          ", modelled to compare designs");
  AddLine(text, "", "compute ", share(energy.compute()), ", tile memory ",
          share(energy.tile_memory()), ", network ", share(energy.network()),
          energy.remote_memory() > 0
              ? (profile.has_dram() ? ", DRAM " : ", remote memory ") +
                    share(energy.remote_memory())
              : "",
          ", links ", share(energy.links()), ", idle ", share(energy.idle()));
}

void AddGroups(
    std::string& text, std::string_view title,
    const google::protobuf::RepeatedPtrField<Profile::Rollups::Group>& groups,
    int most, bool names_layers) {
  constexpr std::string_view kRow = "%11s  %6s  %11s  %s\n";
  absl::StrAppend(
      &text, "\n",
      absl::StrFormat(kRow, "Cycles", "Share", "Utilisation", title));
  for (const Profile::Rollups::Group& group : groups | std::views::take(most)) {
    absl::StrAppendFormat(
        &text, kRow, Grouped(group.cycles()), Percent(group.share()),
        group.macs() > 0 ? Percent(group.utilisation()) : "-",
        absl::StrCat(
            names_layers
                ? absl::StrCat(Quoted(group.name()), " (", group.op(), ")")
                : Quoted(group.name()),
            group.count() > 1 ? absl::StrCat(" x ", group.count()) : ""));
  }
}

void AddCostliest(std::string& text, const Profile::Rollups& rollups) {
  constexpr int kListedGroups = 5;
  AddGroups(text, "Costliest layers", rollups.by_layer(), kListedLayers,
            /*names_layers=*/true);
  // Otherwise it would list the layers again.
  if (rollups.by_op_size() < rollups.by_layer_size())
    AddGroups(text, "Op types", rollups.by_op(), kListedGroups,
              /*names_layers=*/false);
  if (!rollups.by_block().empty())
    AddGroups(text, "Repeated blocks", rollups.by_block(), kListedGroups,
              /*names_layers=*/false);
  if (rollups.by_module_size() < 2) return;
  // A module's layers are no repeats of each other.
  auto modules = rollups.by_module();
  for (Profile::Rollups::Group& module : modules) module.clear_count();
  AddGroups(text, "Modules", modules, kListedGroups, /*names_layers=*/false);
}

void AddWhatIfs(std::string& text, const Profile& profile) {
  constexpr std::string_view kRow = "%11s  %6s  %11s  %s\n";
  absl::StrAppend(&text, "\n",
                  absl::StrFormat(kRow, "Throughput", "mm2", "For 10 mm2",
                                  "What to change"));
  for (const Profile::WhatIf& one : profile.what_if()) {
    const bool takes_area = one.area_mm2() > 0;
    absl::StrAppendFormat(
        &text, kRow, absl::StrFormat("%+.1f%%", 100 * one.gain()),
        takes_area ? absl::StrFormat("%+.1f", one.area_mm2()) : "-",
        takes_area
            ? absl::StrFormat("%+.2f%%", 1000 * one.gain() / one.area_mm2())
            : "-",
        absl::StrFormat("%s from %.7g to %.7g", one.field(), one.before(),
                        one.after()));
  }
}

}  // namespace

std::string ListPlans(const Profile& profile) {
  constexpr std::string_view kRow = "%11s  %11s  %11s  %s\n";
  std::string text =
      absl::StrFormat(kRow, "Cycles", "Planned", "Temporaries", "Plan");
  for (const Profile::Plan& plan : profile.plans()) {
    absl::StrAppendFormat(
        &text, kRow, Grouped(plan.cycles()), Grouped(plan.estimated_cycles()),
        FormatBytes(plan.temporary_bytes()),
        absl::StrCat(Quoted(plan.name()), ": ", plan.plan(),
                     plan.note().empty() ? "" : " (unconfirmed)"));
  }
  return text;
}

std::string Summarise(const Profile& measured) {
  const Profile profile = Completed(measured);
  std::string text;
  if (profile.has_prefill()) AddLanguage(text, profile);
  const bool on_device = profile.tiles() > 0;
  if (on_device) {
    AddLine(text, "Target", Quoted(profile.target()), ", ",
            Grouped(profile.tiles()), " tiles",
            profile.chips() > 1
                ? absl::StrCat(" on each of ", profile.chips(), " chips")
                : "",
            profile.io_tiles() > 0 ? absl::StrCat(", with ", profile.io_tiles(),
                                                  " set aside for transfers")
                                   : "",
            profile.idle_tiles() > 0
                ? absl::StrCat(", ", profile.idle_tiles(),
                               " unused since fewer are faster")
                : "");
    AddMemory(text, profile);
    AddTime(text, profile);
    for (int i = 0; i < profile.stages_size(); ++i) {
      const Profile::Stage& stage = profile.stages(i);
      AddLine(text, absl::StrCat("Stage ", i), Grouped(stage.cycles()),
              " cycles and ", FormatBytes(stage.peak_tile_bytes()), ", from ",
              Quoted(stage.first_layer()));
    }
    AddLine(text, "Utilisation", Percent(profile.utilisation()),
            " of peak, for ", Grouped(profile.macs()), " MACs");
    if (profile.has_energy()) AddEnergy(text, profile);
    AddLine(text, "Accuracy", profile.validation());
  } else {
    AddLine(text, "Target",
            "none: all of the model is on the host, which counts no cycles");
  }
  for (int i = 0; i < std::min<int>(profile.host_ops_size(), kListedLayers);
       ++i) {
    AddLine(text, i == 0 ? "On the host" : "", Quoted(profile.host_ops(i)),
            ": ", profile.host_op_reasons(i));
  }
  if (profile.host_ops_size() > kListedLayers) {
    AddLine(text, "", "and ", profile.host_ops_size() - kListedLayers, " more");
  }
  for (const std::string& decision : profile.decisions())
    AddLine(text, decision == profile.sharing() ? "Chips" : "To fit", decision);
  for (const std::string& remedy : profile.remedies())
    AddLine(text, "Fits with", remedy);
  if (!profile.specialised_on().empty()) {
    AddLine(text, "Compiled for", "the values of ",
            QuotedList(std::vector(profile.specialised_on().begin(),
                                   profile.specialised_on().end())));
  }
  AddLine(text, "Compiled in", Duration(profile.compile_seconds()));
  if (!profile.fits()) {
    AddLargest(text, profile.memory());
  } else if (on_device) {
    AddCostliest(text, profile.rollups());
    if (!profile.what_if().empty()) AddWhatIfs(text, profile);
  }
  return text;
}

}  // namespace tilewright
