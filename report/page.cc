#include "report/page.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "report/advice.h"
#include "report/completed.h"
#include "report/json.h"

namespace tilewright {
namespace {

#include "report/web.inc"

// Users' names reach a page only in here, and its script shows them as text.
std::string Data(std::string_view id, const google::protobuf::Message& data) {
  return absl::StrCat(
      R"(<script type="application/json" id=")", id, R"(">)",
      absl::StrReplaceAll(ToCompactJson(data), {{"<", "\\u003c"}}),
      "</script>\n");
}

std::string Document(std::string_view data, std::string_view script) {
  return absl::StrReplaceAll(
      k_page_html,
      {{"<!-- style -->", absl::StrCat("<style>\n", k_style_css, "</style>")},
       {"<!-- scripts -->", absl::StrCat(data, "<script>\n", k_widgets_js,
                                         k_charts_js, script, "</script>")}});
}

// No view shows the chips of a prefill.
Profile Shown(const Profile& profile) {
  Profile shown = Completed(profile);
  if (shown.has_prefill()) shown.mutable_prefill()->clear_details();
  return shown;
}

}  // namespace

std::string ToPage(const Profile& profile, const PageExtras& extras) {
  PageNotes notes;
  notes.set_title(extras.title);
  for (const Advice& advice : Advise(profile)) *notes.add_advice() = advice;
  notes.mutable_losses()->Assign(extras.losses.begin(), extras.losses.end());
  return Document(
      absl::StrCat(
          Data("profile", Shown(profile)), Data("notes", notes),
          extras.comparison ? Data("comparison", *extras.comparison) : "",
          extras.curves ? Data("curves", *extras.curves) : ""),
      absl::StrCat(k_tiles_js, k_network_js, k_timeline_js, k_layers_js,
                   k_language_js, k_rollups_js, k_costs_js, k_profile_js));
}

std::string ToPage(const SweepResult& sweep, const std::string& title) {
  PageNotes notes;
  notes.set_title(title);
  return Document(Data("sweep", sweep) + Data("notes", notes), k_sweep_js);
}

}  // namespace tilewright
