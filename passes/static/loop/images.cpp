// The nodes of a loop's body that work on an image whose size differs between iterations.
#include <algorithm>

#include "static/loop/iterations.h"

namespace onnxcut {
namespace {

const Shape& shape_of(const Value* value) {
  if (!value || !value->shape()) throw Unsupported("the rank of its result is known only at run time");
  return *value->shape();
}

// The sizes before the last `count`, which must be fixed.
Ints leading_sizes(const Shape& shape, size_t count) {
  if (shape.size() < count) throw Unsupported("its result is not an image");
  return needed(constants({shape.begin(), shape.end() - static_cast<ptrdiff_t>(count)}), "the number of its images");
}

Extent& extent_at(LoopCanvas& canvas, int64_t axis) {
  const int64_t index = axis - std::ssize(canvas.leading);
  if (index < 0 || index > 1 || !is_plain(canvas) || canvas.extents.at(index).picks)
    throw Unsupported("it does not work on an image's rows or columns");
  return canvas.extents.at(index);
}

}  // namespace

LoopCanvas Iterations::resize(const Node& node) {
  const std::string mode = node.get_string("mode");
  const bool is_plain = (mode == "linear" || mode == "cubic") && node.get_int("antialias") == 0 &&
                        node.get_int("exclude_outside") == 0 && !node.attribute("axes") &&
                        node.get_string("keep_aspect_ratio_policy") == "stretch";
  Value* sizes = resize_operands_of(node).sizes;
  if (!is_plain || !sizes || node.input(0)->dtype() != DType::Float32)
    throw Unsupported("only a plain linear or cubic Resize to given sizes can run for all iterations at once");
  const Ints source = needed(node.input(0)->sizes(), "the size of its image");
  LoopCanvas canvas{.resize = &node, .leading = leading_sizes(shape_of(node.output()), 2)};
  if (canvas.leading != leading_sizes(to_dims(source), 2)) throw Unsupported("it resizes more than rows and columns");
  Padded planes =
      Padder::whole(padder_.reshape(stack(node.input(0)), {iterations_.size, -1, source.end()[-2], source.back()}));
  planes.axes[0] = iterations_;
  const Node* row = unreshaped(node.input(0))->producer_if(Op::Gather);
  planes.pads_with_zeros = row && unreshaped(row->input(1)) == counter_;
  canvas.source = padder_.filled_out(planes, 0);
  for (size_t i = 0; i < 2; ++i) {
    Value* length = element(sizes, std::ssize(canvas.leading) + static_cast<int64_t>(i));
    canvas.extents.at(i) = {.length = length, .resized = length, .most = range_of(length).high};
  }
  return canvas;
}

LoopCanvas Iterations::zeros(const Node& node) {
  const auto* fill = node.find<Tensor>("value");
  if (fill && fill->uniform() != 0)
    throw Unsupported("it fills a tensor whose shape differs between iterations, and not with zeros");
  LoopCanvas canvas{.leading = leading_sizes(shape_of(node.output()), 2)};
  for (size_t i = 0; i < 2; ++i)
    canvas.extents.at(i).length = element(node.input(0), std::ssize(canvas.leading) + static_cast<int64_t>(i));
  return canvas;
}

LoopCanvas Iterations::relabeled(const Node& node, LoopCanvas canvas) const {
  const Shape& before = shape_of(node.input(0));
  const Shape& after = shape_of(node.output());
  const int64_t planes = element_count(canvas.leading);
  using Form = LoopCanvas::Form;
  const auto is_one = [](const Dim& size) { return size == 1; };
  if (canvas.form == Form::Images && after.size() >= 2 && std::equal(before.end() - 2, before.end(), after.end() - 2)) {
    canvas.leading = leading_sizes(after, 2);
  } else if (!after.empty() && !after[0].is_constant() && std::all_of(after.begin() + 1, after.end(), is_one)) {
    canvas.form = Form::FlatList;
  } else {
    canvas.leading = leading_sizes(after, 1);
    canvas.form = Form::FlatPlanes;
  }
  if (element_count(canvas.leading) != planes)
    throw Unsupported("it reshapes an image whose size differs between iterations");
  return canvas;
}

LoopCanvas Iterations::defer(const Node& node) const {
  const auto is_image = [this](const Value* input) { return canvas_of(input) != nullptr; };
  const Value* image = *std::ranges::find_if(node.inputs(), is_image);
  LoopCanvas canvas = *canvas_of(image);
  const auto is_per_plane = [&](const Value* input) {
    if (!input || input == image) return true;
    const Ints sizes = input->sizes().value_or(Ints{0});
    if (element_count(sizes) == 1 || sizes.size() < 3) return element_count(sizes) == 1;
    return element_count({sizes.begin(), sizes.end() - 2}) == element_count(sizes) &&
           element_count(sizes) == element_count(canvas.leading);
  };
  const bool keeps_shape = shape_of(node.output()) == shape_of(image);
  if (canvas.form != LoopCanvas::Form::Images || !canvas.source || !keeps_shape ||
      !std::ranges::all_of(node.inputs(), is_per_plane)) {
    throw Unsupported("it combines images whose size differs between iterations");
  }
  canvas.pending.push_back(&node);
  return canvas;
}

// A Gather from the list of all pixels of all planes.
Value* Iterations::read_pixels(const Node& node, LoopCanvas canvas) {
  const auto size = [this](const Extent& extent) {
    return padder_.cast(padder_.with(Op::Max, extent.length, 1), DType::Int64);
  };
  const auto planes = static_cast<double>(element_count(canvas.leading));
  Value* rest = padder_.reshape(padder_.cast(stack(node.input(1)), DType::Int64), {iterations_.size, -1});
  // Mod gives the place that a negative index means too.
  for (size_t axis = 2; axis-- > 0;) {
    Extent& extent = canvas.extents.at(axis);
    Value* place = padder_.op(Op::Mod, {rest, size(extent)});
    extent.picks = padder_.cast(place, DType::Float32);
    rest = padder_.op(Op::Div, {padder_.op(Op::Sub, {rest, place}), size(extent)});
  }
  Value* pixels = sample(padder_, canvas);
  for (const Node* step : canvas.pending) {
    Values inputs;
    for (Value* input : step->inputs()) {
      const bool is_scalar = !input || (!varies(input) && input->rank() == 0);
      inputs.push_back(canvas_of(input) ? pixels
                       : is_scalar      ? padder_.operand(*step, inputs.size())
                                        : padder_.reshape(stack(input), {iterations_.size, -1, 1}));
    }
    pixels = padder_.copy(*step, inputs).output();
  }
  return padder_.op(Op::GatherElements, {pixels, padder_.unsqueeze(padder_.with(Op::Mod, rest, planes), {1})},
                    {{"axis", 1}});
}

LoopCanvas Iterations::crop(const Node& node, LoopCanvas canvas) {
  const SliceOperands operands = needed(slice_operands_of(node), "what it slices");
  for (int64_t i = 0; i < std::ssize(operands.axes); ++i) {
    if (operands.steps[i] != 1) throw Unsupported("it skips pixels");
    Extent& extent = extent_at(canvas, operands.axes[i]);
    extent = cropped(padder_, extent, element(node.input(1), i), element(node.input(2), i));
  }
  return canvas;
}

LoopCanvas Iterations::concat(const Node& node) {
  const int64_t axis = needed(axis_of(node), "its axis");
  std::optional<LoopCanvas> image;
  std::array<Value*, 2> margins{};
  for (const Value* input : node.inputs()) {
    if (!canvas_of(input) || (image && canvas_of(input)->source))
      throw Unsupported("it joins an image to something other than zeros");
    LoopCanvas part = *canvas_of(input);
    Value* length = extent_at(part, axis).length;
    Value*& margin = margins.at(image ? 1 : 0);
    if (part.source) {
      image = part;
    } else {
      margin = margin ? padder_.op(Op::Add, {margin, length}) : length;
    }
  }
  if (!image) throw Unsupported("it joins nothing but zeros");
  extent_at(*image, axis) = surrounded(padder_, extent_at(*image, axis), margins[0], margins[1]);
  return *image;
}

LoopCanvas Iterations::pick(const Node& node, LoopCanvas canvas) {
  const int64_t axis = needed(axis_of(node), "its axis");
  if (canvas.form == LoopCanvas::Form::Images && axis < std::ssize(canvas.leading) && canvas.leading[axis] == 1)
    return relabeled(node, canvas);
  if (node.input(1)->rank() != 1) throw Unsupported("it takes a single row of an image");
  Extent& extent = extent_at(canvas, axis);
  Value* picks = padder_.cast(stack(node.input(1)), DType::Float32);
  extent.picks = padder_.where(padder_.with(Op::Less, picks, 0), padder_.op(Op::Add, {picks, extent.length}), picks);
  return canvas;
}

Value* Iterations::measure(const Node& node, const LoopCanvas& canvas) {
  if (canvas.form != LoopCanvas::Form::Images || canvas.extents[0].picks || canvas.extents[1].picks)
    throw Unsupported("it measures an image that was reshaped");
  Values sizes;
  for (const int64_t size : canvas.leading)
    sizes.push_back(padder_.filled(DType::Int64, {iterations_.size, 1}, static_cast<double>(size)));
  for (const Extent& extent : canvas.extents)
    sizes.push_back(padder_.expand(padder_.cast(extent.length, DType::Int64), {iterations_.size, 1}));
  return padder_.slice(padder_.concat(sizes, 1), {node.get_int("start")}, {node.get_int("end", unbounded)}, {1});
}

void Iterations::lower_image(const Node& node) {
  const LoopCanvas* input = canvas_of(node.input(0));
  const Value* output = node.output();
  const auto finish = [&](Value* stacked) {
    stacks_[output] = padder_.reshape(stacked, with_iterations(needed(output->sizes(), "the shape of its result")));
  };
  const bool has_source = input && input->source;
  const bool are_flat_planes = has_source && input->form == LoopCanvas::Form::FlatPlanes && input->pending.empty();
  const Ints last_axis = {input ? std::ssize(input->leading) : 0};
  if (node.op() == Op::Resize) {
    canvases_[output] = resize(node);
  } else if (node.op() == Op::ConstantOfShape) {
    canvases_[output] = zeros(node);
  } else if (node.op() == Op::Concat) {
    canvases_[output] = concat(node);
  } else if (input && is_reshaping(node.op())) {
    canvases_[output] = relabeled(node, *input);
  } else if (input && node.op() == Op::Slice) {
    canvases_[output] = crop(node, *input);
  } else if (input && node.op() == Op::Shape) {
    finish(measure(node, *input));
  } else if (is_elementwise(node.op())) {
    canvases_[output] = defer(node);
  } else if (node.op() == Op::Gather && has_source && input->form == LoopCanvas::Form::FlatList && axis_of(node) == 0) {
    finish(read_pixels(node, *input));
  } else if (node.op() == Op::ReduceMax && are_flat_planes && axes_of(node) == last_axis) {
    finish(maximum(padder_, *input));
  } else if (node.op() == Op::ArgMax && are_flat_planes && axis_of(node) == last_axis[0] &&
             node.get_int("select_last_index") == 0) {
    finish(first_maximum(padder_, *input));
  } else if (has_source && node.op() == Op::Gather) {
    const LoopCanvas picked = pick(node, *input);
    const auto& [rows, columns] = picked.extents;
    if (rows.picks && columns.picks) {
      finish(paint(padder_, picked, rows.picks->sizes().value()[1], columns.picks->sizes().value()[1]));
    } else {
      canvases_[output] = picked;
    }
  } else {
    throw Unsupported("it works on a tensor whose shape differs between iterations");
  }
}

}  // namespace onnxcut
