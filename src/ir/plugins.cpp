#include "ir/plugins.h"

#include <algorithm>

namespace onnxcut {
namespace {

struct PluginRows {
  Plugin plugin;
  std::string type;
  std::vector<std::string> domains;
  std::vector<AttributeDefault> defaults;
};

const std::vector<PluginRows>& table() {
  static const std::vector<PluginRows> all = [] {
    const std::vector<std::string> nvidia{"TRT", "trt.plugins", ""}, open_mmlab{"mmdeploy", "mmcv", ""};
    const std::vector<AttributeDefault> batched{{"caffeSemantics", 1}, {"clipBoxes", 1}, {"scoreBits", 16}};
    return std::vector<PluginRows>{
        {Plugin::EfficientNms,
         "EfficientNMS_TRT",
         nvidia,
         {{"background_class", -1}, {"box_coding", 0}, {"class_agnostic", 0}, {"score_activation", 0}}},
        {Plugin::BatchedNms, "BatchedNMS_TRT", nvidia, batched},
        {Plugin::BatchedNmsDynamic, "BatchedNMSDynamic_TRT", nvidia, batched},
        {Plugin::MmdeployNms, "TRTBatchedNMS", open_mmlab, {{"background_label_id", 0}, {"clip_boxes", 1}}},
        {Plugin::MmcvRoiAlign,
         "MMCVRoiAlign",
         open_mmlab,
         {{"aligned", 1}, {"output_height", 7}, {"output_width", 7}, {"sampling_ratio", 0}, {"spatial_scale", 1.0F}}},
    };
  }();
  return all;
}

}  // namespace

std::vector<OperatorRow> plugin_operators() {
  std::vector<OperatorRow> rows;
  for (const PluginRows& each : table()) {
    for (const std::string& domain : each.domains) {
      // The standard's opset does not bear on a plugin. One that was rebuilt with other operands must still load.
      rows.push_back({{.domain = domain,
                       .type = each.type,
                       .opset = domain.empty() ? INT32_MAX : 1,
                       .traits = Trait::PostProcessing,
                       .arity = {1, 0, Arity::many},
                       .defaults = each.defaults}});
    }
  }
  return rows;
}

std::optional<Plugin> plugin_of(Op op) {
  if (op < Op::FirstRegistered) return std::nullopt;
  const Operator& row = operator_of(op);
  const auto found = std::ranges::find(table(), row.type, &PluginRows::type);
  if (found == table().end() || std::ranges::count(found->domains, row.domain) == 0) return std::nullopt;
  return found->plugin;
}

std::vector<Op> operators_of(std::initializer_list<Plugin> plugins) {
  std::vector<Op> ops;
  for (const Plugin plugin : plugins) {
    const PluginRows& each = *std::ranges::find(table(), plugin, &PluginRows::plugin);
    for (const std::string& domain : each.domains) ops.push_back(find_operator(domain, each.type));
  }
  return ops;
}

bool has_published_operands(const Node& node) {
  const std::optional<Plugin> plugin = plugin_of(node.op());
  const size_t most_inputs = plugin == Plugin::EfficientNms ? 3 : 2;
  size_t outputs = plugin == Plugin::MmcvRoiAlign ? 1 : 4;
  if (plugin == Plugin::MmdeployNms) outputs = node.get_int("return_index") != 0 ? 3 : 2;
  return node.input(1) && node.inputs().size() <= most_inputs && node.outputs().size() == outputs;
}

}  // namespace onnxcut
