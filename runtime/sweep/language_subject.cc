#include "absl/strings/str_join.h"
#include "runtime/language/language_model.h"
#include "runtime/language/programs.h"
#include "runtime/sweep/subject.h"

namespace tilewright {
namespace {

class LanguageSubject : public SweepSubject {
 public:
  explicit LanguageSubject(LanguageSource source)
      : source_(std::move(source)) {}

  std::vector<std::string> axes() const override {
    std::vector<std::string> names;
    for (const LanguageOptionRow& row : LanguageOptionTable())
      names.emplace_back(row.name);
    return names;
  }

  std::string DescribeAxes() const override {
    return absl::StrJoin(axes(), ", ") + " or a field of the target";
  }

  absl::Status Set(const std::string& axis, const std::string& value,
                   SweepPoint& point) const override {
    return std::ranges::find(LanguageOptionTable(), axis,
                             &LanguageOptionRow::name)
        ->Set(value, point.language);
  }

  absl::Status Check(const SweepPoint& point) const override {
    return SetUp(source_.decoder().facts(), point.options, point.language)
        .status();
  }

  absl::StatusOr<Profile> Measure(const SweepPoint& point) const override {
    ABSL_ASSIGN_OR_RETURN(
        const auto model,
        LanguageModel::Create(source_, point.options, point.language));
    return model.Estimate();
  }

  Paths files() const override { return source_.files(); }

  std::string Identity(const SweepPoint& point) const override {
    std::string text = stamp_;
    for (const LanguageOptionRow& row : LanguageOptionTable()) {
      if (row.count != nullptr)
        absl::StrAppend(&text, (point.language.*row.count).value_or(0), " ");
    }
    if (const std::optional<CacheType>& type = point.language.kv_cache)
      absl::StrAppend(
          &text, type->index(), " ",
          std::visit([](auto one) { return static_cast<int>(one); }, *type));
    return text;
  }

  std::vector<std::string> warnings() const override {
    return source_.decoder().facts().warnings;
  }

 private:
  LanguageSource source_;
  std::string stamp_ = StampOf(source_.files());
};

}  // namespace

std::unique_ptr<SweepSubject> SubjectOf(LanguageSource source) {
  return std::make_unique<LanguageSubject>(std::move(source));
}

}  // namespace tilewright
