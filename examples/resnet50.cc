#include "examples/resnet50.h"

#include <cmath>
#include <functional>
#include <numeric>
#include <random>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "onnx/defs/attr_proto_util.h"
#include "onnx/onnx_pb.h"

namespace tilewright {
namespace {

using Ints = std::vector<int64_t>;

class Network {
 public:
  explicit Network(onnx::GraphProto& graph) : graph_(graph) {}

  // Each node has one output, which takes the node's name.
  std::string Node(const std::string& name, const std::string& op,
                   const std::vector<std::string>& inputs,
                   const std::vector<onnx::AttributeProto>& attributes = {}) {
    onnx::NodeProto& node = *graph_.add_node();
    node.set_name(name);
    node.set_op_type(op);
    node.mutable_input()->Assign(inputs.begin(), inputs.end());
    node.add_output(name);
    node.mutable_attribute()->Assign(attributes.begin(), attributes.end());
    return name;
  }

  // Uniform within `spread` of `centre`.
  std::string Weight(const std::string& name, const Ints& shape, float centre,
                     float spread) {
    std::vector<float> values(
        std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies()));
    for (float& value : values) {
      value =
          centre + spread * (static_cast<float>(random_() >> 8) * 0x1p-23F - 1);
    }
    onnx::TensorProto& tensor = *graph_.add_initializer();
    tensor.set_name(name);
    tensor.set_data_type(onnx::TensorProto::FLOAT);
    tensor.mutable_dims()->Assign(shape.begin(), shape.end());
    tensor.set_raw_data(values.data(), values.size() * sizeof(float));
    return name;
  }

  // A conv and its batch norm. The weights' scale keeps the activations'
  // steady.
  std::string Conv(const std::string& name, const std::string& x, int64_t in,
                   int64_t out, int64_t kernel, int64_t stride,
                   float gain = 1) {
    const float spread =
        std::sqrt(6.0F / static_cast<float>(in * kernel * kernel));
    Node(name, "Conv",
         {x, Weight(name + "/weight", {out, in, kernel, kernel}, 0, spread)},
         {onnx::MakeAttribute("strides", Ints(2, stride)),
          onnx::MakeAttribute("pads", Ints(4, kernel / 2))});
    return Node(name + "/norm", "BatchNormalization",
                {name, Weight(name + "/scale", {out}, gain, gain / 10),
                 Weight(name + "/bias", {out}, 0, 0.1F),
                 Weight(name + "/mean", {out}, 0, 0.1F),
                 Weight(name + "/variance", {out}, 1, 0.1F)});
  }

  std::string Relu(const std::string& x) {
    return Node(x + "/relu", "Relu", {x});
  }

  std::string Bottleneck(const std::string& name, const std::string& x,
                         int64_t in, int64_t width, int64_t stride) {
    const std::string shortcut =
        in == 4 * width
            ? x
            : Conv(name + "/downsample", x, in, 4 * width, 1, stride);
    std::string y = Relu(Conv(name + "/conv1", x, in, width, 1, 1));
    y = Relu(Conv(name + "/conv2", y, width, width, 3, stride));
    y = Conv(name + "/conv3", y, width, 4 * width, 1, 1, 0.25F);
    return Relu(Node(name + "/add", "Add", {y, shortcut}));
  }

 private:
  onnx::GraphProto& graph_;
  std::mt19937 random_{50};
};

void Declare(onnx::ValueInfoProto& value, const std::string& name,
             const Ints& shape) {
  value.set_name(name);
  onnx::TypeProto::Tensor& type = *value.mutable_type()->mutable_tensor_type();
  type.set_elem_type(onnx::TensorProto::FLOAT);
  for (const int64_t size : shape)
    type.mutable_shape()->add_dim()->set_dim_value(size);
}

}  // namespace

std::string MakeResNet50() {
  onnx::ModelProto model;
  model.set_ir_version(8);
  model.add_opset_import()->set_version(17);
  onnx::GraphProto& graph = *model.mutable_graph();
  graph.set_name("resnet50");
  Declare(*graph.add_input(), "image", {1, 3, 224, 224});
  Declare(*graph.add_output(), "logits", {1, 1000});

  Network net(graph);
  std::string x = net.Relu(net.Conv("conv1", "image", 3, 64, 7, 2));
  x = net.Node("maxpool", "MaxPool", {x},
               {onnx::MakeAttribute("kernel_shape", Ints(2, 3)),
                onnx::MakeAttribute("strides", Ints(2, 2)),
                onnx::MakeAttribute("pads", Ints(4, 1))});
  int64_t channels = 64;
  const Ints blocks = {3, 4, 6, 3};
  for (size_t layer = 0; layer < blocks.size(); ++layer) {
    const int64_t width = 64 << layer;
    for (int64_t block = 0; block < blocks[layer]; ++block) {
      x = net.Bottleneck(absl::StrCat("layer", layer + 1, ".", block), x,
                         std::exchange(channels, 4 * width), width,
                         layer > 0 && block == 0 ? 2 : 1);
    }
  }
  x = net.Node("flatten", "Flatten",
               {net.Node("avgpool", "GlobalAveragePool", {x})});
  const std::string weight =
      net.Weight("fc/weight", {channels, 1000}, 0, 0.02F);
  net.Node("logits", "Gemm",
           {x, weight, net.Weight("fc/bias", {1000}, 0, 0.1F)});
  return model.SerializeAsString();
}

}  // namespace tilewright
