#include <set>

#include "absl/algorithm/container.h"
#include "runtime/sweep/subject.h"
#include "support/text.h"

namespace tilewright {
namespace {

using Named =
    std::vector<std::pair<std::string, std::unique_ptr<SweepSubject>>>;

class SeveralSubjects : public SweepSubject {
 public:
  explicit SeveralSubjects(Named named) : named_(std::move(named)) {}

  std::vector<std::string> axes() const override {
    std::set<std::string> names = {std::string(kModelAxis)};
    for (const auto& [name, subject] : named_)
      std::ranges::move(subject->axes(), std::inserter(names, names.end()));
    return {names.begin(), names.end()};
  }

  std::string DescribeAxes() const override {
    return "a field of the target, or " + QuotedList(axes());
  }

  absl::Status Set(const std::string& axis, const std::string& value,
                   SweepPoint& point) const override {
    if (axis != kModelAxis)
      return absl::c_linear_search(Of(point).axes(), axis)
                 ? Of(point).Set(axis, value, point)
                 : absl::OkStatus();
    point.model = std::ranges::find(named_, value, &Named::value_type::first) -
                  named_.begin();
    // The sizes that the options give may be for another of the models.
    const std::vector<std::string> own = Of(point).axes();
    std::erase_if(point.options.dims, [&](const auto& dim) {
      return !absl::c_linear_search(own, dim.first);
    });
    return absl::OkStatus();
  }

  absl::Status Check(const SweepPoint& point) const override {
    return Of(point).Check(point);
  }
  absl::StatusOr<Profile> Measure(const SweepPoint& point) const override {
    return Of(point).Measure(point);
  }
  std::string Identity(const SweepPoint& point) const override {
    return Of(point).Identity(point);
  }

  std::vector<std::string> warnings() const override {
    std::vector<std::string> all;
    for (const auto& [name, subject] : named_) {
      for (const std::string& warning : subject->warnings())
        all.push_back(absl::StrCat(Quoted(name), ": ", warning));
    }
    return all;
  }

  // None if any model has none.
  Paths files() const override {
    Paths all;
    for (const auto& [name, subject] : named_) {
      if (subject->files().empty()) return {};
      std::ranges::move(subject->files(), std::back_inserter(all));
    }
    return all;
  }

 private:
  const SweepSubject& Of(const SweepPoint& point) const {
    return *named_[point.model].second;
  }

  Named named_;
};

}  // namespace

std::unique_ptr<SweepSubject> SubjectOf(Named named) {
  return std::make_unique<SeveralSubjects>(std::move(named));
}

}  // namespace tilewright
