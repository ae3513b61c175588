#include <nlohmann/json.hpp>
#include <set>

#include "onnxcut/base/error.h"
#include "onnxcut/datum/datum.h"

namespace onnxcut {
namespace {

using Json = nlohmann::ordered_json;

/// Builds a Datum from the parser's events. The library's own tree would let a repeated key pass in silence.
class Reader : public Json::json_sax_t {
 public:
  Datum result;

  bool null() override { return add({}); }
  bool boolean(bool flag) override { return add(flag); }
  bool number_integer(int64_t number) override { return add(number); }
  bool number_unsigned(uint64_t number) override {
    return number <= INT64_MAX ? add(number) : add(static_cast<double>(number));
  }
  bool number_float(double number, const std::string& /*spelling*/) override { return add(number); }
  bool string(std::string& text) override { return add(std::move(text)); }
  bool binary(binary_t& /*bytes*/) override { return false; }
  bool start_object(size_t /*size*/) override { return open(true); }
  bool start_array(size_t /*size*/) override { return open(false); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(std::string& name) override {
    if (!open_.back().keys.insert(name).second) throw InputError("the key ", quote(name), " is given twice", place());
    open_.back().entries.push_back({name, {}});
    return true;
  }

  bool parse_error(size_t /*position*/, const std::string& /*token*/, const Json::exception& error) override {
    const std::string_view message = error.what();
    throw InputError("not valid JSON: ", printable(message.substr(message.find("] ") + 2, 300)));
  }

 private:
  struct Level {
    bool is_map;
    Datum::List items;
    Datum::Map entries;
    std::set<std::string> keys;
  };

  bool add(Datum value) {
    if (open_.empty()) {
      result = std::move(value);
    } else if (open_.back().is_map) {
      open_.back().entries.back().value = std::move(value);
    } else {
      open_.back().items.push_back(std::move(value));
    }
    return true;
  }

  bool open(bool is_map) {
    if (open_.size() == max_recipe_nesting) throw InputError("nested more than ", max_recipe_nesting, " deep");
    open_.push_back({is_map});
    return true;
  }

  bool close() {
    Level level = std::move(open_.back());
    open_.pop_back();
    return level.is_map ? add(std::move(level.entries)) : add(std::move(level.items));
  }

  /// " in 'steps', item 2"
  std::string place() const {
    std::vector<std::string> parts;
    for (size_t depth = 0; depth + 1 < open_.size(); ++depth) {
      const Level& level = open_[depth];
      parts.push_back(level.is_map ? quote(level.entries.back().key) : cat("item ", level.items.size() + 1));
    }
    return parts.empty() ? "" : " in " + join(parts);
  }

  std::vector<Level> open_;
};

Json to_tree(const Datum& datum) {
  if (const auto* flag = datum.as<bool>()) return *flag;
  if (const auto* whole = datum.as<int64_t>()) return *whole;
  if (const auto* real = datum.as<double>()) return *real;
  if (const auto* text = datum.as<std::string>()) return *text;
  if (const auto* items = datum.as<Datum::List>()) {
    Json::array_t array;
    for (const Datum& item : *items) array.push_back(to_tree(item));
    return array;
  }
  if (const auto* entries = datum.as<Datum::Map>()) {
    Json::object_t object;
    object.reserve(entries->size());
    for (const auto& [key, value] : *entries) object.emplace_back(key, to_tree(value));
    return object;
  }
  return nullptr;
}

}  // namespace

Datum parse_json(std::string_view text) {
  if (text.size() > max_recipe_bytes) throw InputError("larger than the limit of ", max_recipe_bytes >> 20, " MiB");
  // The parser would take a zero byte for the end.
  if (text.find('\0') != std::string_view::npos) throw InputError("not UTF-8 text; save it as UTF-8");
  Reader reader;
  Json::sax_parse(text, &reader, Json::input_format_t::json, /*strict=*/true, /*ignore_comments=*/true);
  return std::move(reader.result);
}

std::string to_json(const Datum& datum, int indent) {
  return to_tree(datum).dump(indent, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

}  // namespace onnxcut
