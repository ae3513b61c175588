// A Mask R-CNN's tail has a thousand nodes. The drawing shows those that decide what is kept, joins the ones that do
// the same for each class or level, and lets an arrow stand for the arithmetic between.
#include <algorithm>
#include <set>
#include <unordered_map>

#include "base/messages.h"
#include "inspect/analysis.h"

namespace onnxcut::inspection {
namespace {

using Places = std::set<size_t>;

/// A smaller tail is drawn node by node; a drawing with more boxes is of no use.
constexpr size_t small_tail = 24, most_boxes = 150;

/// Users' text inside an HTML-like label, where Graphviz also expands backslashes.
std::string markup(std::string_view text) {
  constexpr size_t longest = 46;
  std::string shown = printable(text), result;
  if (shown.size() > longest) {
    size_t start = shown.size() - longest + 3;
    while (start < shown.size() && (shown[start] & 0xc0) == 0x80) ++start;
    shown = "..." + shown.substr(start);
  }
  for (const char letter : shown) {
    const bool is_special = std::string_view("&<>\"'[]").find(letter) != std::string_view::npos;
    result += letter == '\\' ? "\\\\" : is_special ? cat("&#", int{letter}, ';') : std::string(1, letter);
  }
  return result.empty() ? " " : result;
}

std::string bold(std::string_view text) { return cat("<b>", markup(text), "</b>"); }
std::string small(std::string_view text) {
  return cat(R"(<font point-size="10" color="#555555">)", markup(text), "</font>");
}

struct Box {
  std::string kind;  ///< Boxes of one kind and depth are joined.
  size_t depth = 0;
  Places sources;
  std::vector<const Node*> nodes;
  Values tensors;  ///< For a box on the cut, which has no nodes.
};

const Node* nms_in(const Node& node) {
  for (const Graph* graph : node.subgraphs()) {
    for (const Node* inner : graph->all_nodes()) {
      if (inner->op() == Op::NonMaxSuppression) return inner;
    }
  }
  return nullptr;
}

std::vector<std::string> meanings_of(const Node& node, bool has_boxes) {
  std::vector<std::string> meanings;
  for (const Setting& setting : settings_of(nms_in(node) ? *nms_in(node) : node, has_boxes))
    meanings.push_back(setting.meaning);
  return meanings;
}

bool is_scatter(const Node& node) { return node.is({Op::ScatterND, Op::ScatterElements, Op::Scatter}); }

bool deserves_box(const Node& node) {
  return selects(node) || is_layer(node) || is_scatter(node) || !settings_of(node, false).empty() ||
         node.is({Op::RoiAlign, Op::If, Op::Loop, Op::Scan}) || !is_standard(node.op());
}

/// "Conv x4, Gemm"
std::string operator_counts(const std::vector<const Node*>& nodes) {
  std::vector<std::pair<std::string, size_t>> counts;
  for (const Node* node : nodes) {
    const std::string type =
        nms_in(*node) ? cat("NonMaxSuppression in ", node->op_type()) : std::string(node->op_type());
    const auto known = std::ranges::find(counts, type, &std::pair<std::string, size_t>::first);
    ++(known == counts.end() ? counts.emplace_back(type, 0) : *known).second;
  }
  std::vector<std::string> parts;
  for (const auto& [type, count] : counts) parts.push_back(count > 1 ? cat(type, " ×", count) : type);
  return join(parts);
}

class Drawing {
 public:
  Drawing(const Analysis& analysis, const Values& cut) : analysis_(analysis), graph_(analysis.model.graph()) {
    const ValueSet before = upstream_of(cut);
    std::vector<const Node*> tail;
    for (const Node* node : graph_.nodes()) {
      const auto is_after = [&](const Value* value) {
        return analysis.region.contains(value) || (analysis.data.contains(value) && !before.contains(value));
      };
      const bool is_tail = !analysis.region.empty() && std::ranges::any_of(node->outputs(), is_after);
      if (is_tail) tail.push_back(node);
      if (!is_tail && is_layer(*node)) layers_.push_back(node);
    }
    for (Value* value : cut.empty() && !tail.empty() ? analysis.inputs : cut) {
      reaching_[value] = {boxes_.size()};
      boxes_.push_back({.tensors = {value}});
    }
    has_backbone_ = !cut.empty() || tail.empty();
    for (const Node* node : tail) place(*node, tail.size() <= small_tail);
    for (const Value* output : graph_.outputs())
      outputs_.sources.insert(reaching_[output].begin(), reaching_[output].end());
    drop_implied_arrows();
    join_cut_tensors();
  }

  std::string dot() const {
    std::string text =
        "digraph tail {\n  graph [nodesep=0.35, ranksep=0.32, pad=0.2];\n"
        "  node [shape=box, style=\"rounded,filled\", fillcolor=white, fontname=Helvetica, fontsize=12, "
        "margin=\"0.15,0.06\"];\n"
        "  edge [color=\"#555555\", arrowsize=0.7];\n";
    const auto box = [&text](std::string_view id, const std::vector<std::string>& lines, std::string_view look) {
      text += cat("  ", id, " [label=<", join(lines, "<br/>"), ">, ", look, "];\n");
    };
    if (has_backbone_) {
      box("inputs", port_lines("Inputs", analysis_.inputs), R"(fillcolor="#dff0d8")");
      box("backbone",
          {bold(boxes_.empty() ? "No shape depends on the data" : "Backbone and heads: static"),
           markup(operator_counts(layers_))},
          R"(fillcolor="#e6e6e6", width=4, height=0.7)");
      text += "  inputs -> backbone;\n";
    }
    std::vector<std::string> on_cut;
    for (size_t i = 0; i < boxes_.size(); ++i) {
      const Box& next = boxes_[i];
      if (!next.tensors.empty()) {
        box(cat('b', i), port_lines({}, next.tensors), "color=red, penwidth=1.5, style=filled");
        on_cut.push_back(cat('b', i));
        if (has_backbone_) text += cat("  backbone -> b", i, ";\n");
      } else if (!next.nodes.empty()) {
        box(cat('b', i), node_lines(next), cat("fillcolor=\"", colour_of(*next.nodes[0]), '"'));
      }
      for (const size_t source : next.sources) text += cat("  b", source, " -> b", i, ";\n");
    }
    box("outputs", output_lines(), R"(fillcolor="#dff0d8")");
    for (const size_t source : outputs_.sources) text += cat("  b", source, " -> outputs;\n");
    if (boxes_.empty()) text += "  backbone -> outputs;\n";
    if (!on_cut.empty()) {
      box("left", {bold("cut")}, "shape=plain, style=\"\", fontcolor=red, fontsize=16");
      box("right", {"static above,", "dynamic below"}, "shape=plain, style=\"\", fontcolor=red");
      text += cat("  { rank=same; left -> ", join(on_cut, " -> "),
                  " -> right [color=red, penwidth=4, arrowhead=none, minlen=2]; }\n");
    }
    return text + "}\n";
  }

 private:
  void place(const Node& node, bool shows_all) {
    Places sources;
    for (const Value* operand : operands_of(node)) {
      const auto found = reaching_.find(operand);
      if (found != reaching_.end() && (shows_all || analysis_.data.contains(operand)))
        sources.insert(found->second.begin(), found->second.end());
    }
    if ((shows_all || deserves_box(node)) && !sources.empty() && boxes_.size() < most_boxes)
      sources = {box_for(node, sources, shows_all)};
    for (const Value* result : results_of(node)) reaching_[result] = sources;
  }

  size_t box_for(const Node& node, Places sources, bool shows_all) {
    const std::string kind = shows_all        ? cat(node.id())
                             : is_layer(node) ? "layer"
                                              : cat(node.op_type(), ' ', join(meanings_of(node, has_boxes_)));
    size_t depth = 0;
    for (const size_t source : sources) depth = std::max(depth, boxes_[source].depth + 1);
    size_t place = 0;
    for (; place < boxes_.size(); ++place) {
      const Box& box = boxes_[place];
      // A chain of layers or scatters is one box, where nothing else lies between.
      const auto is_above = [&](size_t source) { return source == place || boxes_[source].depth < box.depth; };
      const bool continues =
          (is_layer(node) || is_scatter(node)) && sources.contains(place) && std::ranges::all_of(sources, is_above);
      if (box.kind == kind && (box.depth == depth || continues)) break;
    }
    if (place == boxes_.size()) boxes_.push_back({kind, depth});
    sources.erase(place);
    boxes_[place].sources.merge(sources);
    boxes_[place].nodes.push_back(&node);
    return place;
  }

  /// An arrow from a to c says little beside those from a to b to c; but RoiAlign does read the feature maps.
  void drop_implied_arrows() {
    std::vector<size_t> order(boxes_.size());
    for (size_t i = 0; i < order.size(); ++i) order[i] = i;
    std::ranges::stable_sort(order, {}, [this](size_t i) { return boxes_[i].depth; });
    std::vector<Places> ancestors(boxes_.size());
    const auto reduce = [&](Box& box) {
      Places implied;
      for (const size_t source : box.sources) implied.insert(ancestors[source].begin(), ancestors[source].end());
      Places all = implied;
      all.insert(box.sources.begin(), box.sources.end());
      for (const Node* node : box.nodes) {
        if (node->op() != Op::RoiAlign) continue;
        for (const size_t source : reaching_[node->input(0)]) implied.erase(source);
      }
      std::erase_if(box.sources, [&implied](size_t source) { return implied.contains(source); });
      return all;
    };
    for (const size_t i : order) ancestors[i] = reduce(boxes_[i]);
    reduce(outputs_);
  }

  /// Tensors on the cut that go to the same boxes share one.
  void join_cut_tensors() {
    std::map<Places, size_t> first_with;
    for (size_t i = 0; i < boxes_.size() && boxes_[i].nodes.empty(); ++i) {
      Places consumers;
      for (size_t k = 0; k < boxes_.size(); ++k) {
        if (boxes_[k].sources.contains(i)) consumers.insert(k);
      }
      if (outputs_.sources.contains(i)) consumers.insert(boxes_.size());
      const size_t first = first_with.emplace(consumers, i).first->second;
      if (first == i) continue;
      boxes_[first].tensors.push_back(boxes_[i].tensors[0]);
      boxes_[i].tensors.clear();
      for (Box& box : boxes_) box.sources.erase(i);
      outputs_.sources.erase(i);
    }
  }

  std::string type_of(const Value& value) const {
    // An expression of many sizes says less than its bound.
    Type type = analysis_.labelled(value.facts.type);
    std::vector<std::string> sizes;
    for (const Dim& dim : type.shape.value_or(Shape{})) {
      const bool is_bounded = !dim.is_constant() && dim.bounds().high != unbounded;
      sizes.push_back(is_bounded ? cat("≤", dim.bounds().high) : to_string(dim).size() > 12 ? "?" : to_string(dim));
    }
    return type.shape ? cat('[', join(sizes), ']') : "[...]";
  }

  std::vector<std::string> port_lines(std::string_view title, const Values& values,
                                      const std::vector<Port>& ports = {}) const {
    constexpr size_t most = 6;
    std::vector<std::string> lines;
    if (!title.empty()) lines.push_back(bold(title));
    for (size_t i = 0; i < values.size() && i < most; ++i) {
      lines.push_back(cat(markup(ports.empty() ? values[i]->name : ports[i].name), "  ", small(type_of(*values[i]))));
    }
    if (values.size() > most) lines.push_back(small(cat("and ", values.size() - most, " more")));
    return lines;
  }

  std::vector<std::string> output_lines() const { return port_lines("Outputs", graph_.outputs(), graph_.ports()); }

  std::vector<std::string> node_lines(const Box& box) const {
    const Node& first = *box.nodes[0];
    const Node& shown = is_layer(first) ? *box.nodes.back() : first;
    std::vector<std::string> lines{bold(operator_counts(box.nodes))};
    if (shown.output()) lines[0] += "  " + small(type_of(*shown.output()));
    for (const std::string& meaning : meanings_of(first, has_boxes_)) lines.push_back(markup(meaning));
    if (!first.name.empty()) lines.push_back(small(first.name));
    return lines;
  }

  static std::string_view colour_of(const Node& node) {
    if (filters(node) || nms_in(node)) return "#ffd9a8";
    return !settings_of(node, false).empty()             ? "#fff6cc"
           : is_layer(node) || node.op() == Op::RoiAlign ? "#dbe9f7"
                                                         : "white";
  }

  const Analysis& analysis_;
  bool has_boxes_ = is_detector(analysis_.model);
  const Graph& graph_;
  std::vector<Box> boxes_;
  Box outputs_;
  std::vector<const Node*> layers_;  ///< Of the backbone.
  bool has_backbone_ = true;
  std::unordered_map<const Value*, Places> reaching_;  ///< The nearest boxes upstream of each value.
};

}  // namespace

std::string draw(const Analysis& analysis, const Values& cut) { return Drawing(analysis, cut).dot(); }

}  // namespace onnxcut::inspection
