// Operators that compute a whole row at a time: Softmax, CumSum and MatMul.
#include <algorithm>

#include "emit_c/part_writer.h"
#include "onnxcut/ops/views.h"

namespace onnxcut::emit {
namespace {

/// The row of a result that a position lies in.
class Row {
 public:
  Row(PartWriter& writer, const Value& result, const Position& at)
      : writer_(writer), result_(result), axis_(row_axis(*result.producer())), wanted_(at[axis_]), start_(at) {
    start_[axis_] = 0;
  }

  int64_t length() const { return sizes_of(&result_)[axis_]; }
  const Position& start() const { return start_; }
  std::string element(const Index& index) const { return cat(name_, '[', index, ']'); }

  std::string read(const Value* x, const Index& index) const {
    Position at = start_;
    at[axis_] = index;
    return writer_.read(x, at);
  }

  /// Runs `fill` outside the loop over the row, and returns the element that was asked for.
  std::string compute(const Body::Write& fill) {
    Body& body = writer_.body();
    name_ = body.hoisted(cat("row ", result_.id(), '[', join(start_), ']'), depth_of(start_), [&](bool /*is_moved*/) {
      constexpr int64_t longest_on_stack = 128;
      const std::string type = c_type(result_.dtype());
      name_ = body.fresh(PartWriter::stem_of(&result_));
      body.define(name_, [&] {
        if (length() <= longest_on_stack) {
          body.line(type, ' ', name_, '[', length(), "];");
        } else {
          body.line(type, " *const ", name_, " = ", writer_.scratch(result_.dtype(), "row", length()), ';');
        }
        fill();
      });
      return name_;
    });
    return element(wanted_);
  }

 private:
  PartWriter& writer_;
  const Value& result_;
  int64_t axis_;
  Index wanted_;
  Position start_;
  std::string name_;
};

std::string softmax(PartWriter& writer, const Value& result, const Position& at) {
  const Node& node = *result.producer();
  Body& body = writer.body();
  Row row(writer, result, at);
  return row.compute([&] {
    const std::string largest = body.fresh("largest"), total = body.fresh("total");
    const auto for_each = [&](std::string_view statement) {
      body.loop(row.length(), [&](const Index& i) {
        body.line(substitute(for_type(statement, result.dtype()), {row.element(i), largest, total}));
      });
    };
    body.line(c_type(result.dtype()), ' ', largest, " = -INFINITY, ", total, " = 0;");
    body.loop(row.length(), [&](const Index& i) { body.line(row.element(i), " = ", row.read(node.input(0), i), ';'); });
    for_each("$1 = at_least#($1, $0);");
    if (node.op() == Op::Softmax) {
      for_each("$2 += $0 = exp#($0 - $1);");
      for_each("$0 /= $2;");
    } else {
      for_each("$2 += exp#($0 -= $1);");
      body.line(substitute(for_type("$0 = log#($0);", result.dtype()), {total}));
      for_each("$0 -= $2;");
    }
  });
}

std::string softmax_obstacle(const Node& node) {
  const Ints sizes = sizes_of(node.input(0));
  const bool spans_axes = node.opset() < 13 && element_count({sizes.begin() + *axis_of(node) + 1, sizes.end()}) > 1;
  return spans_axes ? "before opset 13 it spans several axes" : "";
}

std::string cum_sum(PartWriter& writer, const Value& result, const Position& at) {
  const Node& node = *result.producer();
  Body& body = writer.body();
  Row row(writer, result, at);
  return row.compute([&] {
    const std::string total = body.fresh("total");
    body.line(c_type(result.dtype()), ' ', total, " = 0;");
    body.loop(row.length(), [&](const Index& i) {
      const Index index = node.get_int("reverse") != 0 ? i * -1 + (row.length() - 1) : i;
      const std::string add =
          cat(total, " = ", accumulated("add", result.dtype(), total, row.read(node.input(0), index)), ';');
      const std::string keep = cat(row.element(index), " = ", total, ';');
      body.line(node.get_int("exclusive") != 0 ? cat(keep, '\n', add) : cat(add, '\n', keep));
    });
  });
}

/// A copy of one matrix of `b`, and the name of a flag that says whether all of it is finite.
std::pair<std::string, std::string> copy_matrix(PartWriter& writer, const Value* b, const Position& first) {
  Body& body = writer.body();
  const Ints sizes = sizes_of(b);
  const int64_t height = sizes[sizes.size() - 2], width = sizes.back();
  const std::string both = body.hoisted(cat("matrix ", b->id(), '[', join(first), ']'), depth_of(first), [&](bool) {
    const std::string matrix = writer.scratch(b->dtype(), "matrix", height * width),
                      is_finite = body.fresh("is_finite");
    body.define(is_finite, [&] {
      body.loops({height, width}, [&](const Position& i) {
        Position at = first;
        std::ranges::copy(i, at.end() - 2);
        body.line(matrix, '[', i[0] * width + i[1], "] = ", writer.read(b, at), ';');
      });
      body.line("int ", is_finite, " = 1;");
      body.loop(height * width, [&](const Index& i) {
        body.line(is_finite, " &= ", for_type("fabs#(", b->dtype()), matrix, '[', i, "]) < INFINITY;");
      });
    });
    return cat(matrix, ' ', is_finite);
  });
  return {both.substr(0, both.find(' ')), both.substr(both.find(' ') + 1)};
}

// A row of the product is a weighted sum of the rows of b. Weights of zero are skipped: in pasting a mask, most are.
std::string mat_mul(PartWriter& writer, const Value& result, const Position& at) {
  const Value *a = result.producer()->input(0), *b = result.producer()->input(1);
  Body& body = writer.body();
  Row row(writer, result, at);
  return row.compute([&] {
    Position in_b = broadcast_to_operand(row.start(), sizes_of(b));
    in_b[in_b.size() - 2] = 0;
    const std::pair<std::string, std::string> copy = copy_matrix(writer, b, in_b);
    body.loop(row.length(), [&](const Index& i) { body.line(row.element(i), " = 0;"); });
    body.loop(sizes_of(a).back(), [&](const Index& k) {
      Position in_a = broadcast_to_operand(row.start(), sizes_of(a));
      in_a.back() = k;
      const std::string weight = body.let(c_type(a->dtype()), "weight", writer.read(a, in_a));
      body.conditional(cat("if (", weight, " != 0 || !", copy.second, ')'), [&] {
        body.loop(row.length(), [&](const Index& i) {
          body.line(row.element(i), " += ", weight, " * ", copy.first, '[', k * row.length() + i, "];");
        });
      });
    });
  });
}

std::string mat_mul_obstacle(const Node& node) {
  return is_float(node.input(0)->dtype()) ? "" : "it multiplies integers";
}

}  // namespace

int64_t row_axis(const Node& node) {
  const int64_t rank = node.output()->rank().value();
  if (node.op() == Op::MatMul) return rank - 1;
  return node.op() == Op::CumSum ? normalize_axis(known_ints(node.input(1)).value().at(0), rank).value()
                                 : axis_of(node).value();
}

OperatorGenerators row_generators() {
  const auto cum_sum_obstacle = [](const Node& node) {
    return std::string(known_ints(node.input(1)) ? "" : "its axis is not fixed");
  };
  return {{.ops = {Op::LogSoftmax, Op::Softmax}, .form = Form::Row, .element = softmax, .obstacle = softmax_obstacle},
          {.ops = {Op::CumSum}, .form = Form::Row, .element = cum_sum, .obstacle = cum_sum_obstacle},
          {.ops = {Op::MatMul}, .form = Form::Row, .element = mat_mul, .obstacle = mat_mul_obstacle}};
}

}  // namespace onnxcut::emit
