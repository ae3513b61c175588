#include "legalize/format.h"

#include "legalize/legalize.h"
#include "legalize/workarounds.h"
#include "recipe/schema.h"

namespace onnxcut {
namespace legalization {
namespace {

Parameter count(std::string name, std::string description) {
  return {.name = std::move(name), .kind = Kind::Integer, .description = std::move(description), .minimum = 1};
}

Parameter flag(std::string name, std::string description) {
  return {.name = std::move(name), .kind = Kind::Flag, .description = std::move(description)};
}

Parameter max_opset() {
  return {.name = "max_opset",
          .kind = Kind::Integer,
          .description = "The newest opset that it reads.",
          .minimum = oldest_opset};
}

Parameter ops() {
  return {.name = "ops",
          .kind = Kind::Any,
          .description = "The allowed operators, each with its limits; false takes one away.",
          .by_name = true};
}

}  // namespace

std::vector<Parameter> release_parameters() { return {max_opset(), ops()}; }

std::vector<Parameter> target_parameters() {
  std::vector<std::string> workaround_names;
  for (const Workaround& workaround : workarounds()) workaround_names.push_back(workaround.name);
  return {{.name = "$schema"},
          {.name = "version", .kind = Kind::Integer, .description = "Of this format.", .minimum = 1, .maximum = 1},
          {.name = "name", .description = "For messages; by default the file's name."},
          {.name = "description", .description = "One line."},
          {.name = "extends", .description = "A built-in target, or a file relative to this one, to start from."},
          flag("static_shapes", "Every shape must be fixed; true unless given."),
          flag("dynamic_batch", "True if the batch size may be symbolic even so."),
          flag("post_processing", "False if it takes networks only, so that a detector must be split."),
          flag("narrows_int64", "True if it computes int64 in 32 bits, so that every value must fit them."),
          count("max_rank", "The highest rank of any tensor."),
          {.name = "types", .kind = Kind::Texts, .description = "The element types that computed tensors may have."},
          max_opset(),
          ops(),
          {.name = "releases",
           .kind = Kind::Any,
           .description = "The changes that hold from a release of the toolchain on, such as \"10.3\".",
           .by_name = true},
          {.name = "workarounds",
           .kind = Kind::Texts,
           .description = "Faults to avoid, besides those of the extended target.",
           .choices = workaround_names}};
}

std::vector<Parameter> limit_parameters(std::string_view type) {
  std::vector<Parameter> parameters{
      flag("network_only", "It is allowed in the network, but not in a detector's post-processing."),
      count("max_rank", "In place of the target's."),
      {.name = "types", .kind = Kind::Texts, .description = "In place of the target's."},
      {.name = "forms", .kind = Kind::Any, .description = "A node must fit one of these."}};
  if (type == "TopK") {
    parameters.insert(parameters.end(),
                      {count("max_k", "The largest K."),
                       flag("stable", "Of equal values, the lower index comes first; true unless given.")});
  }
  if (type == "NonMaxSuppression") {
    parameters.insert(parameters.end(), {count("max_boxes", "The most boxes that it looks at."),
                                         flag("single_class", "It takes one image and one class at a time.")});
  }
  return parameters;
}

std::vector<Parameter> form_parameters() {
  return {{.name = "attributes", .kind = Kind::Any, .description = "The values that each may have.", .by_name = true},
          {.name = "inputs", .kind = Kind::Any, .description = "The limits of each, or false if it must be omitted."},
          count("max_outputs", "The later ones must be omitted.")};
}

std::vector<Parameter> input_parameters() {
  return {flag("constant", "It must be a constant."),
          {.name = "value", .kind = Kind::Number, .description = "It must be a constant that holds only this."},
          {.name = "types", .kind = Kind::Texts, .description = "The element types that it may have."},
          {.name = "ranks", .kind = Kind::Integers, .description = "The ranks that it may have.", .minimum = 0}};
}

std::vector<std::string> standard_operator_names() {
#define ONNXCUT_NAME(name) #name,
  return {ONNXCUT_STANDARD_OPERATORS(ONNXCUT_NAME)};
#undef ONNXCUT_NAME
}

}  // namespace legalization

Datum target_schema() {
  using namespace legalization;
  using Map = Datum::Map;
  const auto object_of = [](const std::vector<Parameter>& parameters, const Datum& type, Map properties = {}) {
    for (const Parameter& parameter : parameters) {
      if (parameter.kind != Kind::Any) properties.push_back({parameter.name, value_schema(parameter)});
    }
    return Map{{"type", type}, {"additionalProperties", false}, {"properties", properties}};
  };
  const auto list_of = [](const Datum& item) { return Map{{"type", "array"}, {"items", item}}; };
  const auto map_of = [](const Datum& entry) { return Map{{"type", "object"}, {"additionalProperties", entry}}; };
  const Datum object_or_flag = Datum::List{"object", "boolean"};
  const Datum form = object_of(form_parameters(), "object",
                               {{"attributes", map_of(list_of(Map{{"type", Datum::List{"number", "string"}}}))},
                                {"inputs", list_of(object_of(input_parameters(), object_or_flag))}});
  const auto limits_of = [&](std::string_view type) {
    return object_of(limit_parameters(type), object_or_flag, {{"forms", list_of(form)}});
  };
  const Datum names =
      Map{{"anyOf", Datum::List{Map{{"enum", Datum::list_of(standard_operator_names())}}, Map{{"pattern", "\\."}}}}};
  const Datum ops =
      Map{{"type", "object"},
          {"propertyNames", names},
          {"properties", Map{{"TopK", limits_of("TopK")}, {"NonMaxSuppression", limits_of("NonMaxSuppression")}}},
          {"additionalProperties", limits_of({})}};
  const Datum release = object_of(release_parameters(), "object", {{"ops", Map{{"$ref", "#/properties/ops"}}}});
  Map schema = object_of(target_parameters(), "object", {{"ops", ops}, {"releases", map_of(release)}});
  schema.insert(schema.begin(), {{"$schema", "http://json-schema.org/draft-07/schema#"}, {"title", "onnxcut target"}});
  return schema;
}

}  // namespace onnxcut
