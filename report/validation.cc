#include "report/validation.h"

#include <algorithm>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "google/protobuf/text_format.h"
#include "report/page.pb.h"

namespace tilewright {
namespace {

#include "report/validation.inc"

std::string_view WorkOf(const Profile& profile) {
  if (profile.has_bound()) return "language models";
  int64_t conv_macs = 0;
  int64_t macs = 0;
  for (const Profile::Layer& layer : profile.layers()) {
    if (layer.op().ends_with("Grad")) return "training";
    macs += layer.macs();
    if (layer.op().find("Conv") != std::string::npos) conv_macs += layer.macs();
  }
  if (macs == 0) return "models with no MACs";
  if (2 * conv_macs > macs)
    return profile.plans_size() > 1 ? "CNNs" : "single convs";
  return profile.plans_size() > 1 ? "models of matmuls" : "single matmuls";
}

}  // namespace

std::string ValidationOf(const Profile& profile) {
  if (profile.tiles() == 0) return "";
  if (profile.preset().empty())
    return "not validated: the target differs from every preset, so no "
           "hardware has been measured for it";
  static const Validation& table = *[] {
    auto* parsed = new Validation();
    CHECK(google::protobuf::TextFormat::ParseFromString(kValidation, parsed));
    return parsed;
  }();
  const std::string_view work = WorkOf(profile);
  const Validation::Check* other = nullptr;
  for (const Validation::Check& check : table.checks()) {
    if (std::ranges::count(check.presets(), profile.preset()) == 0) continue;
    if (check.work() == work)
      return absl::StrCat("for ", work, " on this chip, ", check.result());
    if (other == nullptr) other = &check;
  }
  if (other == nullptr)
    return "not validated: no measurement of this chip has been compared";
  return absl::StrCat("not validated for ", work, " on this chip. For ",
                      other->work(), ", ", other->result());
}

}  // namespace tilewright
