
#include <algorithm>

#include "analysis/walks.h"
#include "base/messages.h"
#include "onnxcut/recipe/select.h"
#include "steps/steps.h"
#include "steps/support/operator_names.h"
#include "steps/support/shape_reader.h"
#include "tail/recognize.h"

namespace onnxcut {
namespace {

using Failures = std::vector<std::string>;

std::string is_of_type(const Value& value) {
  return cat(quote(value.name), " is ", printable(to_string(value.facts.type)));
}

void check_static(const Model& model, Failures& failures) {
  Values tensors = model.graph().inputs();
  for (const Node* node : model.graph().all_nodes()) std::ranges::copy(results_of(*node), std::back_inserter(tensors));
  std::erase_if(tensors, [](const Value* value) {
    return value->facts.type.is_static() || (value->producer() && tail::is_in_fixed_shape_nms(*value->producer()));
  });
  if (tensors.empty()) return;
  const Value& first = *tensors.front();
  const std::string what = first.producer()
                               ? cat(describe(*first.producer()), " gives ", printable(to_string(first.facts.type)))
                               : is_of_type(first);
  failures.push_back(cat("the model is not static: ", what, " (", count_of(tensors.size(), "tensor"), " in all)"));
}

void check_operators(const Arguments& arguments, const Model& model, Failures& failures) {
  std::map<std::string, size_t> counts = count_operators(model);
  int64_t total = 0;
  for (const auto& [type, count] : counts) total += static_cast<int64_t>(count);
  if (const auto most = arguments.optional_integer("max_operators"); most && total > *most) {
    failures.push_back(cat("the model has ", count_of(total, "operator"), ", more than ", *most));
  }
  // A ban also covers the bodies of local functions.
  for (const Function& function : model.functions) {
    for (const Node* node : function.body->all_nodes())
      counts[std::string(node->op_type())] += node->op() == Op::Constant ? 0 : 1;
  }
  const std::vector<std::string> banned = arguments.texts("no_ops");
  const std::vector<std::string> allowed = arguments.texts("only_ops");
  for (const auto& [type, count] : counts) {
    const bool is_allowed =
        std::ranges::count(banned, type) == 0 && (!arguments.has("only_ops") || std::ranges::count(allowed, type) > 0);
    if (count > 0 && !is_allowed) failures.push_back(cat("the model has ", count_of(count, printable(type) + " node")));
  }
}

void check_tensors(const Arguments& arguments, Model& model, Failures& failures) {
  const Selection selection(model.graph());
  const auto each_tensor = [&](const std::string& name,
                               const std::function<std::string(const Value&)>& wanted_instead) {
    try {
      for (const Value* tensor : selection.tensors(name)) {
        if (const std::string wanted = wanted_instead(*tensor); !wanted.empty())
          failures.push_back(cat(is_of_type(*tensor), ", not ", wanted));
      }
    } catch (const InputError& error) {
      failures.emplace_back(error.what());
    }
  };
  for (const auto& [name, written] : arguments.entries("shapes")) {
    const Shape shape = ShapeReader().shape(written);
    each_tensor(name, [&](const Value& tensor) {
      return tensor.shape() && has_shape(*tensor.shape(), shape) ? "" : printable(to_string(shape));
    });
  }
  for (const auto& [name, written] : arguments.entries("types")) {
    const DType dtype = *parse_dtype(*written.as<std::string>());
    each_tensor(name, [&](const Value& tensor) { return tensor.dtype() == dtype ? "" : to_string(dtype); });
  }
}

void check_ends(const Arguments& arguments, const Model& model, Failures& failures) {
  for (const auto& [key, names] :
       {std::pair("inputs", names_of(required_inputs(model))), std::pair("outputs", output_names(model.graph()))}) {
    if (!arguments.has(key) || arguments.texts(key) == names) continue;
    failures.push_back(
        cat("the ", key, " are ", quote_some(names, 20), ", not ", quote_some(arguments.texts(key), 20)));
  }
}

/// A misspelt ban never fails, but it cannot be told from the ban of a vendor's operator.
void note_unknown_bans(const Arguments& arguments, StepContext& context) {
  for (const std::string& type : arguments.texts("no_ops")) {
    const std::string near = parse_op(type) == Op::Other ? did_you_mean(type, standard_operator_types()) : "";
    if (!near.empty()) context.note(cat("In 'no_ops', ", quote(type), " is no standard operator", near));
  }
}

void run_assertions(const Arguments& arguments, StepContext& context) {
  note_unknown_bans(arguments, context);
  Model& model = context.model();
  Failures failures;
  if (arguments.flag("static")) check_static(model, failures);
  check_operators(arguments, model, failures);
  check_tensors(arguments, model, failures);
  check_ends(arguments, model, failures);
  if (const auto most = arguments.optional_integer("max_opset"); most && model.opset() > *most) {
    failures.push_back(cat("the opset is ", model.opset(), ", above ", *most));
  }
  if (!failures.empty()) throw RequestError(join(failures, "; "));
}

/// Refuses assertions that could never fail, since they would look like ones that hold.
void check_assertions(const Arguments& arguments) {
  const auto is_given = [&arguments](const char* key) { return arguments.has(key); };
  if (!arguments.flag("static") &&
      std::ranges::none_of(std::initializer_list<const char*>{"no_ops", "only_ops", "shapes", "types", "inputs",
                                                              "outputs", "max_operators", "max_opset"},
                           is_given)) {
    throw InputError("nothing is asserted");
  }
  for (const auto& [name, written] : arguments.entries("shapes")) ShapeReader().shape(written);
  const std::vector<std::string> standard = standard_operator_types();
  for (const std::string& type : arguments.texts("no_ops")) {
    for (const std::string& known : standard) {
      if (type != known && lowercase(type) == lowercase(known))
        throw InputError("'no_ops': ", quote(type), " is spelled ", quote(known));
    }
  }
}

}  // namespace

Steps assert_steps() {
  return {{.name = "assert",
           .summary = "Fail, with exit status 1 and no file, unless the model is as stated",
           .details = "It looks at the model as it stands at this step, and reports all that fails. With `--dry-run`, "
                      "it is a check for your CI. Where a recipe ends with it, and simplifying would then break what "
                      "it says of operators, the model is not simplified.",
           .parameters =
               {{.name = "static",
                 .kind = Kind::Flag,
                 .description = "Every shape is fixed, but within an NMS as `--static` and the `nms` step write it."},
                {.name = "no_ops",
                 .kind = Kind::Texts,
                 .description = "Operator types that must not occur, in subgraphs and functions either.",
                 .constrains_operators = true},
                {.name = "only_ops",
                 .kind = Kind::Texts,
                 .description = "The only types that may occur.",
                 .constrains_operators = true},
                {.name = "shapes",
                 .kind = Kind::Any,
                 .description = "Each tensor's shape; -1 or a word takes any size.",
                 .by_name = true,
                 .keys_are_tensors = true},
                {.name = "types",
                 .kind = Kind::Dtype,
                 .description = "Each tensor's element type.",
                 .by_name = true,
                 .keys_are_tensors = true},
                {.name = "inputs",
                 .kind = Kind::Texts,
                 .description = "The names of all inputs that must be fed, in order."},
                {.name = "outputs", .kind = Kind::Texts, .description = "The names of all outputs, in order."},
                {.name = "max_operators",
                 .kind = Kind::Integer,
                 .description = "As the summary counts them.",
                 .minimum = 0,
                 .constrains_operators = true},
                {.name = "max_opset", .kind = Kind::Integer, .description = "Of the default domain.", .minimum = 1}},
           .example = R"({"step": "assert", "no_ops": ["NonZero", "If"], "shapes": {"boxes": [1, -1, 4]}})",
           .effect = Effect::KeepsResults,
           .run = run_assertions,
           .check = check_assertions,
           .phase = Phase::Assert}};
}

}  // namespace onnxcut
