#include "infer/declared_operators.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <map>
#include <ranges>

#include "onnxcut/base/error.h"

namespace onnxcut {
namespace {

using Texts = std::vector<std::string>;
using SizeOfName = std::function<Dim(const std::string& name)>;

constexpr std::string_view leading_axes = "...";

std::string key_of(const OperatorId& id) { return cat("onnxcut.operator.", id.domain, '.', id.type); }

Texts split(std::string_view text, std::string_view separator) {
  Texts parts;
  for (const auto part : std::views::split(text, separator)) parts.emplace_back(part.begin(), part.end());
  return parts;
}

bool is_name_character(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

/// "T[n,4]"
struct TensorText {
  std::string type;
  Texts sizes;

  explicit TensorText(std::string text) {
    std::erase(text, ' ');
    const size_t bracket = text.find('[');
    type = text.substr(0, bracket);
    if (bracket == std::string::npos || !text.ends_with(']') || type.empty() ||
        !std::ranges::all_of(type, is_name_character))
      throw InputError(quote(text), " is not a type and shape such as 'float32[n,4]'");
    sizes = split(std::string_view(text).substr(bracket + 1, text.size() - bracket - 2), ",");
  }

  bool has_leading_axes() const { return !sizes.empty() && sizes[0] == leading_axes; }
  std::span<const std::string> last_sizes() const { return std::span(sizes).subspan(has_leading_axes() ? 1 : 0); }
};

/// Sums, differences, products and floor divisions of numbers and names, with parentheses.
class SizeExpression {
 public:
  static Dim evaluate(const std::string& text, const SizeOfName& size_of) {
    SizeExpression expression(text, size_of);
    const Dim size = expression.sum();
    if (!expression.rest_.empty()) expression.fail();
    return size;
  }

 private:
  SizeExpression(const std::string& text, const SizeOfName& size_of) : text_(text), rest_(text), size_of_(size_of) {
    constexpr size_t longest = 200;  // which bounds the depth of parentheses
    if (text.size() > longest) fail();
  }

  [[noreturn]] void fail() const { throw InputError(quote(text_), " is not a size such as 'n', '4' or '(h+1)/2'"); }

  bool takes(char symbol) {
    if (!rest_.starts_with(symbol)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  Dim sum() {
    Dim size = product();
    while (rest_.starts_with('+') || rest_.starts_with('-')) {
      const int64_t sign = rest_.front() == '+' ? 1 : -1;
      rest_.remove_prefix(1);
      size = size + product() * sign;
    }
    return size;
  }

  Dim product() {
    Dim size = factor();
    while (true) {
      if (takes('*')) {
        size = size * factor();
      } else if (takes('/')) {
        size = floor_div(size, factor());
      } else {
        return size;
      }
    }
  }

  Dim factor() {
    if (takes('(')) {
      const Dim size = sum();
      if (!takes(')')) fail();
      return size;
    }
    if (takes('?')) return size_of_("?");
    const std::string word(rest_.begin(), std::ranges::find_if_not(rest_, is_name_character));
    rest_.remove_prefix(word.size());
    if (word.empty()) fail();
    if (std::isdigit(static_cast<unsigned char>(word[0])) == 0) return size_of_(word);
    int64_t number = 0;
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
    if (error != std::errc() || end != word.data() + word.size()) fail();
    return number;
  }

  const std::string& text_;
  std::string_view rest_;
  const SizeOfName& size_of_;
};

/// Binds the names of a signature to the types and sizes of one node's inputs.
class SignatureInference {
 public:
  explicit SignatureInference(Inference& in) : in_(in) {}

  void bind(size_t index, const TensorText& written) {
    const Value* input = in_.node.input(index);
    if (!input) return;
    types_.emplace(written.type, input->dtype());
    if (!input->shape()) return;
    const Shape& shape = *input->shape();
    const auto sizes = written.last_sizes();
    in_.require(written.has_leading_axes() ? shape.size() >= sizes.size() : shape.size() == sizes.size(), "its input ",
                index, " is ", shape, ", where its declaration has [", printable(join(written.sizes, ",")), ']');
    const auto last = shape.end() - std::ssize(sizes);
    if (written.has_leading_axes() && !leading_) leading_.emplace(shape.begin(), last);
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      const Dim& size = last[static_cast<ptrdiff_t>(axis)];
      if (sizes[axis] == "?") continue;
      const SizeOfName bound = [&](const std::string& name) { return sizes_.emplace(name, size).first->second; };
      in_.unify(SizeExpression::evaluate(sizes[axis], bound), size);
    }
  }

  Type type_of(const TensorText& written) {
    const auto bound = types_.find(written.type);
    Type type{parse_dtype(written.type).value_or(bound == types_.end() ? DType::Undefined : bound->second)};
    if (written.has_leading_axes() && !leading_) return type;
    type.shape = written.has_leading_axes() ? *leading_ : Shape{};
    for (const std::string& size : written.last_sizes())
      type.shape->push_back(SizeExpression::evaluate(size, [this](const std::string& name) { return size_of(name); }));
    return type;
  }

 private:
  /// An input's size, an attribute, or else a size that only the run knows.
  Dim size_of(const std::string& name) {
    if (sizes_.contains(name)) return sizes_.at(name);
    if (const auto* attribute = in_.node.find<int64_t>(name)) return *attribute;
    return name == "?" ? in_.unknown() : sizes_[name] = in_.unknown();
  }

  Inference& in_;
  std::map<std::string, DType> types_;
  std::map<std::string, Dim> sizes_;
  std::optional<Shape> leading_;
};

}  // namespace

std::string signature_text(const Texts& inputs, const Texts& outputs) {
  Texts types;
  for (const std::string& input : inputs) {
    const TensorText written(input);
    types.push_back(written.type);
    for (const std::string& size : written.last_sizes()) {
      if (size.empty() || (size != "?" && !std::ranges::all_of(size, is_name_character)))
        throw InputError(quote(size), " is not valid as an input's size: give a number, a name or ?");
      SizeExpression::evaluate(size, [](const std::string& /*name*/) { return Dim(Symbol{}); });
    }
  }
  for (const std::string& output : outputs) {
    const TensorText written(output);
    if (!parse_dtype(written.type) && std::ranges::count(types, written.type) == 0)
      throw InputError(quote(written.type), " is neither an element type nor the type of an input");
    try {
      for (const std::string& size : written.last_sizes())
        SizeExpression::evaluate(size, [](const std::string& /*name*/) { return Dim(Symbol{}); });
    } catch (const DimOverflow&) {
      throw InputError("a size in ", quote(output), " overflows, or divides by zero");
    }
  }
  return cat(join(inputs, "; "), " -> ", join(outputs, "; "));
}

void declare_operator(Model& model, const OperatorId& id, const std::string& signature) {
  std::erase_if(model.metadata, [key = key_of(id)](const auto& entry) { return entry.first == key; });
  model.metadata.emplace_back(key_of(id), signature);
}

const std::string* declared_signature(const Model& model, const Node& node) {
  if (node.op() != Op::Other || model.metadata.empty()) return nullptr;
  const auto found =
      std::ranges::find(model.metadata, key_of(node.operator_id()), [](const auto& entry) { return entry.first; });
  return found == model.metadata.end() ? nullptr : &found->second;
}

void infer_from_signature(Inference& in, const std::string& signature) try {
  const Texts sides = split(signature, " -> ");
  if (sides.size() != 2) return;
  SignatureInference names(in);
  const Texts inputs = split(sides[0], ";"), outputs = split(sides[1], ";");
  for (size_t i = 0; i < inputs.size(); ++i) names.bind(i, TensorText(inputs[i]));
  for (size_t i = 0; i < std::min(outputs.size(), in.results.size()); ++i)
    in.result(i) = names.type_of(TensorText(outputs[i]));
} catch (const InputError& error) {  // The metadata may have been edited.
  throw Inference::Conflict(cat("in its declaration, ", error.what()));
}

}  // namespace onnxcut
