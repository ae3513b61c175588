// TopK, compaction and NMS.
#include "emit_c/part_writer.h"
#include "onnxcut/infer/range.h"
#include "onnxcut/ops/views.h"
#include "tail/operators.h"

namespace onnxcut::emit {
namespace {

/// Runs `write` for each list along `axis`, which it may index with the function that it gets.
void for_each_list(Body& body, Ints sizes, int64_t axis,
                   const std::function<void(const std::function<Position(const Index&)>&)>& write) {
  sizes[axis] = 1;
  body.loops(sizes, [&](const Position& list) {
    write([&](const Index& index) {
      Position at = list;
      at[axis] = index;
      return at;
    });
  });
}

std::string read_scalar(PartWriter& writer, const Value* value) {
  return value ? writer.read(value, Position(*value->rank())) : "0.0f";
}

/// Whether a key and its index fit one 64-bit entry of a heap.
bool has_narrow_keys(const Value* keys) {
  if (is_float(keys->dtype())) return keys->dtype() != DType::Float64;
  const ValueRange range = range_of(keys);
  return keys->dtype() == DType::Int32 || (range.low >= INT32_MIN && range.high <= INT32_MAX);
}

/// Wide keys are rare and their lists short, so an insertion sort serves.
void top_k_by_insertion(PartWriter& writer, const Node& node, int64_t axis, int64_t k) {
  Body& body = writer.body();
  const Value* keys = node.input(0);
  const std::string best = writer.scratch(keys->dtype(), "best", k + 1),
                    places = writer.scratch(DType::Int32, "places", k + 1);
  const std::string beats = cat(node.get_int("largest") != 0 ? "$1 > " : "$1 < ", "$2[$0 - 1]",
                                is_float(keys->dtype()) ? " || ($1 == $1 && $2[$0 - 1] != $2[$0 - 1])" : "");
  for_each_list(body, sizes_of(keys), axis, [&](const auto& at) {
    body.loop(sizes_of(keys)[axis], [&](const Index& i) {
      const Texts names{body.fresh("place"),
                        body.let(c_type(keys->dtype()), "key", writer.read(keys, at(i))),
                        best,
                        places,
                        to_string(i),
                        cat(k)};
      body.line(substitute("int $0 = $4 < $5 ? $4 : $5;", names));
      body.conditional(substitute(cat("for (; $0 > 0 && (", beats, "); --$0)"), names),
                       [&] { body.line(substitute("$2[$0] = $2[$0 - 1];\n$3[$0] = $3[$0 - 1];", names)); });
      body.line(substitute("$2[$0] = $1;\n$3[$0] = $4;", names));
    });
    body.loop(k, [&](const Index& i) {
      writer.store(node.output(0), at(i), cat(best, '[', i, ']'));
      writer.store(node.output(1), at(i), cat(places, '[', i, ']'));
    });
  });
}

void top_k(PartWriter& writer, const Node& node) {
  Body& body = writer.body();
  const Value *keys = node.input(0), *values = node.output(0), *indices = node.output(1);
  const int64_t axis = node.op() == Op::TopK ? axis_of(node).value() : node.get_int("axis");
  const int64_t k = sizes_of(values ? values : indices)[axis];
  if (!has_narrow_keys(keys)) return top_k_by_insertion(writer, node, axis, k);
  const bool largest = node.get_int("largest") != 0, is_real = is_float(keys->dtype());
  const std::string to_key = is_real ? (largest ? "float_key($0)" : "float_key(-$0)")
                                     : (largest ? "(uint32_t)$0 ^ 0x80000000u" : "(uint32_t)$0 ^ 0x7fffffffu");
  const std::string from_key = is_real
                                   ? (largest ? "float_of_key($0)" : "-float_of_key($0)")
                                   : (largest ? "($1)(int32_t)($0 ^ 0x80000000u)" : "($1)(int32_t)($0 ^ 0x7fffffffu)");
  const std::string best = writer.scratch(DType::UInt64, "best", k);
  for_each_list(body, sizes_of(keys), axis, [&](const auto& at) {
    const std::string size = body.fresh("size");
    body.line("int ", size, " = 0;");
    body.loop(sizes_of(keys)[axis], [&](const Index& i) {
      body.line("offer(", best, ", &", size, ", ", k, ", entry(", substitute(to_key, {writer.read(keys, at(i))}), ", ",
                i, "));");
    });
    body.line("sort_offered(", best, ", ", k, ");");
    body.loop(k, [&](const Index& i) {
      writer.store(values, at(i), substitute(from_key, {cat("entry_key(", best, '[', i, "])"), c_type(keys->dtype())}));
      writer.store(indices, at(i), cat("entry_index(", best, '[', i, "])"));
    });
  });
}

/// The results of a selection, filled row by row.
class SelectedRows {
 public:
  SelectedRows(PartWriter& writer, const Node& node, int64_t capacity, std::function<Position(const Index&)> at)
      : writer_(writer), node_(node), capacity_(capacity), at_(std::move(at)), count_(writer.body().fresh("count")) {
    writer.body().line("int ", count_, " = 0;");
  }

  const std::string& count() const { return count_; }
  std::string has_room() const { return cat(count_, " < ", capacity_); }

  void append(const std::string& index, bool is_valid) {
    const Position at = at_(capacity_ > 1 ? Index::variable(count_, capacity_, writer_.body().depth()) : 0);
    writer_.store(node_.output(0), at, index);
    writer_.store(node_.output(1), at, is_valid ? "1" : "0");
    writer_.body().line("++", count_, ';');
  }

 private:
  PartWriter& writer_;
  const Node& node_;
  int64_t capacity_;
  std::function<Position(const Index&)> at_;
  std::string count_;
};

void compact(PartWriter& writer, const Node& node) {
  Body& body = writer.body();
  const tail::Compact compact = tail::Compact::of(node);
  for_each_list(body, sizes_of(compact.mask), compact.axis, [&](const auto& at) {
    SelectedRows rows(writer, node, compact.capacity, at);
    for (const bool wanted : {true, false}) {
      body.loop(sizes_of(compact.mask)[compact.axis], [&](const Index& i) {
        const std::string test = substitute(wanted ? "$0" : "!$0", {grouped(writer.read(compact.mask, at(i)))});
        body.conditional(cat("if (", rows.has_room(), " && ", test, ')'), [&] { rows.append(to_string(i), wanted); });
      });
    }
  });
}

/// One list of candidates for NMS. The callbacks take a candidate's number.
struct Candidates {
  int64_t count = 0, capacity = 0;
  bool center_boxes = false;
  const Value* iou_threshold = nullptr;
  /// Calls its argument with the score and the number of each candidate that takes part.
  std::function<void(const std::function<void(const std::string&, const Index&)>&)> scan;
  std::function<std::string(const Index&, const Index& side)> box;
  std::function<std::string(const Index&)> label;
};

// The candidates wait in a heap, so only those that are looked at are sorted, and only their boxes are decoded.
void suppress(PartWriter& writer, const Candidates& candidates, SelectedRows& rows) {
  Body& body = writer.body();
  const std::string heap = writer.scratch(DType::UInt64, "candidates", candidates.count),
                    waiting = body.fresh("waiting");
  const std::string kept = writer.scratch(DType::Float32, "kept_boxes", 5 * candidates.capacity);
  const std::string classes = writer.scratch(DType::Int32, "kept_classes", candidates.capacity);
  if (candidates.count > 0) {
    body.line("int ", waiting, " = 0;");
    candidates.scan([&](const std::string& score, const Index& number) {
      body.line(heap, '[', waiting, "++] = entry(float_key(", score, "), ", number, ");");
    });
    body.line("make_heap(", heap, ", ", waiting, ");");
    body.conditional(cat("while (", waiting, " > 0 && ", rows.has_room(), ')'), [&] {
      const std::string best = body.fresh("best"), box = body.fresh("box");
      body.line("const int ", best, " = entry_index(pop_heap(", heap, ", &", waiting, "));");
      body.line("float ", box, "[4];");
      const Index number = Index::variable(best, candidates.count, body.depth());
      body.loop(4, [&](const Index& side) { body.line(box, '[', side, "] = ", candidates.box(number, side), ';'); });
      const Texts arguments{kept,
                            classes,
                            rows.count(),
                            cat(candidates.capacity),
                            box,
                            candidates.center_boxes ? "1" : "0",
                            candidates.label(number),
                            read_scalar(writer, candidates.iou_threshold)};
      body.conditional(cat("if (keep_box(", join(arguments), "))"), [&] { rows.append(best, true); });
    });
  }
  body.conditional(cat("while (", rows.has_room(), ')'), [&] { rows.append("0", false); });
}

/// Hands the score on if it passes the test, in which $0 is the score.
void if_passes(PartWriter& writer, const std::string& score, const std::string& test,
               const std::function<void(const std::string&)>& take) {
  const std::string name = writer.body().let("float", "score", score);
  writer.body().conditional(cat("if (", name, test, ')'), [&] { take(name); });
}

void bounded_nms(PartWriter& writer, const Node& node) {
  Body& body = writer.body();
  const tail::BoundedNms nms = tail::BoundedNms::of(node);
  const Ints sizes = sizes_of(nms.scores);
  for_each_list(body, sizes, 2, [&](const auto& at) {
    Candidates candidates{sizes[2], nms.capacity, nms.center_boxes, nms.iou_threshold};
    candidates.scan = [&](const auto& take) {
      body.loop(sizes[2], [&](const Index& i) {
        const auto consider = [&] {
          const std::string score = writer.read(nms.scores, at(i));
          // Without any threshold, NaN takes part like -inf.
          if (nms.admits_minus_infinity()) return take(substitute("at_leastf(-INFINITY, $0)", {score}), i);
          const std::string test = nms.score_threshold ? " > " + grouped(read_scalar(writer, nms.score_threshold))
                                                       : " >= " + literal(*nms.score_floor, DType::Float32);
          if_passes(writer, score, test, [&](const std::string& name) { take(name, i); });
        };
        if (!nms.valid) return consider();
        const std::string is_valid = writer.read(nms.valid, broadcast_to_operand(at(i), sizes_of(nms.valid)));
        body.conditional(substitute("if ($0)", {is_valid}), consider);
      });
    };
    candidates.box = [&](const Index& i, const Index& side) { return writer.read(nms.boxes, {at(i)[0], i, side}); };
    candidates.label = [](const Index& /*i*/) { return "0"; };
    SelectedRows rows(writer, node, nms.capacity, at);
    suppress(writer, candidates, rows);
  });
}

// One pass in the order of the scores of all classes gives the same rows as an NMS for each class and a TopK.
void combined_nms(PartWriter& writer, const Node& node) {
  Body& body = writer.body();
  const tail::CombinedNms nms = tail::CombinedNms::of(node);
  const Ints sizes = sizes_of(nms.scores);
  const int64_t columns = sizes[2];
  body.loop(sizes[0], [&](const Index& image) {
    Candidates candidates{sizes[1] * columns, nms.capacity, false, nms.iou_threshold};
    candidates.scan = [&](const auto& take) {
      const auto consider = [&](const Position& i) {
        if_passes(writer, writer.read(nms.scores, {image, i[0], i[1]}),
                  " > " + grouped(read_scalar(writer, nms.score_threshold)),
                  [&](const std::string& score) { take(score, i[0] * columns + i[1]); });
      };
      body.loops({sizes[1], columns}, consider, writer.is_contiguous(nms.scores, 1) ? 0 : 1);
    };
    candidates.box = [&](const Index& i, const Index& side) {
      return writer.read(nms.boxes, {image, i / columns, size_of(nms.boxes, 2) > 1 ? i % columns : 0, side});
    };
    candidates.label = [&](const Index& i) {
      return nms.labels ? substitute("(int32_t)$0", {writer.read(nms.labels, {image, i})}) : to_string(i % columns);
    };
    SelectedRows rows(writer, node, nms.capacity, [&](const Index& row) { return Position{image, row}; });
    suppress(writer, candidates, rows);
  });
}

Reads nms_reads(const Node& node, size_t operand) {
  const bool is_bounded = node.op() == tail::operators().bounded_nms;
  if (operand == 0) return {selected_share * static_cast<double>(is_bounded ? size_of(node.input(1), 1) : 1)};
  if (operand == 2)
    return {is_bounded ? static_cast<double>(count_of(node.input(1))) /
                             std::max(1.0, static_cast<double>(count_of(node.input(2))))
                       : selected_share};
  return {operand == 1 ? 1.0 : 2.0};
}

}  // namespace

OperatorGenerators selection_generators() {
  const tail::Operators& tail = tail::operators();
  const auto reads_twice = [](const Node& /*node*/, size_t /*operand*/) { return Reads{2, 2}; };
  return {{.ops = {Op::TopK, tail.stable_top_k}, .form = Form::Whole, .store = top_k},
          {.ops = {tail.compact}, .form = Form::Whole, .store = compact, .reads = reads_twice},
          {.ops = {tail.bounded_nms}, .form = Form::Whole, .store = bounded_nms, .reads = nms_reads},
          {.ops = {tail.combined_nms}, .form = Form::Whole, .store = combined_nms, .reads = nms_reads}};
}

}  // namespace onnxcut::emit
