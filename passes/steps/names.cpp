// Steps that change names, order and descriptions, and no number.
#include <algorithm>
#include <map>
#include <unordered_map>
#include <utility>

#include "base/messages.h"
#include "io/header_fields.h"
#include "onnxcut/recipe/select.h"
#include "recipe/editor.h"
#include "recipe/repeats.h"
#include "steps/steps.h"
#include "steps/support/ports.h"

namespace onnxcut {
namespace {

/// What one entry of a renaming makes of a name that it has matched.
std::string new_name(const Datum::Entry& entry, const std::string& old) {
  const std::string& replacement = *entry.value.as<std::string>();
  const auto pattern = entry.key == old ? std::nullopt : NamePattern::parse(entry.key);
  std::string name = pattern ? pattern->replace(old, replacement) : replacement;
  if (name.empty()) throw InputError(quote(old), " would have no name");
  return name;
}

/// Renames all at once, so that two may swap; the first entry that matches a name has its way. Returns the old names.
template <class Item>
std::unordered_map<Item*, std::string> rename_all(const Datum::Map& entries, NameIndex& index,
                                                  const std::function<std::vector<Item*>(const std::string&)>& find) {
  std::unordered_map<Item*, std::string> names;
  for (const Datum::Entry& entry : entries) {
    for (Item* item : find(entry.key)) names.emplace(item, new_name(entry, item->name));
  }
  for (auto& [item, name] : names) {
    std::swap(item->name, name);
    index.add(item);
    index.release(name);
  }
  return names;
}

/// Saving would keep clashing names apart with a number, which is not what was asked. An inner tensor may yield to an
/// input or an output, though, since nothing outside depends on it.
void refuse_clashes(Editor& editor, const std::unordered_map<Value*, std::string>& old_names) {
  const auto old_name = [&](Value* value) { return old_names.contains(value) ? old_names.at(value) : value->name; };
  const auto is_end = [](const Value* value) { return value->is_input() || value->is_output(); };
  const auto yields = [&](Value* one, Value* to) { return !is_end(one) && is_end(to) && one->name == old_name(one); };
  std::set<std::string> given;
  for (const auto& [value, name] : old_names) given.insert(value->name);
  for (const std::string& name : given) {
    const Values bearers = editor.tensors_named(name);
    for (Value* other : bearers) {
      Value* first = bearers.front();
      if (old_name(first) == old_name(other) || yields(first, other) || yields(other, first)) continue;
      throw RequestError(quote(old_name(first)), " and ", quote(old_name(other)), " would both be named ", quote(name));
    }
  }
}

void rename(const Arguments& arguments, StepContext& context) {
  Graph& graph = context.model().graph();
  Editor& editor = context.editor();
  editor.set_local(true);
  const std::string& scope = arguments.text("only");
  // Nodes may go by their results, so they are selected while those still have their old names.
  std::map<std::string, std::vector<Node*>> nodes;
  for (const Datum::Entry& entry : arguments.entries("nodes")) nodes[entry.key] = editor.nodes(entry.key);

  const auto old_names = rename_all<Value>(arguments.entries("tensors"), editor.names(), [&](const std::string& name) {
    Values found = editor.tensors(name);
    std::erase_if(found, [&](const Value* value) {
      return (scope == "inputs" && !value->is_input()) || (scope == "outputs" && !value->is_output());
    });
    if (found.empty()) throw InputError(quote(name), " matches none of the ", scope);
    return found;
  });
  refuse_clashes(editor, old_names);
  // NOLINTNEXTLINE(bugprone-nondeterministic-pointer-iteration-order): each value has its own ports
  for (const auto& [value, name] : old_names) {
    for (const auto& [node, index] : value->uses()) {
      if (node->op() == Op::Return && &node->graph() == &graph) graph.port(index).name = value->name;
    }
  }
  rename_all<Node>(arguments.entries("nodes"), editor.names(), [&](const std::string& name) { return nodes.at(name); });
}

void check_rename(const Arguments& arguments) {
  if (!arguments.has("tensors") && !arguments.has("nodes")) throw InputError("give 'tensors' or 'nodes'");
  for (const char* key : {"tensors", "nodes"}) {
    for (const auto& [name, replacement] : arguments.entries(key)) {
      if (const auto pattern = NamePattern::parse(name)) pattern->replace("", *replacement.as<std::string>());
    }
  }
}

Step rename_step() {
  return {.name = "rename",
          .summary = "Rename inputs, outputs, inner tensors or nodes",
          .details =
              "An old name may be `re:PATTERN`: then each match in each name is replaced, and `$1` or `\\1` stands for "
              "a group. All names change at once, so two can swap. Two tensors cannot get one name, but an inner "
              "tensor makes way for an input or output.",
          .parameters = {{.name = "tensors",
                          .description = "The new name for each old one.",
                          .by_name = true,
                          .keys_are_tensors = true},
                         {.name = "only",
                          .description = "Which tensors may match.",
                          .fallback = "all",
                          .choices = {"all", "inputs", "outputs"}},
                         {.name = "nodes", .description = "The same for nodes.", .by_name = true}},
          .example = R"json({"step": "rename", "only": "outputs", "tensors": {"re:^(.+)$": "raw_$1"}})json",
          .run = rename,
          .check = check_rename};
}

/// `first`, then the other places below `count`.
std::vector<size_t> completed(std::vector<size_t> first, size_t count) {
  std::vector<bool> is_taken(count);
  for (const size_t place : first) is_taken[place] = true;
  for (size_t place = 0; place < count; ++place) {
    if (!is_taken[place]) first.push_back(place);
  }
  return first;
}

void reorder(const Arguments& arguments, StepContext& context) {
  Graph& graph = context.model().graph();
  Values inputs = inputs_named(context.model(), arguments.texts("inputs"));
  std::ranges::copy(graph.inputs(), std::back_inserter(inputs));
  graph.set_inputs(without_repeats(inputs));

  const Values outputs = graph.outputs();
  const std::vector<Port> ports = graph.ports();
  const std::vector<size_t> order = completed(outputs_named(context.model(), arguments.texts("outputs")), ports.size());
  graph.clear_outputs();
  for (const size_t place : order) graph.add_output(outputs[place], ports[place]);
}

Step reorder_step() {
  return {.name = "reorder",
          .summary = "Change the order of inputs and outputs",
          .details = "Those that are not named follow, in their old order.",
          .parameters = {{.name = "inputs", .kind = Kind::Texts, .description = "Names or re:PATTERN."},
                         {.name = "outputs", .kind = Kind::Texts, .description = "Names or re:PATTERN."}},
          .example = R"({"step": "reorder", "outputs": ["scores", "boxes"]})",
          .run = reorder,
          .check = [](const Arguments& arguments) {
            if (!arguments.has("inputs") && !arguments.has("outputs")) throw InputError("give 'inputs' or 'outputs'");
          }};
}

void set_metadata(const Arguments& arguments, StepContext& context) {
  Model& model = context.model();
  context.editor().set_local(true);
  if (arguments.flag("clear")) model.metadata.clear();
  for (const auto& [key, value] : arguments.entries("entries")) {
    const auto has_key = [&key](const auto& entry) { return entry.first == key; };
    const auto place = std::ranges::find_if(model.metadata, has_key) - model.metadata.begin();
    std::erase_if(model.metadata, has_key);
    if (value.is_null()) continue;
    model.metadata.emplace(model.metadata.begin() + place, key,
                           value.as<std::string>() ? *value.as<std::string>() : to_json(value, -1));
  }
  if (arguments.has("description")) set_doc_string(model, arguments.text("description"));
  if (arguments.has("producer")) set_producer_name(model, arguments.text("producer"));
  if (arguments.has("model_version")) set_model_version(model, arguments.integer("model_version"));
  if (arguments.has("graph_name")) model.graph().name = arguments.text("graph_name");
}

Step set_metadata_step() {
  return {.name = "set_metadata",
          .summary = "Set or remove the model's metadata",
          .parameters =
              {{.name = "entries",
                .kind = Kind::Any,
                .description = "Text stays text, null removes an entry, and the rest is written as JSON.",
                .by_name = true},
               {.name = "clear", .kind = Kind::Flag, .description = "Remove all entries first.", .fallback = false},
               {.name = "description", .kind = Kind::Code, .description = "The doc string."},
               {.name = "producer", .description = "The producer's name."},
               {.name = "model_version", .kind = Kind::Integer, .description = "Your own version number."},
               {.name = "graph_name", .description = "The main graph's name."}},
          .example = R"({"step": "set_metadata", "entries": {"classes": ["cat", "dog"], "licence": "MIT"}})",
          .effect = Effect::KeepsResults,
          .run = set_metadata,
          .check = [](const Arguments& arguments) {
            if (arguments.has("graph_name") && arguments.text("graph_name").empty())
              throw InputError("'graph_name' cannot be empty");
          }};
}

}  // namespace

Steps name_steps() { return {rename_step(), reorder_step(), set_metadata_step()}; }

}  // namespace onnxcut
