#include <algorithm>

#include "ir/roles.h"
#include "nms/detections.h"
#include "onnxcut/base/error.h"
#include "onnxcut/ops/views.h"

namespace onnxcut::nms {
namespace {

/// A model that was made static by hand has no roles yet, and the user has asked us to tell them by type and shape.
bool is_count(const Graph& graph, size_t index) {
  const Value* output = graph.outputs()[index];
  if (output->sizes() != Ints{1}) return false;
  if (find_output(graph, RoleKind::Count)) return graph.ports()[index].role.kind == RoleKind::Count;
  return output->dtype() == DType::Int32;
}

bool is_flag(const Value* output) { return output->dtype() == DType::Bool && element_count(*output->sizes()) == 1; }

/// The usual name for what a detector gives beside boxes, scores and labels.
std::string extra_role(const Ints& sizes, const std::string& own_name) {
  if (sizes.size() == 2) return "keypoint_scores";
  if (sizes.size() == 3) return sizes[2] <= 4 ? "keypoints" : "masks";
  if (sizes.size() == 4) return sizes[1] == 1 ? "masks" : "keypoint_heatmaps";
  return own_name;
}

/// Where an output of this type goes; null for an extra.
Value* Detections::* role_of(const Value* output) {
  const Ints sizes = *output->sizes();
  if (sizes.size() == 1) return is_float(output->dtype()) ? &Detections::scores : &Detections::labels;
  return sizes.size() == 2 && sizes[1] == 4 && is_float(output->dtype()) ? &Detections::boxes : nullptr;
}

struct Roles {
  std::vector<Detections> images;
  std::vector<NamedValue> others;
};

/// The outputs of one image lie together and its boxes come first, so the next image starts at the first boxes
/// after the scores. Keypoint scores may look like boxes, but then follow keypoints of their length.
Roles roles_of(Builder& build) {
  const Graph& graph = build.graph();
  Roles roles{.images = {{}}};
  Values counts;
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    Value* output = graph.outputs()[i];
    const std::string& name = graph.ports()[i].name;
    const Ints sizes = fixed_sizes(output);
    if (output->constant() && sizes == Ints{2} && is_integer(output->dtype())) continue;  // the image's size
    if (is_count(graph, i)) {
      counts.push_back(output);
    } else if (sizes.empty() || is_flag(output) || graph.ports()[i].role.kind == RoleKind::Overflow) {
      roles.others.push_back({name, output, {graph.ports()[i].role.kind}});
    } else {
      Value* Detections::* role = role_of(output);
      const std::vector<NamedValue>& extras = roles.images.back().extras;
      const bool scores_keypoints = !extras.empty() && extras.back().name == "keypoints" && sizes.size() == 2 &&
                                    size_of(extras.back().value, 2) == sizes[1];
      if (role == &Detections::boxes && roles.images.back().scores && roles.images.back().boxes && !scores_keypoints) {
        roles.images.emplace_back();
      }
      Detections& image = roles.images.back();
      Value* batched = build.unsqueeze(output, {0});
      if (role && !(image.*role)) {
        image.*role = batched;
      } else {
        image.extras.push_back({extra_role(sizes, name), batched});
      }
    }
  }
  const auto is_whole = [](const Detections& image) { return image.boxes && image.scores && image.labels; };
  if (counts.size() != roles.images.size() || !std::ranges::all_of(roles.images, is_whole)) {
    throw RequestError(
        "the outputs are not those of a static detector: boxes [K, 4], scores [K], labels [K] and a "
        "count for each image. For a raw head, use the step \"nms\"");
  }
  for (size_t i = 0; i < counts.size(); ++i) roles.images[i].count = counts[i];
  return roles;
}

/// Several images as one batch.
Detections stacked(Builder& build, const std::vector<Detections>& images) {
  const auto stack = [&](const auto& part_of) {
    Values parts;
    for (const Detections& image : images) parts.push_back(std::invoke(part_of, image));
    if (std::ranges::any_of(parts,
                            [&](const Value* part) { return !part || part->facts.type != parts[0]->facts.type; })) {
      throw RequestError("the images' outputs differ in shape, so they cannot form a batch");
    }
    return build.concat(parts, 0);
  };
  Detections batch{stack(&Detections::boxes), stack(&Detections::scores), stack(&Detections::labels),
                   stack(&Detections::count), images[0].extras};
  for (size_t i = 0; i < batch.extras.size(); ++i) {
    batch.extras[i].value =
        stack([i](const Detections& p) { return i < p.extras.size() ? p.extras[i].value : nullptr; });
  }
  return batch;
}

}  // namespace

std::vector<NamedValue> outputs_by_role(Builder& build, OutputLayout layout, bool batch_axis) {
  const Roles roles = roles_of(build);
  std::vector<NamedValue> outputs;
  if (batch_axis || layout != OutputLayout::Separate) {
    outputs = lay_out(build, stacked(build, roles.images), layout, true);
  } else {
    for (size_t i = 0; i < roles.images.size(); ++i) {
      for (const auto& [name, value, role] : lay_out(build, roles.images[i], layout, false, i)) {
        outputs.push_back({roles.images.size() == 1 ? name : cat(name, '_', i), value, role});
      }
    }
  }
  outputs.insert(outputs.end(), roles.others.begin(), roles.others.end());
  return outputs;
}

void add_batch_axis_to_images(Builder& build) {
  for (Value* input : build.graph().inputs()) {
    if (input->rank() != 3 || input->initializer()) continue;
    const std::vector<Use> uses = input->uses();
    Shape& shape = *input->facts.type.shape;
    shape.insert(shape.begin(), 1);
    input->declared = input->facts.type;
    Value* image = build.squeeze(input, {0});
    for (const Use& use : uses) use.node->set_input(use.index, image);
  }
}

}  // namespace onnxcut::nms
