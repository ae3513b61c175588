#include "rule_case.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <random>
#include <set>
#include <sstream>

#include "onnxcut/base/error.h"

namespace onnxcut::test {
namespace {

std::vector<std::string> words(const std::string& text, char separator = ' ') {
  std::vector<std::string> result;
  std::istringstream stream(text);
  for (std::string word; std::getline(stream, word, separator);) {
    if (!word.empty()) result.push_back(word);
  }
  return result;
}

std::pair<std::string, std::string> cut_at(const std::string& text, std::string_view mark) {
  const size_t at = text.find(mark);
  if (at == std::string::npos) return {text, {}};
  return {text.substr(0, at), text.substr(at + mark.size())};
}

void read_result(RuleCase& rule_case, const std::string& text) {
  rule_case.fires = text != "no match";
  if (!rule_case.fires || text == "nothing") return;
  for (const std::string& word : words(text)) {
    const auto [op, count] = cut_at(word, "*");
    rule_case.operators.insert(rule_case.operators.end(), count.empty() ? 1 : std::stoul(count), op);
  }
  std::ranges::sort(rule_case.operators);
}

void read_file(const std::string& path, std::vector<RuleCase>& cases) {
  const std::set<std::string> keys = {"opsets", "sizes", "values", "finite", "skip", "tolerance"};
  std::ifstream file(path);
  bool open = false;
  int number = 0;
  for (std::string line; std::getline(file, line);) {
    ++number;
    if (line.empty() || line.starts_with('#')) continue;
    if (line.starts_with("== ") == open) throw Error(path, ':', number, ": expected ", open ? "'->'" : "'=='");
    if (!open) {
      const auto [rule, title] = cut_at(line.substr(3), ": ");
      cases.push_back({.rule = rule, .title = title, .file = path, .line = number});
      open = true;
    } else if (line.starts_with("-> ")) {
      read_result(cases.back(), line.substr(3));
      open = false;
    } else if (const auto [key, rest] = cut_at(line, ": "); keys.contains(key)) {
      cases.back().settings[key] = words(rest);
    } else {
      cases.back().graph += line + '\n';
    }
  }
  if (open) throw Error(path, ": the last case has no '->'");
}

/// A symbol by its name; one without a name by its place.
std::string symbol_key(const Value& input, size_t axis) {
  const std::string& name = input.declared.shape->at(axis).symbol()->name;
  return name.empty() ? cat(input.name, '.', axis) : name;
}

std::vector<std::string> symbols_of(const Model& model) {
  std::set<std::string> keys;
  for (const Value* input : model.graph().inputs()) {
    for (size_t axis = 0; axis < input->declared.shape.value().size(); ++axis) {
      if (!input->declared.shape->at(axis).is_constant()) keys.insert(symbol_key(*input, axis));
    }
  }
  return {keys.begin(), keys.end()};
}

}  // namespace

std::vector<std::string> RuleCase::setting(const std::string& key, const std::vector<std::string>& fallback) const {
  const auto found = settings.find(key);
  return found == settings.end() ? fallback : found->second;
}

std::string RuleCase::text(const std::string& opset) const {
  if (graph.starts_with('<')) return graph;
  return cat("<ir_version: 10, opset_import: [\"\" : ", opset, "]>\n", graph.starts_with('(') ? "g " : "", graph);
}

std::vector<Sizes> RuleCase::sizes(const Model& model) const {
  std::vector<Sizes> all;
  for (const std::string& assignments : setting("sizes")) {
    Sizes& sizes = all.emplace_back();
    for (const std::string& assignment : words(assignments, ',')) {
      const auto [name, size] = cut_at(assignment, "=");
      sizes[name] = std::stoll(size);
    }
  }
  if (!all.empty()) return all;

  const std::vector<std::string> symbols = symbols_of(model);
  all.resize(symbols.empty() ? 1 : 2);
  for (int64_t i = 0; i < std::ssize(symbols); ++i) {
    all[0][symbols[i]] = 2 + i;
    all[1][symbols[i]] = 2 * (std::ssize(symbols) + 2 - i);
  }
  for (const std::string& symbol : symbols) {
    for (const int64_t size : {1, 0}) {
      Sizes sizes = all[0];
      sizes[symbol] = size;
      all.push_back(sizes);
    }
  }
  return all;
}

Feeds RuleCase::feeds(const Model& model, const Sizes& sizes, bool special) const {
  constexpr std::array<double, 5> specials = {NAN, INFINITY, -INFINITY, -0.0, 0.0};
  std::mt19937 random(special ? 2 : 1);
  Feeds feeds;
  for (const Value* input : model.graph().inputs()) {
    if (input->constant()) continue;
    const DType dtype = input->declared.dtype;
    Ints shape;
    for (const Dim& dim : input->declared.shape.value()) {
      shape.push_back(dim.is_constant() ? *dim.constant() : sizes.at(symbol_key(*input, shape.size())));
    }

    double low = is_float(dtype) || is_signed(dtype) ? -4 : 0;
    double high = dtype == DType::Bool ? 1 : 4;
    bool sprinkle = special && is_float(dtype);
    for (const std::string& assignment : setting("values")) {
      const auto [name, range] = cut_at(assignment, "=");
      if (name != input->name) continue;
      const auto [from, to] = cut_at(range, "..");
      low = std::stod(from);
      high = to.empty() ? low : std::stod(to);
      sprinkle = false;
    }

    std::vector<double> values(element_count(shape));
    for (double& value : values) {
      const double fraction = static_cast<double>(random()) / 0x1p32;
      value = is_float(dtype) ? low + fraction * (high - low) : std::floor(low + fraction * (high - low + 1));
      if (sprinkle && random() % 6 == 0) value = specials[random() % specials.size()];
    }
    feeds[input->name] = Tensor::from_doubles(dtype, shape, values);
  }
  return feeds;
}

std::vector<RuleCase> read_rule_cases(const std::string& folder) {
  std::set<std::string> paths;
  std::error_code missing;  // Shows as rules without cases.
  for (const auto& entry : std::filesystem::directory_iterator(folder, missing)) {
    if (entry.path().extension() == ".txt") paths.insert(entry.path().string());
  }
  std::vector<RuleCase> cases;
  for (const std::string& path : paths) read_file(path, cases);
  return cases;
}

}  // namespace onnxcut::test
