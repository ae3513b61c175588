#include <algorithm>
#include <array>

#include "base/messages.h"
#include "base/table.h"
#include "job/summary.h"
#include "onnxcut/inspect/inspect.h"

namespace onnxcut {
namespace {

using Map = Datum::Map;
using Ports = std::vector<ModelSummary::Port>;

constexpr size_t most_rows = 16;

std::string text_of(const NodeLabel& node) {
  return node.name.empty() ? printable(node.op_type) : cat(printable(node.op_type), ' ', quote(node.name));
}

/// An expression that fills the line says no more than a question mark; --json has it in full.
std::string text_of(Type type) {
  constexpr size_t longest = 48;
  for (size_t axis = 0; type.shape && axis < type.shape->size(); ++axis) {
    Dim& dim = (*type.shape)[axis];
    if (!dim.symbol() && to_string(dim).size() > longest) dim = Dim(Symbol{});
  }
  return printable(to_string(type));
}

std::string text_of(const ModelSummary::Port& port) { return cat(quote(port.name), ' ', text_of(port.type)); }

TextRows port_rows(const Ports& ports) {
  TextRows rows;
  for (const auto& [name, type] : ports) rows.push_back({printable(name), text_of(type)});
  return rows;
}

/// "Conv 53, Relu 49", the commonest first, in lines that fit a terminal.
TextRows operator_count_rows(const std::map<std::string, size_t>& counts) {
  std::vector<std::pair<std::string, size_t>> sorted(counts.begin(), counts.end());
  std::ranges::stable_sort(sorted, std::greater(), &std::pair<std::string, size_t>::second);
  TextRows rows;
  for (const auto& [type, count] : sorted) {
    const std::string item = cat(printable(type), ' ', count);
    if (!rows.empty()) rows.back()[0] += ',';
    if (rows.empty() || rows.back()[0].size() + item.size() > 96) {
      rows.push_back({item});
    } else {
      rows.back()[0] += ' ' + item;
    }
  }
  return rows;
}

std::string cause_of(const DynamicDimension& dimension) {
  const std::string place = dimension.node && !dimension.node->name.empty() ? text_of(*dimension.node)
                            : dimension.node ? cat(text_of(*dimension.node), " that makes ", quote(dimension.tensor))
                                             : quote(dimension.tensor);
  if (dimension.cause == Origin::Data) return "data-dependent, from " + place;
  if (dimension.cause == Origin::Unknown) return "cannot be inferred for " + place;
  return (dimension.node ? "computed from the inputs' sizes by " : "an axis of the input ") + place;
}

/// Consecutive dimensions with the same cause share a row, since a detector has one for each class or level. So do
/// input dimensions of the same name, which a decoder repeats on each tensor of its cache.
TextRows dimension_rows(const Inspection& inspection, bool detailed) {
  const auto is_alike = [](const DynamicDimension& a, const DynamicDimension& b) {
    return a.node && b.node && a.cause == b.cause && a.bound == b.bound &&
           (a.cause == Origin::Input || (a.node->op_type == b.node->op_type && a.reaches == b.reaches));
  };
  TextRows rows;
  std::set<std::string> listed;
  const std::vector<DynamicDimension>& all = inspection.dimensions;
  for (size_t first = 0, last = 0; first < all.size(); first = ++last) {
    const DynamicDimension& dimension = all[first];
    size_t more = 0;
    if (!detailed && !dimension.node) {
      if (!listed.insert(dimension.name).second) continue;
      more = std::ranges::count(all, dimension.name, &DynamicDimension::name) - 1;
    }
    while (!detailed && last + 1 < all.size() && is_alike(dimension, all[last + 1])) ++last;
    more += last - first;
    const bool reaches_all =
        dimension.reaches.size() == inspection.summary.outputs.size() && dimension.reaches.size() > 2;
    const std::string affected = reaches_all                 ? "all outputs"
                                 : dimension.reaches.empty() ? "no output"
                                                             : quote_some(dimension.reaches, 4);
    rows.push_back({printable(last > first ? cat(dimension.name, "..", all[last].name) : dimension.name),
                    dimension.bound ? cat("<= ", *dimension.bound) : "unbounded",
                    cat(cause_of(dimension), more > 0 ? cat(" and ", more, " more") : "", "; affects ", affected)});
  }
  return rows;
}

TextRows setting_rows(const std::vector<Setting>& settings) {
  TextRows rows;
  for (const Setting& setting : settings) {
    rows.push_back({setting.meaning,
                    cat(text_of(setting.node), setting.count > 1 ? cat(" and ", setting.count - 1, " more") : "")});
  }
  return rows;
}

TextRows stage_rows(const std::vector<StageSummary>& stages, bool detailed) {
  TextRows rows;
  for (const StageSummary& stage : stages) {
    const std::string nodes = count_of(stage.nodes.size(), "node");
    rows.push_back(
        {cat(rows.size()), stage.is_network ? "network" : "host",
         stage.is_network ? cat(nodes, ", ", count_of(stage.layers, "layer")) : nodes,
         stage.outputs.empty() ? "" : "gives " + quote_some(stage.outputs, detailed ? stage.outputs.size() : 2)});
  }
  return rows;
}

std::string headline(const Inspection& inspection) {
  std::vector<std::string> facts;
  for (const auto& [domain, version] : inspection.opsets)
    facts.push_back(cat(domain.empty() ? "opset" : printable(domain), ' ', version));
  facts.push_back(cat("IR ", inspection.ir_version));
  if (inspection.functions > 0) facts.push_back(count_of(inspection.functions, "function"));
  facts.push_back(
      cat(size_text(inspection.weight_bytes), " of weights in ", count_of(inspection.weight_tensors, "tensor")));
  return join(facts);
}

Datum datum_of(const std::optional<NodeLabel>& node) {
  return node ? Datum(Map{{"name", node->name}, {"op_type", node->op_type}}) : Datum();
}

Datum datum_of(const std::vector<StageSummary>& stages) {
  Datum::List items;
  for (const StageSummary& stage : stages) {
    Datum::List nodes;
    for (const NodeLabel& node : stage.nodes) nodes.push_back(datum_of(node));
    items.emplace_back(Map{{"kind", stage.is_network ? "network" : "host"},
                           {"operators", stage.nodes.size()},
                           {"layers", stage.layers},
                           {"inputs", Datum::list_of(stage.inputs)},
                           {"outputs", Datum::list_of(stage.outputs)},
                           {"nodes", nodes}});
  }
  return items;
}

Datum datum_of(const Matches& matches) {
  Datum::List tensors, nodes;
  for (const Matches::FoundTensor& tensor : matches.tensors) {
    Datum::List readers;
    for (const NodeLabel& consumer : tensor.readers) readers.push_back(datum_of(consumer));
    Map entry = *ports_datum({{tensor.name, tensor.type}}).items()[0].as<Map>();
    entry.insert(entry.end(), {{"role", tensor.role.empty() ? Datum() : Datum(tensor.role)},
                               {"producer", datum_of(tensor.producer)},
                               {"readers", readers}});
    tensors.emplace_back(entry);
  }
  for (const Matches::FoundNode& node : matches.nodes) {
    nodes.emplace_back(Map{{"name", node.label.name},
                           {"op_type", node.label.op_type},
                           {"inside", datum_of(node.inside)},
                           {"inputs", ports_datum(node.inputs)},
                           {"outputs", ports_datum(node.outputs)}});
  }
  return Map{{"tensors", tensors}, {"nodes", nodes}};
}

Datum datum_of(const Obstacles& obstacles) {
  Datum::List items;
  for (const Obstacles::Item& item : obstacles.items) {
    Datum::List nodes;
    for (const NodeLabel& node : item.nodes) nodes.push_back(datum_of(node));
    items.emplace_back(Map{{"reason", item.reason}, {"lowered", item.is_lowered}, {"nodes", nodes}});
  }
  return items;
}

}  // namespace

std::string to_text(const Inspection& inspection, Style style, bool detailed) {
  const ModelSummary& summary = inspection.summary;
  std::string text =
      cat(summary.path.empty() ? "" : style.bold(printable(summary.path)) + ": ", headline(inspection), '\n');
  const auto section = [&](std::string_view title, TextRows rows) {
    if (!detailed && rows.size() > most_rows + 1) {
      rows[most_rows] = {style.faint(cat("and ", rows.size() - most_rows, " more; -v lists all"))};
      rows.resize(most_rows + 1);
    }
    if (!rows.empty()) text += cat('\n', style.bold(title), '\n', aligned(rows));
  };
  section("Inputs", port_rows(summary.inputs));
  section("Outputs", port_rows(summary.outputs));
  section(cat("Operators: ", summary.operators), operator_count_rows(summary.operators_by_type));
  section("Operators that are not standard, which a converter must know",
          operator_count_rows(inspection.custom_operators));
  if (!inspection.conflict.empty())
    section("The model cannot run on inputs of these shapes", {{style.red(inspection.conflict)}});
  section("Stages", stage_rows(inspection.stages, detailed));
  if (!inspection.split_command.empty()) {
    text += cat("\nFor an NPU or for int8, cut at these stages; --emit c also writes the host stages as C:\n  ",
                inspection.split_command, '\n');
  }
  section("Dynamic dimensions",
          inspection.dimensions.empty() ? TextRows{{"none"}} : dimension_rows(inspection, detailed));
  section("Thresholds and limits", setting_rows(inspection.settings));
  section("Last static tensors", port_rows(inspection.cut));
  if (!inspection.cut.empty()) text += cat("\nTo end the model there:\n  ", inspection.cut_command, '\n');
  bool needs_blank_line = true;
  for (const auto& [sentence, command] : inspection.advice) {
    text +=
        cat(needs_blank_line || !command.empty() ? "\n" : "", sentence, command.empty() ? "." : ":\n  ", command, '\n');
    needs_blank_line = !command.empty();
  }
  return text;
}

std::string to_text(const Matches& matches, Style style) {
  std::string text;
  for (const Matches::FoundTensor& tensor : matches.tensors) {
    text += cat("tensor ", style.bold(text_of(ModelSummary::Port{tensor.name, tensor.type})),
                tensor.role.empty() ? "" : ", " + tensor.role, '\n');
    if (tensor.producer) text += cat("  from     ", text_of(*tensor.producer), '\n');
    for (const NodeLabel& consumer : tensor.readers) text += cat("  read by  ", text_of(consumer), '\n');
  }
  for (const Matches::FoundNode& node : matches.nodes) {
    text += cat("node ", style.bold(text_of(node.label)), node.inside ? ", inside " + text_of(*node.inside) : "", '\n');
    for (const auto& port : node.inputs) text += cat("  reads    ", text_of(port), '\n');
    for (const auto& port : node.outputs) text += cat("  makes    ", text_of(port), '\n');
  }
  return cat(text, count_of(matches.tensors.size(), "tensor"), " and ", count_of(matches.nodes.size(), "node"),
             " match\n");
}

std::string to_text(const Obstacles& obstacles, Style style, bool detailed) {
  if (obstacles.items.empty()) return cat("Nothing known stands in the way of ", obstacles.target, ".\n");
  std::string text;
  for (const bool is_lowered : {true, false}) {
    std::string list;
    for (const Obstacles::Item& item : obstacles.items) {
      if (item.is_lowered != is_lowered) continue;
      list += cat("  ", item.reason, '\n');
      const size_t shown = detailed ? item.nodes.size() : 1;
      for (size_t i = 0; i < shown; ++i) list += cat(i == 0 ? "" : "\n", "    ", style.faint(text_of(item.nodes[i])));
      list += shown < item.nodes.size() ? style.faint(cat(" and ", item.nodes.size() - shown, " more")) + '\n' : "\n";
    }
    const std::string title = cat("--target ", obstacles.target, is_lowered ? " deals with" : " has no lowering for");
    if (!list.empty()) text += cat(text.empty() ? "" : "\n", style.bold(title), '\n', list);
  }
  return text;
}

std::string answer_text(const Inspection& inspection, Style style, bool detailed) {
  std::vector<std::string> answers;
  if (inspection.matches) answers.push_back(to_text(*inspection.matches, style));
  if (inspection.obstacles) answers.push_back(to_text(*inspection.obstacles, style, detailed));
  return answers.empty() ? to_text(inspection, style, detailed) : join(answers, "\n");
}

Datum to_datum(const Inspection& inspection) {
  constexpr std::array causes{"input", "data", "unknown"};
  constexpr std::array kinds{"score_threshold", "size_threshold",  "threshold",
                             "iou_threshold",   "limit_per_class", "limit"};
  Map opsets;
  for (const auto& [domain, version] : inspection.opsets) opsets.push_back({domain, version});
  Datum::List dimensions, settings, advice;
  for (const auto& [text, command] : inspection.advice)
    advice.emplace_back(Map{{"text", text}, {"command", command.empty() ? Datum() : Datum(command)}});
  for (const DynamicDimension& dimension : inspection.dimensions) {
    dimensions.emplace_back(Map{{"name", dimension.name},
                                {"cause", causes.at(static_cast<size_t>(dimension.cause))},
                                {"tensor", dimension.tensor},
                                {"node", datum_of(dimension.node)},
                                {"bound", dimension.bound ? Datum(*dimension.bound) : Datum()},
                                {"reaches", Datum::list_of(dimension.reaches)},
                                {"sizes", Datum::list_of(dimension.sizes)}});
  }
  for (const Setting& setting : inspection.settings) {
    const bool is_whole = setting.kind == Setting::Kind::Limit || setting.kind == Setting::Kind::LimitPerClass;
    settings.emplace_back(Map{{"kind", kinds.at(static_cast<size_t>(setting.kind))},
                              {"value", is_whole ? Datum(static_cast<int64_t>(setting.value)) : Datum(setting.value)},
                              {"meaning", setting.meaning},
                              {"node", datum_of(setting.node)},
                              {"count", setting.count}});
  }
  Map all = *summary_datum(inspection.summary).as<Map>();
  all.insert(all.end(),
             {{"ir_version", inspection.ir_version},
              {"opsets", opsets},
              {"functions", inspection.functions},
              {"weights", Map{{"tensors", inspection.weight_tensors}, {"bytes", inspection.weight_bytes}}},
              {"custom_operators", counts_datum(inspection.custom_operators)},
              {"conflict", inspection.conflict.empty() ? Datum() : Datum(inspection.conflict)},
              {"stages", datum_of(inspection.stages)},
              {"split_command", inspection.split_command.empty() ? Datum() : Datum(inspection.split_command)},
              {"dimensions", dimensions},
              {"settings", settings},
              {"advice", advice},
              {"cut", inspection.cut.empty()
                          ? Datum()
                          : Datum(Map{{"tensors", ports_datum(inspection.cut)}, {"command", inspection.cut_command}})},
              {"matches", inspection.matches ? datum_of(*inspection.matches) : Datum()},
              {"obstacles", inspection.obstacles ? datum_of(*inspection.obstacles) : Datum()},
              {"recipe", inspection.recipe}});
  return all;
}

}  // namespace onnxcut
