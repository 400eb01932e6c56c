// The Python extension's part for plans, and for what goes where.

#include "python/binding.h"
#include "report/json.h"
#include "runtime/layer_plan.h"

namespace tilewright {

void BindPlanning(nb::module_& module) {
  using Sizes = std::vector<int64_t>;
  auto plan = [](auto layer, const std::string& remote, bool training,
                 const Options& options) {
    layer.remote = Call([&] { return ParseRemoteTensors(remote); });
    return ToJson(Call([&] { return PlanLayer(layer, training, options); }));
  };
  module.def("plan_conv",
             [=](const std::vector<Sizes>& sizes, const std::string& remote,
                 bool training, const Options& options) {
               auto dims = [&](size_t i) {
                 return Dims(sizes.at(i).begin(), sizes.at(i).end());
               };
               const Sizes& counts = sizes.at(0);
               return plan(ConvLayer{counts.at(0), counts.at(1), counts.at(2),
                                     counts.at(3), dims(1), dims(2), dims(3),
                                     dims(4), dims(5)},
                           remote, training, options);
             });
  module.def("plan_matmul", [=](int64_t m, int64_t k, int64_t n, int64_t groups,
                                const std::string& remote, bool training,
                                const Options& options) {
    return plan(MatmulLayer{m, k, n, groups}, remote, training, options);
  });
}

}  // namespace tilewright
