#include "fold/fold.h"

#include <algorithm>

#include "eval/evaluate.h"
#include "onnxcut/ops/views.h"
#include "onnxcut/rewrite/rewriter.h"
#include "ops/traits.h"

namespace onnxcut {
namespace {

// Past this, folding would need more memory than the rest of the job, whatever it does to the file's size.
constexpr int64_t most_computed_bytes = int64_t{1} << 30;

// Operators copy their inputs' strings, or write numbers.
int64_t string_bytes(const Node& node) {
  size_t longest = 32;
  for (const Value* input : node.inputs()) {
    if (!input || input->dtype() != DType::String) continue;
    for (const std::string& text : input->constant()->strings()) longest = std::max(longest, text.size());
  }
  return static_cast<int64_t>(longest);
}

// The most room that the outputs can take; nothing where that is not known before running the node.
std::optional<int64_t> most_output_bytes(const Node& node) {
  Dim total = 0;
  for (const Value* output : node.outputs()) {
    if (!output) continue;
    if (!output->shape() || output->dtype() == DType::Undefined) return std::nullopt;
    const int64_t width = output->dtype() == DType::String ? string_bytes(node) : (bit_width(output->dtype()) + 7) / 8;
    total = total + product(*output->shape()) * width;
  }
  return total.bounds().high;
}

int64_t freed_bytes(const Node& node) {
  Values inputs = node.inputs();
  std::erase(inputs, nullptr);
  std::ranges::sort(inputs, {}, &Value::id);
  int64_t total = 0;
  for (auto same = inputs.begin(); same != inputs.end();) {
    const auto next = std::ranges::upper_bound(inputs, (*same)->id(), {}, &Value::id);
    if (std::ssize((*same)->uses()) == next - same) total += static_cast<int64_t>((*same)->constant()->byte_size());
    same = next;
  }
  return total;
}

bool has_constant_inputs(const Node& node) {
  return std::ranges::all_of(node.inputs(), [](const Value* input) { return !input || input->constant(); });
}

// Whether the result would repeat a constant that other nodes still need, as the Transpose of a tied embedding does.
bool copies_shared_constant(const Node& node, int64_t output_bytes) {
  return std::ranges::any_of(node.inputs(), [&](const Value* input) {
    if (!input) return false;
    const auto bytes = static_cast<int64_t>(input->constant()->byte_size());
    // Consumers beside the constant that fold too, such as the Sin and the Cos of a table, do not keep it.
    const auto keeps_it = [&](const Use& use) {
      const bool folds_too = use.node->op() != Op::Return && has_constant_inputs(*use.node) &&
                             &use.node->graph() == &input->graph() && &node.graph() == &input->graph();
      return use.node != &node && !folds_too;
    };
    // Slices of up to half may divide the constant among them, and it then goes.
    const bool is_whole = node.op() == Op::Cast || 2 * output_bytes > bytes;
    return bytes > largest_copied_weight && is_whole && std::ranges::any_of(input->uses(), keeps_it);
  });
}

// A quantized model must stay one, so its converters must still see these.
bool is_quantization(const Node& node) {
  return node.is({Op::DequantizeLinear, Op::QuantizeLinear, Op::DynamicQuantizeLinear});
}

// An Identity that gives one constant a second output's name would come back on saving.
bool renames_constant(const Node& node) {
  return node.op() == Op::Identity && node.input(0)->constant() && &node.input(0)->graph() == &node.graph();
}

Replacement fold_constants(Node& node, Rewriter& build) {
  if (!is_constant_expression(node)) return no_match;
  if (node.op() != Op::Constant) {
    const auto bytes = most_output_bytes(node);
    if (!bytes || (*bytes > most_computed_bytes && !is_reshaping(node.op()) && *bytes > freed_bytes(node)))
      return no_match;
    const int64_t growth = *bytes - freed_bytes(node);
    if (!(copies_shared_constant(node, *bytes) ? build.may_copy(growth) : build.may_grow(growth)))
      return build.decline("the file would grow by ", growth, " bytes");
  }
  const auto tensors = evaluate(build.model(), node);
  if (!tensors) return no_match;
  Values constants;
  for (const Value* output : node.outputs()) {
    constants.push_back(output && !output->uses().empty() ? build.constant(tensors->at(output->index())) : nullptr);
  }
  return constants;
}

Replacement fold_shapes(Node& node, Rewriter& build) {
  if (renames_constant(node)) return no_match;
  Values folded;
  for (const Value* output : node.outputs()) {
    if (!output || !output->facts.elements || output->uses().empty()) continue;
    const auto numbers = known_ints(output);
    const auto sizes = output->sizes();
    if (!numbers || !sizes) continue;
    folded.resize(output->index() + 1);
    folded.back() = build.constant(Tensor::from_ints(output->dtype(), *sizes, *numbers));
  }
  return folded.empty() ? no_match : Replacement(folded);
}

Replacement inline_constant_if(Node& node, Rewriter& build) {
  const Ints condition = known_ints(node.input(0)).value_or(Ints{});
  Graph* branch = condition.size() == 1 ? node.get_graph(condition[0] != 0 ? "then_branch" : "else_branch") : nullptr;
  if (!branch || branch->outputs().size() != node.outputs().size() || !branch->inputs().empty()) return no_match;
  return hoist(*branch, build);
}

}  // namespace

bool is_constant_expression(const Node& node) {
  return has_constant_inputs(node) && !renames_constant(node) && node.subgraphs().empty() && is_standard(node.op()) &&
         !is_quantization(node) && is_deterministic(node);
}

Values hoist(Graph& branch, Rewriter& build) {
  Values results = branch.outputs();
  for (Value* initializer : branch.initializers()) {
    if (initializer->constant()) {
      Value* constant = build.constant(*initializer->constant());
      build.replace(initializer, constant);
      std::ranges::replace(results, initializer, constant);
    } else {
      build.graph().adopt(initializer);
    }
  }
  for (Node* node : branch.nodes()) {
    build.graph().adopt(*node);
    build.touch(*node);
  }
  return results;
}

Rules folding_rules() {
  const auto rule = [](const char* name, const char* equation, std::vector<Op> roots, auto apply) {
    return Rule{name, equation, std::move(roots), apply, Exactness::BitExact, Stage::Fold};
  };
  return {
      rule("fold_shapes", "Shape(x), and arithmetic on it = a constant, where the sizes are known", {}, fold_shapes),
      rule("fold_constants", "f(constants) = a constant, within the size budget", {}, fold_constants),
      rule("inline_constant_if", "If(true, a, b) = a", {Op::If}, inline_constant_if),
  };
}

}  // namespace onnxcut
