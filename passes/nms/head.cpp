#include "nms/head.h"

#include <algorithm>

#include "onnxcut/base/remedy.h"

namespace onnxcut::nms {
namespace {

/// One way to read the shapes of the scores and the boxes.
struct Reading {
  ScoreLayout layout;
  bool batched;
  int64_t batch, count, classes;
  int64_t sets = 0;
  bool coordinates_first = false;
};

std::vector<Reading> readings_of_scores(const Ints& s) {
  using enum ScoreLayout;
  if (s.size() == 1) return {{Boxes, false, 1, s[0], 1}};
  if (s.size() == 2) {
    return {{Boxes, true, s[0], s[1], 1}, {BoxesClasses, false, 1, s[0], s[1]}, {ClassesBoxes, false, 1, s[1], s[0]}};
  }
  if (s.size() == 3) return {{BoxesClasses, true, s[0], s[1], s[2]}, {ClassesBoxes, true, s[0], s[2], s[1]}};
  return {};
}

/// A batch of one may be left out.
bool is_batch_of(const Ints& sizes, int64_t batch, Ints one_image) {
  if (batch == 1 && sizes == one_image) return true;
  one_image.insert(one_image.begin(), batch);
  return sizes == one_image;
}

bool fit_boxes(Reading& reading, const Ints& boxes, bool has_background) {
  const auto is = [&](const Ints& one_image) { return is_batch_of(boxes, reading.batch, one_image); };
  for (const int64_t sets : {int64_t{1}, reading.classes, reading.classes - (has_background ? 1 : 0)}) {
    reading.sets = sets;
    if (is({reading.count, 4 * sets}) || is({reading.count, sets, 4})) return true;
  }
  reading.sets = 1;
  reading.coordinates_first = true;
  return is({4, reading.count});
}

Reading choose_reading(const Value* boxes, const Value* scores, ScoreLayout layout, bool has_background) {
  const Ints box_sizes = fixed_sizes(boxes);
  std::vector<Reading> fits;
  for (Reading reading : readings_of_scores(fixed_sizes(scores))) {
    const bool allowed = layout == ScoreLayout::Auto || layout == reading.layout;
    if (allowed && fit_boxes(reading, box_sizes, has_background)) fits.push_back(reading);
  }
  const std::string shapes = cat("boxes ", quote(boxes->name), " of shape ", *boxes->shape(), " and scores ",
                                 quote(scores->name), " of shape ", *scores->shape());
  if (fits.empty()) {
    throw RequestError(shapes,
                       " do not go together: boxes are [batch, n, 4], [batch, 4, n] or [batch, n, classes, 4], ",
                       "and scores [batch, n, classes] or [batch, classes, n], as \"score_layout\" says");
  }
  // An axis of 1 is more likely a batch or a class than a single box.
  const auto is_single_box = [](const Reading& reading) { return reading.count == 1; };
  if (!std::ranges::all_of(fits, is_single_box)) std::erase_if(fits, is_single_box);
  const bool plain = fits[0].batched && fits[0].batch == 1 && fits[0].classes == 1;
  if (fits.size() > 1 && !plain) throw RequestError(shapes, " can be read in two ways; give \"score_layout\"");
  return fits[0];
}

/// [batch, n, channels] from that, or from [batch, channels, n].
Value* by_box(Builder& build, Value* tensor, const Reading& reading, int64_t channels, bool channels_first) {
  Value* numbers = build.cast(tensor, DType::Float32);
  if (!channels_first) return build.reshape(numbers, {reading.batch, reading.count, channels});
  return build.transpose(build.reshape(numbers, {reading.batch, channels, reading.count}), {0, 2, 1});
}

}  // namespace

Ints fixed_sizes(const Value* tensor) {
  std::optional<Ints> sizes = tensor->sizes();
  if (!sizes) {
    throw Remediable<RequestError>(
        cat(quote(tensor->name), " is ", tensor->facts.type, ", but NMS needs a fixed shape"), "Fix the model's inputs",
        remedy::FixInputShapes{});
  }
  if (element_count(*sizes) == 0) throw RequestError(quote(tensor->name), " is empty: ", tensor->facts.type);
  return *sizes;
}

Head head_of(Builder& build, Value* boxes, Value* scores, ScoreLayout layout, bool has_background) {
  const Reading reading = choose_reading(boxes, scores, layout, has_background);
  Head head{.has_batch_axis = reading.batched};
  head.boxes = build.reshape(by_box(build, boxes, reading, 4 * reading.sets, reading.coordinates_first),
                             {reading.batch, reading.count, reading.sets, 4});
  head.scores = by_box(build, scores, reading, reading.classes, reading.layout == ScoreLayout::ClassesBoxes);
  return head;
}

Value* one_for_each_box(Builder& build, const Head& head, Value* tensor, std::string_view what) {
  const int64_t batch = size_of(head.scores, 0), count = size_of(head.scores, 1);
  const Ints sizes = fixed_sizes(tensor);
  const std::vector<Ints> forms{{count}, {count, 1}, {1, count}};
  if (std::ranges::none_of(forms, [&](const Ints& form) { return is_batch_of(sizes, batch, form); })) {
    throw RequestError(what, ' ', quote(tensor->name), " of shape ", *tensor->shape(),
                       " is not one number for each of the ", count, " boxes");
  }
  return build.reshape(build.cast(tensor, DType::Float32), {batch, count, 1});
}

void add_extra(Builder& build, Head& head, std::string name, Value* tensor) {
  const int64_t batch = size_of(head.scores, 0), count = size_of(head.scores, 1);
  Ints sizes = fixed_sizes(tensor);
  if (batch == 1 && (sizes.size() < 2 || sizes[0] != 1)) sizes.insert(sizes.begin(), 1);
  if (sizes.size() < 2 || sizes[0] != batch || (sizes[1] != count && sizes.back() != count)) {
    throw RequestError(quote(tensor->name), " of shape ", *tensor->shape(), " has no row for each of the ", count,
                       " boxes");
  }
  Value* rows = build.reshape(tensor, sizes);
  if (sizes[1] != count) {
    Ints order = iota(std::ssize(sizes));
    std::rotate(order.begin() + 1, order.end() - 1, order.end());
    rows = build.transpose(rows, order);
  }
  head.extras.push_back({std::move(name), rows});
}

}  // namespace onnxcut::nms
