// The steps that rewrite by the user's own pattern.
#include <algorithm>
#include <utility>

#include "base/messages.h"
#include "edit/pattern/replacement.h"
#include "infer/signature.h"
#include "onnxcut/infer/infer.h"
#include "onnxcut/ops/views.h"
#include "onnxcut/passes/pattern.h"
#include "steps/steps.h"
#include "steps/support/checked_edit.h"
#include "steps/support/literals.h"
#include "steps/support/shape_reader.h"

namespace onnxcut {
namespace {

double number_in(const Datum& written) {
  if (!written.number()) throw InputError("takes a number");
  return *written.number();
}

/// "min", "max" and "one_of", which hold for constants and attributes alike: why the numbers fail it, or nothing.
using NumbersCondition = std::function<std::string(const Tensor&)>;

NumbersCondition numbers_condition(const std::string& key, const Datum& written) {
  if (key == "min" || key == "max") {
    return [is_min = key == "min", bound = number_in(written)](const Tensor& tensor) -> std::string {
      if (!is_plain(tensor.dtype())) return "is no number";
      // As the tensor would store it, so that 0.1 is at most 0.1.
      const double limit =
          is_float(tensor.dtype()) ? Tensor::from_doubles(tensor.dtype(), {}, {bound}).doubles().front() : bound;
      const auto is_within = [&](double number) { return is_min ? number >= limit : number <= limit; };
      return std::ranges::all_of(tensor.doubles(), is_within)
                 ? ""
                 : cat(is_min ? "is not at least " : "is not at most ", bound);
    };
  }
  std::vector<Tensor> choices;
  for (const Datum& choice : key == "one_of" ? written.items() : Datum::List{written})
    choices.push_back(tensor_from(choice, DType::Undefined));
  return [choices, text = to_json(written, -1), key](const Tensor& tensor) {
    const auto is_it = [&tensor](const Tensor& choice) {
      if (!is_plain(choice.dtype()) || !is_plain(tensor.dtype())) return choice == tensor;
      const auto as_stored = [&](const Tensor& some) {
        return is_float(tensor.dtype()) ? Tensor::from_doubles(DType::Float32, some.shape(), some.doubles()).doubles()
                                        : some.doubles();
      };
      if (choice.rank() == 0)
        return tensor.size() > 0 && std::ranges::count(as_stored(tensor), as_stored(choice).front()) == tensor.size();
      return choice.size() == tensor.size() && as_stored(choice) == as_stored(tensor);
    };
    return std::ranges::any_of(choices, is_it) ? "" : cat(key == "one_of" ? "is none of " : "is not ", text);
  };
}

std::optional<Tensor> as_tensor(const AttributeValue& value) {
  if (const auto* whole = std::get_if<int64_t>(&value)) return Tensor::of<int64_t>({}, {*whole});
  if (const auto* real = std::get_if<float>(&value)) return Tensor::of<float>({}, {*real});
  if (const auto* text = std::get_if<std::string>(&value)) return Tensor::from_strings({}, {*text});
  if (const auto* wholes = std::get_if<Ints>(&value)) return Tensor::of({std::ssize(*wholes)}, *wholes);
  if (const auto* reals = std::get_if<std::vector<float>>(&value)) return Tensor::of({std::ssize(*reals)}, *reals);
  if (const auto* tensor = std::get_if<Tensor>(&value)) return *tensor;
  return std::nullopt;
}

Pattern::AttributeCondition attribute_condition(const std::string& key, const Datum& written) {
  return [holds = numbers_condition(key, written)](const AttributeValue* value) {
    const std::optional<Tensor> tensor = value ? as_tensor(*value) : std::nullopt;
    return tensor ? holds(*tensor) : "has no value to compare";
  };
}

Pattern::TensorCondition shape_condition(const Datum& written) {
  return [shape = ShapeReader().shape(written)](const Value& value) {
    return value.shape() && has_shape(*value.shape(), shape) ? ""
                                                             : printable(cat("is ", value.facts.type, ", not ", shape));
  };
}

Pattern::TensorCondition tensor_condition(const std::string& key, const Datum& written) {
  if (key == "shape") return shape_condition(written);
  if (key == "constant") {
    if (!written.as<bool>()) throw InputError("takes true or false");
    return [wanted = *written.as<bool>()](const Value& value) -> std::string {
      if (constant_of(value).has_value() == wanted) return {};
      return wanted ? "is not constant" : "is constant";
    };
  }
  if (key == "type") {
    const auto dtype = written.as<std::string>() ? parse_dtype(*written.as<std::string>()) : std::nullopt;
    if (!dtype) throw InputError("takes an element type");
    return [dtype](const Value& value) {
      return value.dtype() == *dtype ? "" : cat("is ", value.dtype(), ", not ", *dtype);
    };
  }
  if (key == "rank") {
    return [rank = number_in(written)](const Value& value) {
      return value.rank() == rank ? "" : printable(cat("is ", value.facts.type, ", not of rank ", rank));
    };
  }
  if (key == "readers") {
    return [count = number_in(written)](const Value& value) -> std::string {
      std::set<const Node*> readers;
      for (const Use& use : value.uses()) {
        readers.insert(use.node);
        if (static_cast<double>(readers.size()) > count) return cat("has more readers than ", count);
      }
      return static_cast<double>(readers.size()) == count
                 ? ""
                 : cat("has ", count_of(readers.size(), "reader"), ", not ", count);
    };
  }
  return [holds = numbers_condition(key, written)](const Value& value) {
    const std::optional<Tensor> tensor = constant_of(value);
    return tensor ? holds(*tensor) : "is not constant";
  };
}

void add_conditions(Pattern& pattern, const std::string& name, const Datum& conditions) {
  const bool is_attribute = name.starts_with('@');
  std::vector<std::string> keys{"value", "one_of", "min", "max"};
  if (!is_attribute) keys.insert(keys.end(), {"constant", "type", "rank", "shape", "readers"});
  if (!conditions.as<Datum::Map>()) throw InputError(R"(takes an object, such as {"max": 1})");
  for (const Datum::Entry& entry : *conditions.as<Datum::Map>()) {
    if (std::ranges::count(keys, entry.key) == 0)
      throw InputError("unknown key ", quote(entry.key), suggest(entry.key, keys));
    if (is_attribute) {
      pattern.where_attribute(name.substr(1),
                              in_place(quote(entry.key), [&] { return attribute_condition(entry.key, entry.value); }));
    } else {
      pattern.where(name, in_place(quote(entry.key), [&] { return tensor_condition(entry.key, entry.value); }));
    }
  }
}

Pattern pattern_of(const Arguments& arguments) {
  Pattern pattern = in_place("'pattern'", [&] { return Pattern(arguments.text("pattern")); });
  in_place("'replacement'", [&] { check_replacement(pattern, arguments.text("replacement")); });
  for (const Datum::Entry& entry : arguments.entries("where")) {
    in_place("'where': " + quote(entry.key), [&] { add_conditions(pattern, entry.key, entry.value); });
  }
  if (arguments.flag("ignore_other_attributes")) pattern.ignore_other_attributes();
  return pattern.tolerance(arguments.number("tolerance"));
}

void rewrite_matches(const Arguments& arguments, StepContext& context) {
  const Pattern pattern = pattern_of(arguments);
  Miss nearest;
  const size_t count = replace_matches(context.model(), pattern, arguments.text("replacement"), &nearest);
  const std::optional<int64_t> expected = arguments.optional_integer("matches");
  if (count == 0 && expected != 0 && !arguments.flag("optional")) {
    if (nearest.reason.empty())
      throw RequestError("nothing matches: the model has no ", quote(pattern.root().op_type()), " node");
    throw RequestError("nothing matches; the nearest candidate missed ", nearest.reason);
  }
  if (expected && count > 0 && std::cmp_not_equal(count, *expected))
    throw RequestError("the pattern matches ", count_of(count, "time"), ", not ", *expected);
  context.note(cat("Rewrote ", count_of(count, "place"), " ending in ", printable(pattern.root().op_type()), '.'));
}

Rule rule_of(const Arguments& arguments) {
  const Pattern pattern = pattern_of(arguments);
  Rule rule = in_place("'replacement'", [&] {
    return replacement_rule(arguments.text("name"), pattern, arguments.text("replacement"));
  });
  if (arguments.flag("exact")) rule.exactness = Exactness::BitExact;
  return rule;
}

/// Those that `pattern_of` reads, around a step's own.
std::vector<Parameter> pattern_parameters(const std::vector<Parameter>& own) {
  std::vector<Parameter> parameters{
      {.name = "pattern", .kind = Kind::Code, .description = "What to find, in ONNX text.", .required = true},
      {.name = "replacement",
       .kind = Kind::Code,
       .description = "What to put there. Its inputs are tensors of the pattern, by name.",
       .required = true},
      {.name = "where",
       .kind = Kind::Any,
       .description = "Conditions on a tensor of the pattern, or an @attribute.",
       .by_name = true},
      {.name = "ignore_other_attributes",
       .kind = Kind::Flag,
       .description = "Match whatever the attributes are that the pattern does not mention.",
       .fallback = false},
      {.name = "tolerance",
       .kind = Kind::Number,
       .description = "How far, relatively, a float may lie from the pattern's.",
       .fallback = 1e-6,
       .minimum = 0}};
  parameters.insert(parameters.begin() + 3, own.begin(), own.end());
  return parameters;
}

Step rewrite_step() {
  return {
      .name = "rewrite",
      .summary = "Replace every match of your own pattern",
      .details =
          "See [patterns](recipes.md#patterns). Subgraphs are searched too, and what is put in is not matched again. "
          "Where nothing matches, the error says how the nearest candidate missed.",
      .parameters = pattern_parameters(
          {{.name = "matches",
            .kind = Kind::Integer,
            .description = "Fail unless there are just so many.",
            .minimum = 0},
           {.name = "optional", .kind = Kind::Flag, .description = "No match is no error.", .fallback = false}}),
      .example = R"json({
  "step": "rewrite",
  "pattern": "(x) => (y) { y = LeakyRelu<alpha = @a>(x) }",
  "where": {"@a": {"max": 0.1}},
  "replacement": "(x) => (y) { y = Relu(x) }"
})json",
      .run = checked_edit(rewrite_matches),
      .check = [](const Arguments& arguments) { pattern_of(arguments); }};
}

Step add_rule_step() {
  return {
      .name = "add_rule",
      .summary = "Give the simplifier a rule of your own, for all later steps",
      .details =
          "See [your own rules](recipes.md#your-own-rules). The rule must keep results, and a run in which it fires "
          "is verified.",
      .parameters =
          pattern_parameters({{.name = "name", .description = "For the summary, and for --skip.", .required = true},
                              {.name = "exact",
                               .kind = Kind::Flag,
                               .description = "It keeps every bit, so --exact runs it too.",
                               .fallback = false}}),
      .example = R"json({
  "step": "add_rule",
  "name": "drop_abs_of_exp",
  "pattern": "(x) => (y) { e = Exp(x) y = Abs(e) }",
  "replacement": "(e) => (e) {}"
})json",
      .effect = Effect::KeepsResults,
      .run = [](const Arguments& /*arguments*/, StepContext& context) { infer_shapes(context.model()); },
      .infers = true,
      .added_rule = rule_of};
}

}  // namespace

Steps rewrite_steps() { return {rewrite_step(), add_rule_step()}; }

}  // namespace onnxcut
