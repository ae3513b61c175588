#include "emit_c/part_writer.h"

#include <algorithm>
#include <utility>

#include "analysis/walks.h"
#include "ops/traits.h"

namespace onnxcut::emit {
namespace {

/// Makes `body` the one that is written to, for as long as it lives.
class Entered {
 public:
  Entered(Body*& current, Body& body) : current_(current), outer_(std::exchange(current, &body)) {}
  Entered(const Entered&) = delete;
  Entered& operator=(const Entered&) = delete;
  ~Entered() { current_ = outer_; }

 private:
  Body*& current_;
  Body* outer_;
};

std::string key_of(std::string_view kind, const Value* value, const Position& at) {
  return cat(kind, value->id(), '[', join(at), ']');
}

std::string description_of(const Value* value) {
  return comment(
      cat(value->producer()->op_type(), value->name.empty() ? "" : " '" + value->name + "'", ": ", value->facts.type));
}

bool is_name_or_number(const std::string& expression) { return expression.find_first_of(" ([") == std::string::npos; }

}  // namespace

PartWriter::PartWriter(const Graph& graph, const CFunction& function, SourceFile& file)
    : graph_(graph), function_(function), file_(file), schedule_(schedule(graph)) {}

std::string PartWriter::stem_of(const Value* value) {
  // Exporters name tensors like "/model/head/Add_3_output_0", of which the operator says the most.
  std::string name = identifier(std::string_view(value->name).substr(value->name.rfind('/') + 1));
  const bool says_little = value->name.empty() || name.find_first_of("0123456789") != std::string::npos;
  if (!says_little) return name;
  if (!value->producer()) return "table";
  if (value->index() == 1 && !value->producer()->is({Op::Split}))
    return value->dtype() == DType::Bool ? "is_valid" : "indices";
  std::string words;
  for (const char c : value->producer()->op_type())
    words += cat(c < 'a' && !words.empty() && words.back() >= 'a' ? "_" : "", c);
  return lowercase(words);
}

std::string PartWriter::scratch(std::string_view type, size_t element_bytes, std::string_view stem, int64_t count) {
  const std::string name = cat(stem, '_', ++file_.counter);
  count = std::max<int64_t>(count, 1);
  fields_.push_back({name, cat(type, ' ', name, '[', count, "];"), element_bytes * count});
  return "s->" + name;
}

std::string PartWriter::scratch(DType dtype, std::string_view stem, int64_t count) {
  return scratch(c_type(dtype), byte_size(dtype == DType::Float16 ? DType::Float32 : dtype, {1}), stem, count);
}

std::string PartWriter::read(const Value* value, const Position& at) {
  if (const Tensor* tensor = value->constant()) return read_constant(value, *tensor, at);
  if (buffers_.contains(value)) return read_buffer(value, at);
  const bool is_inline = schedule_.at(value) == Evaluation::Inline;
  const bool is_view = generator_of(*value->producer())->form == Form::View;
  return body_->hoisted(key_of("element ", value, at), depth_of(at), [&](bool is_moved) {
    constexpr size_t longest = 48;
    const std::string expression = is_inline ? evaluate(value, at) : call(value, at);
    const bool deserves_name =
        is_moved || (expression.size() > longest && (!is_view || grouped(expression) != expression));
    return deserves_name && !is_name_or_number(expression)
               ? body_->let(c_type(value->dtype()), stem_of(value), expression)
               : expression;
  });
}

std::string PartWriter::evaluate(const Value* value, const Position& at) {
  const OperatorGenerator& generator = *generator_of(*value->producer());
  if (probe_ && generator.form == Form::Row) probe_->computes_rows = true;
  return generator.element(*this, *value, at);
}

Index PartWriter::read_index(const Value* value, const Position& at, int64_t size) {
  const std::optional<int64_t> place = flatten(at, sizes_of(value)).constant();
  if (place && value->constant()) {
    const int64_t index = value->constant()->ints().at(*place);
    return std::clamp<int64_t>(index < 0 ? index + size : index, 0, size - 1);
  }
  const std::string name = body_->hoisted(key_of(cat("index below ", size, ' '), value, at), depth_of(at), [&](bool) {
    return body_->let("int", "index", substitute("clamp_index($0, $1)", {read(value, at), cat(size)}));
  });
  return Index::variable(name, size, body_->outermost_place(depth_of(at)));
}

std::string PartWriter::read_constant(const Value* value, const Tensor& tensor, const Position& at) {
  const Index place = flatten(at, tensor.shape());
  auto& [elements, table] = constants_[value];
  if (elements.empty()) {
    elements = literals(tensor);
    if (std::ranges::adjacent_find(elements, std::not_equal_to{}) == elements.end()) elements = {elements.at(0)};
  }
  if (elements.size() == 1) return elements[0];
  if (place.constant()) return elements.at(*place.constant());
  if (tensor.dtype() == DType::Int64 && tensor.ints() == iota(tensor.size()))
    return substitute("(int64_t)$0", {cat(place)});
  if (table.empty()) table = add_table(value, elements);
  return cat(table, '[', place, ']');
}

std::string PartWriter::add_table(const Value* value, const Texts& elements) {
  constexpr size_t line_width = 116;
  std::string contents = cat('[', elements.size(), "] = {"), line;
  for (const std::string& element : elements) {
    if (line.size() + element.size() > line_width) contents += cat("\n ", std::exchange(line, {}));
    line += cat(' ', element, ',');
  }
  contents += cat("\n ", line, "\n};");
  const std::string type = c_type(value->dtype());
  const auto [table, is_new] = file_.table_names.emplace(type + contents, cat(stem_of(value), '_', file_.counter + 1));
  if (is_new) {
    ++file_.counter;
    file_.tables.define(table->second, cat("static const ", type, ' ', table->second, contents));
  }
  return table->second;
}

std::string PartWriter::read_buffer(const Value* value, const Position& at) {
  const Index place = flatten(at, sizes_of(value));
  if (probe_) probe_->places.push_back(place);
  const std::string element = cat(buffers_.at(value), '[', place, ']');
  return holds_half_bits_.contains(value) ? cat("from_half(", element, ')') : element;
}

bool PartWriter::is_contiguous(const Value* value, int64_t axis) {
  if (sizes_of(value)[axis] < 2) return false;
  const auto first_place = [&](int64_t index) {
    Position at(sizes_of(value).size());
    at[axis] = index;
    Body discarded(file_.counter);
    const Entered entered(body_, discarded);
    auto outer = std::exchange(probe_, Probe{});
    read(value, at);
    const auto [places, computes_rows] = std::exchange(probe_, std::move(outer)).value();
    return places.empty() || computes_rows ? std::nullopt : places.front().constant();
  };
  const std::optional<int64_t> first = first_place(0), second = first_place(1);
  return first && second && *second - *first == 1;
}

void PartWriter::store(const Value* value, const Position& at, const std::string& expression) {
  if (!value) return;
  body_->line(buffers_.at(value), '[', flatten(at, sizes_of(value)),
              "] = ", holds_half_bits_.contains(value) ? substitute("to_half($0)", {expression}) : expression, ';');
}

void PartWriter::store_elements(const Value* value) {
  const Node& node = *value->producer();
  const auto inner = generator_of(node)->form == Form::Row ? std::optional(row_axis(node)) : std::nullopt;
  body_->loops(sizes_of(value), [&](const Position& at) { store(value, at, evaluate(value, at)); }, inner);
}

std::string PartWriter::call(const Value* value, const Position& at) {
  if (!functions_.contains(value)) add_function(value);
  Texts arguments{"s"};
  for (size_t axis = 0; axis < at.size(); ++axis) {
    if (sizes_of(value)[axis] > 1) arguments.push_back(to_string(at[axis]));
  }
  return cat(functions_.at(value), '(', join(arguments), ')');
}

void PartWriter::add_function(const Value* value) {
  Body body(file_.counter);
  const Entered entered(body_, body);
  Position at;
  Texts parameters;
  for (const int64_t size : sizes_of(value)) {
    at.push_back(body.parameter(size));
    if (size > 1) parameters.push_back(to_string(at.back()));
  }
  std::string result;
  if (schedule_.at(value) == Evaluation::Cached) {
    const Index place = flatten(at, sizes_of(value));
    cache_flags_.push_back(scratch(DType::Bool, "has_" + stem_of(value), count_of(value)));
    const std::string flag = cat(cache_flags_.back(), '[', place, ']');
    result = cat(scratch(value->dtype(), stem_of(value), count_of(value)), '[', place, ']');
    body.conditional(cat("if (!", flag, ')'), [&] {
      body.line(result, " = ", evaluate(value, at), ';');
      body.line(flag, " = 1;");
    });
  } else {
    result = evaluate(value, at);
  }
  std::string text = body.finish(cat("return ", result, ';'));
  std::set<std::string, std::less<>> used;
  collect_identifiers(text, used);
  const std::string name = functions_[value] = body.fresh(stem_of(value));
  std::string head = cat("static ", c_type(value->dtype()), ' ', name, '(', function_.name, "_state *RESTRICT s");
  for (const std::string& parameter : parameters) {
    head += ", int " + parameter;
    if (!used.contains(parameter)) text.insert(0, cat("(void)", parameter, ";\n"));
  }
  define_function(name, value, head + ')', used.contains("s") ? text : "(void)s;\n" + text);
}

void PartWriter::define_function(const std::string& name, const Value* about, const std::string& head,
                                 const std::string& body) {
  code_.define(name, cat(description_of(about), '\n', block(head, body)));
}

void PartWriter::add_step(const Node& node) {
  Values results = results_of(node);
  std::erase_if(results, [this](const Value* result) {
    return !schedule_.contains(result) || schedule_.at(result) != Evaluation::Stored;
  });
  if (results.empty()) return;
  for (const Value* result : results) {
    if (!buffers_.contains(result)) buffers_[result] = scratch(result->dtype(), stem_of(result), count_of(result));
  }
  const Value* source = node.input(0);
  if (is_reshaping(node.op()) && buffers_.contains(source) && buffers_.at(source) == buffers_.at(results[0])) return;
  if (std::ranges::all_of(results, [](const Value* result) { return count_of(result) == 0; })) return;

  Body body(file_.counter);
  const Entered entered(body_, body);
  if (const auto store_all = generator_of(node)->store) {
    store_all(*this, node);
  } else {
    for (const Value* result : results) store_elements(result);
  }
  const std::string name = body.fresh("compute_" + stem_of(results[0]));
  define_function(name, results[0], cat("static void ", name, '(', function_.name, "_state *RESTRICT s)"),
                  body.finish());
  steps_.push_back(name + "(s);");
}

void PartWriter::place_outputs() {
  for (size_t i = 0; i < graph_.outputs().size(); ++i) {
    const Value* output = graph_.outputs()[i];
    const std::string& buffer = buffers_[output] = "s->out." + function_.outputs[i].field;
    if (output->dtype() == DType::Float16) holds_half_bits_.insert(output);
    while (is_reshaping(output->producer()->op()) && !holds_half_bits_.contains(output)) {
      output = output->producer()->input(0);
      if (!output->has_one_consumer() || !schedule_.contains(output) || schedule_.at(output) != Evaluation::Stored)
        break;
      buffers_[output] = buffer;
    }
  }
}

std::string PartWriter::state_declaration(const std::set<std::string, std::less<>>& used, size_t& bytes) const {
  constexpr size_t alignment = 8;  // also the size of a pointer, at most
  Texts lines{cat(function_.name, "_inputs in;"), cat(function_.name, "_outputs out;")};
  bytes = alignment * (std::max<size_t>(function_.inputs.size(), 1) + function_.outputs.size());
  for (const Field& field : fields_) {
    if (!used.contains(field.name)) continue;
    lines.push_back(field.declaration);
    bytes += (field.bytes + alignment - 1) / alignment * alignment;
  }
  return cat(block("typedef struct", join(lines, "\n")), ' ', function_.name, "_state;");
}

size_t PartWriter::write() {
  const Values inputs = graph_.inputs();
  for (size_t i = 0; i < inputs.size(); ++i) {
    buffers_[inputs[i]] = "s->in." + function_.inputs[i].field;
    if (inputs[i]->dtype() == DType::Float16) holds_half_bits_.insert(inputs[i]);
  }
  place_outputs();
  for (const Node* node : graph_.nodes()) add_step(*node);

  std::set<std::string, std::less<>> used;
  collect_identifiers(join(steps_), used);
  const std::string code = code_.text(used, "\n\n");
  const std::string state = function_.name + "_state";
  Texts lines{cat(state, " *const s = (", state, " *)workspace;"), "s->in = *in;", "s->out = *out;"};
  for (const std::string& flags : cache_flags_) {
    if (used.contains(flags.substr(flags.find('>') + 1)))
      lines.push_back(substitute("memset($0, 0, sizeof $0);", {flags}));
  }
  lines.insert(lines.end(), steps_.begin(), steps_.end());
  size_t bytes = 0;
  file_.functions.add(state_declaration(used, bytes));
  file_.functions.add(code + block(signature_of(function_), join(lines, "\n")));
  return bytes;
}

}  // namespace onnxcut::emit
