// The Reduce operators, ArgMax and ArgMin.
#include <algorithm>

#include "emit_c/part_writer.h"
#include "onnxcut/ops/views.h"

namespace onnxcut::emit {
namespace {

/// `term` turns an element into what is accumulated, and `finish` the total and the count into the result.
struct ReductionFormula {
  std::string_view accumulation, term = "$0", finish = "$0";
};

ReductionFormula formula_of(const Node& node) {
  using enum Op;
  static const std::map<Op, ReductionFormula> all{{ReduceMax, {"max"}},
                                                  {ReduceMin, {"min"}},
                                                  {ReduceProd, {"mul"}},
                                                  {ReduceSum, {"add"}},
                                                  {ReduceMean, {"add", "$0", "$0 / $1"}},
                                                  {ReduceL1, {"add", "fabs#($0)"}},
                                                  {ReduceL2, {"add", "pow#($0, 2)", "sqrt#($0)"}},
                                                  {ReduceSumSquare, {"add", "pow#($0, 2)"}}};
  return all.at(node.op());
}

class Reduction {
 public:
  Reduction(PartWriter& writer, const Node& node)
      : writer_(writer),
        body_(writer.body()),
        x_(node.input(0)),
        result_(node.output()),
        formula_(formula_of(node)),
        axes_(axes_of(node).value()),
        dtype_(x_->dtype()) {
    for (const int64_t axis : axes_) lengths_.push_back(sizes_of(x_)[axis]);
  }

  std::string element(const Position& at) {
    const std::string total = body_.fresh(PartWriter::stem_of(result_));
    body_.define(total, [&] {
      body_.line(c_type(dtype_), ' ', total, " = ", neutral_element(formula_.accumulation, dtype_), ';');
      if (gains_from_lanes()) return add_in_lanes(total, at);
      body_.loops(lengths_, [&](const Position& along) { add(total, at, along); });
    });
    return finished(total);
  }

  /// With channels first, the inner loop runs over the cells and not over the classes, so that it is vectorized.
  void store() {
    const Ints sizes = sizes_of(result_);
    const int64_t inner = innermost_kept_axis();
    if (inner < 0 || lengths_.size() != 1 || dtype_ == DType::Float16 || !writer_.is_contiguous(x_, inner))
      return writer_.store_elements(result_);
    const auto total = [&](const Position& at) { return writer_.read(result_, at); };
    body_.loops(
        sizes, [&](const Position& at) { writer_.store(result_, at, neutral_element(formula_.accumulation, dtype_)); });
    // Several elements for each load and store of a total.
    constexpr int64_t unroll = 4;
    const auto add_rows = [&](const Index& first, int64_t count) {
      body_.loops(sizes, [&](const Position& at) {
        std::string sum = total(at);
        for (int64_t i = 0; i < count; ++i) sum = body_.let(c_type(dtype_), "partial", with_term(sum, at, {first + i}));
        writer_.store(result_, at, sum);
      });
    };
    body_.loop(lengths_[0] / unroll, [&](const Index& i) { add_rows(i * unroll, unroll); });
    if (lengths_[0] % unroll > 0) add_rows(lengths_[0] / unroll * unroll, lengths_[0] % unroll);
    if (formula_.finish != "$0")
      body_.loops(sizes, [&](const Position& at) { writer_.store(result_, at, finished(total(at))); });
  }

 private:
  static constexpr int64_t lanes = 8;

  /// The last axis of x that is long and not reduced; -1 where there is none.
  int64_t innermost_kept_axis() const {
    int64_t axis = *x_->rank() - 1;
    while (axis >= 0 && (sizes_of(x_)[axis] == 1 || std::ranges::count(axes_, axis) > 0)) --axis;
    return axis;
  }

  /// Compilers may not reorder the maximum of floats, although its order does not matter.
  bool gains_from_lanes() {
    return is_float(dtype_) && (formula_.accumulation == "max" || formula_.accumulation == "min") &&
           lengths_.size() == 1 && lengths_[0] >= 2 * lanes && writer_.is_contiguous(x_, axes_[0]);
  }

  void add_in_lanes(const std::string& total, const Position& at) {
    const std::string partial = body_.fresh("lanes");
    const auto lane = [&](const Index& index) { return cat(partial, '[', index, ']'); };
    body_.line(c_type(dtype_), ' ', partial, '[', lanes, "];");
    body_.loop(lanes, [&](const Index& i) { body_.line(lane(i), " = ", total, ';'); });
    body_.loops({lengths_[0] / lanes, lanes}, [&](const Position& i) { add(lane(i[1]), at, {i[0] * lanes + i[1]}); });
    body_.loop(lengths_[0] % lanes, [&](const Index& i) { add(total, at, {i + lengths_[0] / lanes * lanes}); });
    body_.loop(lanes, [&](const Index& i) {
      body_.line(total, " = ", accumulated(formula_.accumulation, dtype_, total, lane(i)), ';');
    });
  }

  std::string with_term(const std::string& total, const Position& at, const Position& along) {
    Position source = at;
    const bool keeps_axes = std::ssize(at) == x_->rank();
    for (size_t i = 0; i < axes_.size(); ++i) {
      if (!keeps_axes) source.emplace(source.begin() + axes_[i]);
      source[axes_[i]] = along[i];
    }
    const std::string term = substitute(for_type(formula_.term, dtype_), {writer_.read(x_, source)});
    return accumulated(formula_.accumulation, dtype_, total, term);
  }

  void add(const std::string& total, const Position& at, const Position& along) {
    body_.line(total, " = ", with_term(total, at, along), ';');
  }

  std::string finished(const std::string& total) const {
    return substitute(for_type(formula_.finish, dtype_),
                      {total, literal(static_cast<double>(element_count(lengths_)), dtype_)});
  }

  PartWriter& writer_;
  Body& body_;
  const Value *x_, *result_;
  ReductionFormula formula_;
  Ints axes_, lengths_;
  DType dtype_;
};

std::string reduction_obstacle(const Node& node) {
  if (!axes_of(node)) return "its axes are not fixed";
  const ReductionFormula formula = formula_of(node);
  const bool is_plain = formula.term == "$0" && formula.finish == "$0";
  return is_plain || is_float(node.input(0)->dtype()) ? "" : cat("it has no form in C for ", node.input(0)->dtype());
}

std::string arg_extreme(PartWriter& writer, const Value& result, const Position& at) {
  const Node& node = *result.producer();
  const Value* x = node.input(0);
  Body& body = writer.body();
  const int64_t axis = axis_of(node).value();
  const auto element = [&](const Index& index) {
    Position source = at;
    if (std::ssize(at) < x->rank()) source.emplace(source.begin() + axis);
    source[axis] = index;
    return writer.read(x, source);
  };
  const std::string type = c_type(x->dtype()), place = body.fresh(PartWriter::stem_of(&result)),
                    best = body.fresh("best");
  const std::string beats =
      cat(node.op() == Op::ArgMax ? " >" : " <", node.get_int("select_last_index") != 0 ? "= " : " ");
  body.define(place, [&] {
    body.line("int64_t ", place, " = 0;");
    if (sizes_of(x)[axis] < 2) return;
    body.line(type, ' ', best, " = ", element(0), ';');
    body.loop(sizes_of(x)[axis] - 1, [&](const Index& i) {
      const std::string candidate = body.let(type, "x", element(i + 1));
      body.conditional(cat("if (", candidate, beats, best, ')'), [&] {
        // Logits that are large or close may have the same sigmoid, and then the first wins.
        const std::string differs = "if (($0 > -16 && $1 < 8 && $0 - $1 > 0.01f) || sigmoid#($0) > sigmoid#($1)) ";
        body.line(node.attribute(of_sigmoid) ? substitute(for_type(differs, x->dtype()), {candidate, best}) : "", place,
                  " = ", i + 1, ';');
        body.line(best, " = ", candidate, ';');
      });
    });
  });
  return place;
}

}  // namespace

OperatorGenerators reduction_generators() {
  using enum Op;
  return {{.ops = {ReduceL1, ReduceL2, ReduceMax, ReduceMean, ReduceMin, ReduceProd, ReduceSum, ReduceSumSquare},
           .form = Form::Reduction,
           .element = [](PartWriter& writer, const Value& result,
                         const Position& at) { return Reduction(writer, *result.producer()).element(at); },
           .store = [](PartWriter& writer, const Node& node) { Reduction(writer, node).store(); },
           .obstacle = reduction_obstacle},
          {.ops = {ArgMax, ArgMin},
           .form = Form::Reduction,
           .element = arg_extreme,
           .reads = [](const Node& /*node*/, size_t /*operand*/) { return Reads{1, 2}; }}};
}

}  // namespace onnxcut::emit
