#include "recipe/schema.h"

namespace onnxcut {
namespace {

using List = Datum::List;
using Map = Datum::Map;

constexpr std::string_view frame = R"({
  "$schema": "http://json-schema.org/draft-07/schema#",
  "title": "onnxcut recipe",
  "type": "object",
  "required": ["steps"],
  "additionalProperties": false,
  "properties": {
    "$schema": {"type": "string"},
    "version": {"const": 1},
    "description": {"type": "string"},
    "params": {"type": "object", "description": "Names and defaults, for ${name}. The user may set them."},
    "steps": {"type": "array", "items": {"$ref": "#/definitions/step"}}
  }
})";

constexpr std::string_view shared_definitions = R"({
  "param": {"type": ["string", "null"], "pattern": "\\$\\{.+\\}"},
  "selector": {
    "type": ["string", "integer", "object"],
    "additionalProperties": false,
    "properties": {
      "name": {"type": ["string", "integer"]},
      "op": {"type": "string"},
      "producer": {"$ref": "#/definitions/selector"},
      "consumer": {"$ref": "#/definitions/selector"},
      "input": {"type": ["integer", "string"]},
      "output": {"type": ["integer", "string"]},
      "nth": {"type": ["integer", "string"]}
    }
  }
})";

Datum reference(std::string_view name) { return Map{{"$ref", cat("#/definitions/", name)}}; }

/// One value of the parameter, or one item of its list.
Datum item_schema(const Parameter& parameter) {
  switch (parameter.kind) {
    case Kind::Flag: return Map{{"type", "boolean"}};
    case Kind::Integer:
    case Kind::Integers:
    case Kind::Number:
    case Kind::Numbers: {
      const bool whole = parameter.kind == Kind::Integer || parameter.kind == Kind::Integers;
      Map schema{{"type", whole ? "integer" : "number"}};
      if (parameter.minimum) schema.push_back({"minimum", *parameter.minimum});
      if (parameter.maximum) schema.push_back({"maximum", *parameter.maximum});
      return schema;
    }
    case Kind::Tensor:
    case Kind::Tensors:
    case Kind::Node:
    case Kind::Nodes: return reference("selector");
    default: break;
  }
  if (!parameter.choices.empty()) return Map{{"enum", Datum::list_of(parameter.choices)}};
  return Map{{"type", List{"string", "integer"}}};
}

bool takes_list(Kind kind) {
  return kind == Kind::Code || kind == Kind::Integers || kind == Kind::Numbers || kind == Kind::Texts ||
         kind == Kind::Rules || kind == Kind::Tensors || kind == Kind::Nodes;
}

Map parameter_schema(const Parameter& parameter) {
  Map schema;
  if (parameter.kind != Kind::Any) {
    List forms{item_schema(parameter), reference("param")};
    if (takes_list(parameter.kind)) forms.emplace_back(Map{{"type", "array"}, {"items", Map{{"anyOf", forms}}}});
    schema.push_back({"anyOf", forms});
  }
  if (parameter.by_name) {
    schema = Map{{"anyOf", List{Map{{"type", "object"}, {"additionalProperties", schema}}, reference("param")}}};
  }
  schema.insert(schema.begin(), {"description", parameter.description});
  if (!parameter.fallback.is_null()) schema.push_back({"default", parameter.fallback});
  return schema;
}

Datum step_schema(const Step& step) {
  Map properties{{"step", Map{{"description", step.summary}}}, {"if", true}, {"comment", true}};
  List required;
  for (const Parameter& parameter : step.parameters) {
    properties.push_back({parameter.name, parameter_schema(parameter)});
    if (parameter.required) required.emplace_back(parameter.name);
  }
  return Map{{"if", Map{{"properties", Map{{"step", Map{{"const", step.name}}}}}}},
             {"then", Map{{"required", required}, {"additionalProperties", false}, {"properties", properties}}}};
}

}  // namespace

Datum value_schema(const Parameter& parameter) {
  List forms{item_schema(parameter)};
  if (takes_list(parameter.kind)) forms.emplace_back(Map{{"type", "array"}, {"items", forms[0]}});
  return Map{{"description", parameter.description}, {"anyOf", forms}};
}

Datum recipe_schema(const Steps& steps) {
  List names;
  List cases;
  for (const Step& step : steps) {
    names.emplace_back(step.name);
    cases.push_back(step_schema(step));
  }
  Map definitions = *parse_json(shared_definitions).as<Map>();
  definitions.push_back({"step", Map{{"type", "object"},
                                     {"required", List{"step"}},
                                     {"properties", Map{{"step", Map{{"enum", names}}}}},
                                     {"allOf", cases}}});
  Map schema = *parse_json(frame).as<Map>();
  schema.push_back({"definitions", definitions});
  return schema;
}

}  // namespace onnxcut
