#include "report/diff.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <map>
#include <optional>
#include <ranges>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "report/numbers.h"
#include "report/rollups.h"
#include "support/text.h"

namespace tilewright {
namespace {

constexpr std::string_view kRow = "%13s%13s%13s  %s\n";

struct LayerSide {
  std::optional<int64_t> cycles;  // None if this run lacks the layer.
  std::string bound;
  std::string plans;
  bool operator==(const LayerSide&) const = default;
};

struct LayerPair {
  std::string title;
  std::array<LayerSide, 2> sides;

  int64_t change() const {
    return sides[1].cycles.value_or(0) - sides[0].cycles.value_or(0);
  }
};

std::string Change(double a, double b) {
  return a == b || a == 0 ? "" : absl::StrFormat("%+.1f%%", 100 * (b - a) / a);
}

void AddTotals(std::string& text, const Profile& a, const Profile& b) {
  auto row = [&](std::string_view label, const std::string& left,
                 const std::string& right, const std::string& change = "") {
    absl::StrAppendFormat(
        &text, "%-13s%15s%15s%s\n", label, left, right,
        change.empty() ? "" : absl::StrFormat("%10s", change));
  };
  auto count = [&](std::string_view label, int64_t left, int64_t right,
                   std::string (*format)(int64_t) = Grouped) {
    if (left == 0 && right == 0) return;
    row(label, format(left), format(right),
        Change(static_cast<double>(left), static_cast<double>(right)));
  };
  row("", "A", "B", "Change");
  row("Target", Quoted(a.target()), Quoted(b.target()));
  count("Chips", a.chips(), b.chips());
  count("Tiles", a.tiles(), b.tiles());
  count("Tile memory", a.memory().tile_bytes(), b.memory().tile_bytes(),
        FormatBytes);
  row("Fits", a.fits() ? "yes" : "no", b.fits() ? "yes" : "no");
  count("Worst tile", a.memory().peak_tile_bytes(),
        b.memory().peak_tile_bytes(), FormatBytes);
  row("Latency", Duration(a.seconds()), Duration(b.seconds()),
      Change(a.seconds(), b.seconds()));
  count("Cycles", a.cycles().total(), b.cycles().total());
  count("  compute", a.cycles().compute(), b.cycles().compute());
  count("  exchange", a.cycles().exchange(), b.cycles().exchange());
  count("  sync", a.cycles().sync(), b.cycles().sync());
  count("  host", a.cycles().host(), b.cycles().host());
  count("  links", a.cycles().chip_link(), b.cycles().chip_link());
  row("Utilisation", Percent(a.utilisation()), Percent(b.utilisation()));
  // A report of an earlier release has no energy.
  if (!a.has_energy() || !b.has_energy()) return;
  row("Energy", Joules(a.energy().total()), Joules(b.energy().total()),
      Change(a.energy().total(), b.energy().total()));
  row("Power", Rate(a.watts()) + " W", Rate(b.watts()) + " W",
      Change(a.watts(), b.watts()));
  row("Area", Rate(a.area_mm2()) + " mm2", Rate(b.area_mm2()) + " mm2",
      Change(a.area_mm2(), b.area_mm2()));
  if (!a.has_prefill() || !b.has_prefill()) return;
  row("First token", Duration(a.first_token_seconds()),
      Duration(b.first_token_seconds()),
      Change(a.first_token_seconds(), b.first_token_seconds()));
  row("Tokens/s", Rate(a.tokens_per_second()), Rate(b.tokens_per_second()),
      Change(a.tokens_per_second(), b.tokens_per_second()));
}

std::vector<LayerPair> PairLayers(const Profile& a, const Profile& b) {
  std::map<std::pair<std::string, std::string>, LayerPair> pairs;
  for (const int side : {0, 1}) {
    const Profile& profile = side == 0 ? a : b;
    std::map<std::string, std::string> plans;
    for (const Profile::Plan& plan : profile.plans()) {
      // A node's later products add "#2" and on to its name.
      const std::string& name = plan.name();
      const std::string node = name.substr(0, name.rfind('#'));
      absl::StrAppend(&plans[plans.contains(node) ? node : name], plan.plan(),
                      ";");
    }
    for (const Profile::Layer& layer : profile.layers()) {
      LayerPair& pair = pairs[{layer.name(), layer.op()}];
      pair.title = absl::StrCat(Quoted(layer.name()), " (", layer.op(), ")");
      LayerSide& own = pair.sides[side];
      own = {own.cycles.value_or(0) + layer.cycles(), layer.bound(),
             plans[layer.name()]};
    }
  }
  std::vector<LayerPair> all;
  all.reserve(pairs.size());
  for (auto& [key, pair] : pairs) all.push_back(std::move(pair));
  return all;
}

std::string Remark(const LayerSide& a, const LayerSide& b) {
  if (!a.cycles) return ", only in B";
  if (!b.cycles) return ", only in A";
  return absl::StrCat(a.plans == b.plans ? "" : ", new plan",
                      a.bound == b.bound ? "" : ", now bound by " + b.bound);
}

void AddLayers(std::string& text, std::vector<LayerPair> pairs) {
  const size_t same = std::erase_if(pairs, [](const LayerPair& pair) {
    return pair.sides[0] == pair.sides[1];
  });
  std::ranges::stable_sort(pairs, std::greater(), [](const LayerPair& pair) {
    return std::abs(pair.change());
  });
  if (!pairs.empty()) {
    absl::StrAppendFormat(&text, kRow, "Cycles in A", "Cycles in B", "Change",
                          "Layer");
  }
  for (const LayerPair& pair : pairs) {
    const auto& [a, b] = pair.sides;
    absl::StrAppendFormat(
        &text, kRow, a.cycles ? Grouped(*a.cycles) : "-",
        b.cycles ? Grouped(*b.cycles) : "-",
        (pair.change() > 0 ? "+" : "") + Grouped(pair.change()),
        pair.title + Remark(a, b));
  }
  absl::StrAppend(&text, "Layers that differ: ", pairs.size(), " of ",
                  pairs.size() + same, "\n");
}

using Groups = google::protobuf::RepeatedPtrField<Profile::Rollups::Group>;

// Lists those that differ most.
void AddGroups(std::string& text, std::string_view title, const Groups& a,
               const Groups& b) {
  constexpr int kListed = 8;
  std::map<std::string, std::array<int64_t, 2>> by_name;
  for (const auto& group : a) by_name[group.name()][0] = group.cycles();
  for (const auto& group : b) by_name[group.name()][1] = group.cycles();
  std::erase_if(by_name,
                [](const auto& one) { return one.second[0] == one.second[1]; });
  if (by_name.empty()) return;
  std::vector<std::pair<std::string, std::array<int64_t, 2>>> rows(
      by_name.begin(), by_name.end());
  std::ranges::stable_sort(rows, std::greater(), [](const auto& one) {
    return std::abs(one.second[1] - one.second[0]);
  });
  absl::StrAppendFormat(&text, kRow, "Cycles in A", "Cycles in B", "Change",
                        title);
  for (const auto& [name, cycles] : rows | std::views::take(kListed)) {
    const int64_t change = cycles[1] - cycles[0];
    absl::StrAppendFormat(&text, kRow, Grouped(cycles[0]), Grouped(cycles[1]),
                          (change > 0 ? "+" : "") + Grouped(change),
                          Quoted(name));
  }
  text += "\n";
}

void AddRolledUp(std::string& text, Profile a, Profile b) {
  AddRollups(a);
  AddRollups(b);
  AddGroups(text, "Op type", a.rollups().by_op(), b.rollups().by_op());
  AddGroups(text, "Repeated block", a.rollups().by_block(),
            b.rollups().by_block());
  if (a.rollups().by_module_size() > 1)
    AddGroups(text, "Module", a.rollups().by_module(), b.rollups().by_module());
}

void AddDecisions(std::string& text, std::string_view side, const Profile& one,
                  const Profile& other) {
  for (const std::string& decision : one.decisions()) {
    if (!absl::c_linear_search(other.decisions(), decision))
      absl::StrAppend(&text, "Only in ", side, "    ", decision, "\n");
  }
}

}  // namespace

std::string Diff(const Profile& a, const Profile& b) {
  std::string text;
  AddTotals(text, a, b);
  AddDecisions(text, "A", a, b);
  AddDecisions(text, "B", b, a);
  text += "\n";
  AddRolledUp(text, a, b);
  AddLayers(text, PairLayers(a, b));
  return text;
}

}  // namespace tilewright
