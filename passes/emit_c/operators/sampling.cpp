// Operators that read a window of an image: RoiAlign, MaxPool and GridSample.
#include <algorithm>
#include <array>
#include <span>

#include "emit_c/part_writer.h"
#include "onnxcut/ops/views.h"
#include "ops/pooling.h"
#include "tail/operators.h"

namespace onnxcut::emit {
namespace {

/// Bilinear sampling and averaging are separable, so each bin is a few weighted rows times a few weighted columns. The
/// features are copied with their channels last, each row when a box first needs it, so that the sums are vectorized.
class RoiAlignWriter {
 public:
  RoiAlignWriter(PartWriter& writer, const Node& node)
      : writer_(writer),
        body_(writer.body()),
        node_(node),
        pyramid_(tail::PyramidRoiAlign::of(node)),
        stack_(pyramid_.stacked_sizes()),
        result_(sizes_of(node.output())),
        ratio_(node.get_int("sampling_ratio")) {
    for (size_t axis = 0; axis < 2; ++axis) {
      const int64_t bins = result_[2 + axis], capacity = ratio_ > 0 ? 2 * ratio_ * bins : stack_[2 + axis] + 4 * bins;
      axes_.at(axis) = {writer.scratch("tap", 8, axis == 0 ? "rows" : "columns", capacity),
                        writer.scratch(DType::Int32, axis == 0 ? "first_row" : "first_column", bins + 1), capacity};
    }
    line_ = writer.scratch(DType::Float32, "line", (stack_[3] + result_[3]) * stack_[1]);
    for (const auto& level : pyramid_.levels) {
      copies_.push_back(
          {writer.scratch(DType::Float32, "channels_last", count_of(level.features)),
           writer.scratch(DType::Bool, "has_row", size_of(level.features, 0) * size_of(level.features, 2))});
    }
  }

  void write() {
    for (const Copy& copy : copies_) body_.line(substitute("memset($0, 0, sizeof $0);", {copy.has_row}));
    const int64_t size = element_count({result_.begin() + 1, result_.end()});
    body_.loop(result_[0], [&](const Index& row) {
      const std::string out = body_.fresh("pooled"), is_done = body_.fresh("is_done");
      body_.line("float *const ", out, " = ", writer_.buffer(node_.output()), " + ", row * size, ';');
      body_.line("int ", is_done, " = 0;");
      Texts sides;
      for (int64_t side = 0; side < 4; ++side) {
        const Texts operands{writer_.read(pyramid_.boxes, {row, side}),
                             literal(node_.get_float("spatial_scale"), DType::Float32)};
        sides.push_back(
            body_.let("float", "side", substitute(is_half_pixel(node_) ? "$0 * $1 - 0.5f" : "$0 * $1", operands)));
      }
      const Index image = writer_.read_index(pyramid_.batch_indices, {row}, stack_[0]);
      int64_t first = 0;
      for (size_t level = 0; level < copies_.size(); ++level) {
        const int64_t images = size_of(pyramid_.levels[level].features, 0);
        const std::string within =
            images == 1 ? cat(image, " == ", first) : cat(image, " >= ", first, " && ", image, " < ", first + images);
        const Texts tests{grouped(within), find_taps(level, 0, sides), find_taps(level, 1, sides)};
        body_.conditional(cat("if (", join(std::span(tests).subspan(stack_[0] == 1 ? 1 : 0), " &&\n    "), ')'), [&] {
          pool(level, Index::variable(grouped(to_string(image + -first)), images, body_.depth()), out);
          body_.line(is_done, " = 1;");
        });
        first += images;
      }
      body_.line("/* A row of padding lies outside the image. */");
      body_.line("if (!", is_done, ") memset(", out, ", 0, sizeof(float) * ", size, ");");
    });
  }

 private:
  struct Axis {
    std::string taps, first;
    int64_t capacity = 0;
  };
  struct Copy {
    std::string features, has_row;
  };

  std::string find_taps(size_t level, size_t axis, const Texts& sides) const {
    const auto& [features, top, left, bottom, right] = pyramid_.levels[level];
    const std::string& start = sides[1 - axis];
    const std::string length =
        substitute(is_half_pixel(node_) ? "$1 - $0" : "at_leastf($1 - $0, 1)", {start, sides[3 - axis]});
    const Axis& own = axes_.at(axis);
    return cat("find_taps(",
               join(Texts{own.taps, cat(own.capacity), own.first, cat(result_[2 + axis]), start, length, cat(ratio_),
                          cat(stack_[2 + axis]), cat(axis == 0 ? top : left), cat(sizes_of(features)[2 + axis])}),
               ')');
  }

  void pool(size_t level, const Index& image, const std::string& out) {
    const Value* features = pyramid_.levels[level].features;
    const Ints sizes = sizes_of(features);
    const int64_t channels = sizes[1], height = sizes[2], width = sizes[3];
    const auto& [rows, columns] = axes_;
    const Copy& copy = copies_[level];
    body_.conditional(cat("for (int t = 0; t < ", rows.first, '[', result_[2], "]; ++t)"), [&, &taps = rows.taps] {
      const Index y = body_.let_index("y", taps + "[t].pixel", height), line = image * height + y;
      const std::string flag = cat(copy.has_row, '[', line, ']');
      body_.line("if (", flag, ") continue;");
      body_.line(flag, " = 1;");
      const auto move = [&](const Position& i) {
        body_.line(copy.features, '[', (line * width + i[0]) * channels + i[1],
                   "] = ", writer_.read(features, {image, i[1], y, i[0]}), ';');
      };
      body_.loops({width, channels}, move, writer_.is_contiguous(features, 3) ? 0 : 1);
    });
    body_.line("pool_box(",
               join(Texts{out, cat(channels), cat(result_[2]), cat(result_[3]),
                          cat(copy.features, " + ", image * (height * width * channels)), cat(width * channels), line_,
                          rows.taps, rows.first, columns.taps, columns.first}),
               ");");
  }

  PartWriter& writer_;
  Body& body_;
  const Node& node_;
  tail::PyramidRoiAlign pyramid_;
  Ints stack_, result_;
  int64_t ratio_;
  std::array<Axis, 2> axes_;
  std::vector<Copy> copies_;
  std::string line_;
};

std::string roi_align_obstacle(const Node& node) {
  if (node.get_string("mode") == "max") return "it takes the maximum of its samples";
  return node.output()->dtype() == DType::Float32 ? "" : cat("it has no form in C for ", node.output()->dtype());
}

Reads roi_align_reads(const Node& node, size_t operand) {
  return node.input(operand) == tail::PyramidRoiAlign::of(node).boxes ? Reads{1, 4} : Reads{};
}

/// Runs `write` where the coordinates, which stand for the last axes of x, lie inside it.
void if_inside(PartWriter& writer, const Value* x, Position at, const Texts& coordinates,
               const std::function<void(const std::string& element)>& write) {
  Body& body = writer.body();
  const Ints sizes = sizes_of(x);
  const size_t first = sizes.size() - coordinates.size();
  Texts tests;
  for (size_t i = 0; i < coordinates.size(); ++i)
    tests.push_back(substitute("$0 >= 0 && $0 < $1", {coordinates[i], cat(sizes[first + i])}));
  body.conditional(cat("if (", join(tests, " && "), ')'), [&] {
    for (size_t i = 0; i < coordinates.size(); ++i)
      at[first + i] = body.let_index("pixel", substitute("(int)$0", {coordinates[i]}), sizes[first + i]);
    write(writer.read(x, at));
  });
}

std::string max_pool(PartWriter& writer, const Value& result, const Position& at) {
  Body& body = writer.body();
  const Window window = explicit_window_of(*result.producer()).value();
  const std::string largest = body.fresh("largest");
  body.define(largest, [&] {
    body.line(c_type(result.dtype()), ' ', largest, " = ", neutral_element("max", result.dtype()), ';');
    body.loops(window.kernel, [&](const Position& offset) {
      Texts coordinates;
      for (size_t axis = 0; axis < offset.size(); ++axis) {
        const Index place = at[axis + 2] * window.strides[axis] + offset[axis] * window.dilations[axis];
        coordinates.push_back(body.let("int", "place", cat(place, " - ", window.pads[axis])));
      }
      if_inside(writer, result.producer()->input(0), at, coordinates, [&](const std::string& element) {
        body.line(largest, " = ", accumulated("max", result.dtype(), largest, element), ';');
      });
    });
  });
  return largest;
}

std::string max_pool_obstacle(const Node& node) {
  if (node.output(1) && !node.output(1)->uses().empty()) return "its indices are used";
  return explicit_window_of(node) ? "" : "its padding is automatic";
}

std::string grid_sample(PartWriter& writer, const Value& result, const Position& at) {
  const Node& node = *result.producer();
  Body& body = writer.body();
  const bool is_nearest = node.get_string("mode") == "nearest";
  Texts places;
  for (const int64_t axis : {2, 3}) {
    const Texts operands{writer.read(node.input(1), {at[0], at[2], at[3], 3 - axis}),
                         cat(size_of(node.input(0), axis))};
    std::string place = substitute(
        node.get_int("align_corners") != 0 ? "($0 + 1) / 2 * ($1 - 1)" : "(($0 + 1) * $1 - 1) / 2", operands);
    if (is_nearest) place = substitute("rintf($0)", {place});
    if (node.get_string("padding_mode") == "border")
      place = substitute("at_mostf(at_leastf($0, 0), $1 - 1)", {place, operands[1]});
    places.push_back(body.let("float", "place", place));
  }
  const std::string sum = body.fresh("sample");
  body.define(sum, [&] {
    body.line("float ", sum, " = 0;");
    body.loops(Ints(2, is_nearest ? 1 : 2), [&](const Position& corner) {
      Texts pixels;
      for (size_t i = 0; i < 2; ++i)
        pixels.push_back(body.let("float", "corner", cat("floorf(", places[i], ") + (float)", corner[i])));
      if_inside(writer, node.input(0), at, pixels, [&](const std::string& element) {
        body.line(substitute("$0 += (1 - fabsf($1 - $2)) * (1 - fabsf($3 - $4)) * $5;",
                             {sum, places[0], pixels[0], places[1], pixels[1], element}));
      });
    });
  });
  return sum;
}

std::string grid_sample_obstacle(const Node& node) {
  const bool is_simple = node.input(0)->rank() == 4 && !node.get_string("mode").ends_with("cubic") &&
                         node.get_string("padding_mode") != "reflection" && c_type(node.output()->dtype()) == "float";
  return is_simple ? "" : "only 2-D sampling of floats, linear or nearest and without reflection, has a form in C";
}

}  // namespace

OperatorGenerators sampling_generators() {
  const auto reads_window = [](const Node& /*node*/, size_t /*operand*/) { return Reads{4, 2}; };
  return {{.ops = {Op::RoiAlign, tail::operators().pyramid_roi_align},
           .form = Form::Whole,
           .store = [](PartWriter& writer, const Node& node) { RoiAlignWriter(writer, node).write(); },
           .reads = roi_align_reads,
           .obstacle = roi_align_obstacle},
          {{Op::MaxPool}, Form::Reduction, max_pool, nullptr, reads_window, max_pool_obstacle},
          {{Op::GridSample}, Form::Reduction, grid_sample, nullptr, reads_window, grid_sample_obstacle}};
}

}  // namespace onnxcut::emit
