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

}  // namespace

std::vector<Parameter> target_parameters() {
  std::vector<std::string> workaround_names;
  for (const Workaround& workaround : workarounds()) workaround_names.push_back(workaround.name);
  return {{.name = "$schema"},
          {.name = "version", .kind = Kind::Integer, .description = "Of this format.", .minimum = 1, .maximum = 1},
          {.name = "name", .description = "For messages; by default the file's name."},
          {.name = "description", .description = "One line."},
          {.name = "extends", .description = "A built-in target, or a file relative to this one, to start from."},
          flag("static_shapes", "Every shape must be fixed; true unless given."),
          flag("post_processing", "False if it takes networks only, so that a detector must be split."),
          {.name = "max_opset",
           .kind = Kind::Integer,
           .description = "The newest opset that it reads.",
           .minimum = oldest_opset},
          count("max_rank", "The highest rank of any tensor."),
          {.name = "types", .kind = Kind::Texts, .description = "The element types that computed tensors may have."},
          {.name = "ops",
           .kind = Kind::Any,
           .description = "The allowed operators, each with its limits; false takes one away.",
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
      {.name = "types", .kind = Kind::Texts, .description = "In place of the target's."}};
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
  const auto limits_of = [&](std::string_view type) {
    return object_of(limit_parameters(type), Datum::List{"object", "boolean"});
  };
  const Datum names =
      Map{{"anyOf", Datum::List{Map{{"enum", Datum::list_of(standard_operator_names())}}, Map{{"pattern", "\\."}}}}};
  const Datum ops =
      Map{{"type", "object"},
          {"propertyNames", names},
          {"properties", Map{{"TopK", limits_of("TopK")}, {"NonMaxSuppression", limits_of("NonMaxSuppression")}}},
          {"additionalProperties", limits_of({})}};
  Map schema = object_of(target_parameters(), "object", {{"ops", ops}});
  schema.insert(schema.begin(), {{"$schema", "http://json-schema.org/draft-07/schema#"}, {"title", "onnxcut target"}});
  return schema;
}

}  // namespace onnxcut
