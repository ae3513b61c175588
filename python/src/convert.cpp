#include "convert.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include <cmath>

#include "data/npy.h"
#include "io/proto.h"

namespace onnxcut::python {
namespace {

/// ONNX's strings are bytes, though nearly always text.
nb::object text_or_bytes(const std::string& value) {
  PyObject* text = PyUnicode_DecodeUTF8(value.data(), std::ssize(value), nullptr);
  if (text) return nb::steal(text);
  PyErr_Clear();
  return nb::bytes(value.data(), value.size());
}

struct ObjectMaker {
  const NodeHandle& node;

  nb::object operator()(int64_t value) const { return nb::int_(value); }
  nb::object operator()(float value) const { return nb::float_(value); }
  nb::object operator()(const std::string& value) const { return text_or_bytes(value); }
  nb::object operator()(const Tensor& value) const { return to_array(value); }
  nb::object operator()(Graph* value) const { return nb::cast(node.to(value)); }
  nb::object operator()(const OpaqueAttribute& /*value*/) const { return nb::none(); }
  nb::object operator()(const AttributeReference& /*value*/) const { return nb::none(); }
  template <class T>
  nb::object operator()(const std::vector<T>& values) const {
    nb::list list;
    for (const T& value : values) list.append((*this)(value));
    return list;
  }
};

bool is_a(nb::handle object, const char* module, const char* type) {
  return nb::isinstance(object, nb::module_::import_(module).attr(type));
}

std::string to_text(nb::handle object) {
  if (nb::isinstance<nb::bytes>(object)) return std::string(view_of(nb::borrow<nb::bytes>(object)));
  std::string text;
  if (!nb::try_cast(object, text))
    throw InputError("a string cannot be encoded: it holds a lone surrogate that stands for no byte");
  return text;
}

int64_t to_integer(nb::handle object) {
  const int64_t number = PyLong_AsLongLong(object.ptr());
  if (!PyErr_Occurred()) return number;
  PyErr_Clear();
  throw InputError("an attribute's integer must fit in 64 bits");
}

float to_float(nb::handle object) { return static_cast<float>(static_cast<double>(nb::float_(object))); }

template <class Convert>
AttributeValue one_or_all(const nb::list& items, bool is_list, const Convert& convert) {
  std::vector<decltype(convert(nb::handle()))> values;
  for (const nb::handle item : items) values.push_back(convert(item));
  return is_list ? AttributeValue(std::move(values)) : AttributeValue(std::move(values.front()));
}

Datum datum_of_plain(nb::handle object, size_t depth) {
  if (nb::isinstance<nb::bool_>(object)) return nb::cast<bool>(object);
  if (nb::isinstance<nb::str>(object)) return to_text(object);
  if (int64_t whole = 0; nb::isinstance<nb::int_>(object) && nb::try_cast(object, whole)) return whole;
  if (object.is_none()) return {};
  if (!nb::isinstance<nb::list>(object) && !nb::isinstance<nb::dict>(object)) {
    const auto number = static_cast<double>(nb::float_(object));
    if (!std::isfinite(number)) throw InputError(R"(write a number that is not finite as "inf", "-inf" or "nan")");
    return number;
  }
  if (depth == max_recipe_nesting) throw InputError("nested more than ", max_recipe_nesting, " deep");
  if (nb::isinstance<nb::list>(object)) {
    Datum::List items;
    for (const nb::handle item : object) items.push_back(datum_of_plain(item, depth + 1));
    return items;
  }
  Datum::Map entries;
  for (const auto [key, value] : nb::borrow<nb::dict>(object))
    entries.push_back({to_text(key), datum_of_plain(value, depth + 1)});
  return entries;
}

}  // namespace

nb::object helper(const char* name) { return nb::module_::import_("onnxcut._convert").attr(name); }

std::string_view view_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

nb::bytes uninitialized_bytes(size_t size) {
  PyObject* bytes = PyBytes_FromStringAndSize(nullptr, static_cast<Py_ssize_t>(size));
  if (!bytes) throw nb::python_error();
  return nb::steal<nb::bytes>(bytes);
}

nb::object to_array(const Tensor& tensor) {
  const ExitGuard guard;
  if (tensor.dtype() == DType::String) {
    nb::list texts;
    for (const std::string& text : tensor.strings()) texts.append(text_or_bytes(text));
    return helper("array_of_texts")(texts, tensor.shape());
  }
  if (!is_plain(tensor.dtype()) || tensor.dtype() == DType::BFloat16) {
    const std::string proto = serialize_tensor(tensor);
    return helper("array_of_proto")(nb::bytes(proto.data(), proto.size()));
  }
  const nb::object bytes = nb::module_::import_("numpy").attr("empty")(tensor.byte_size(), "uint8");
  auto* start = static_cast<char*>(nb::cast<nb::ndarray<>>(bytes).data());
  tensor.copy_to({start, tensor.byte_size()});
  return bytes.attr("view")(to_string(tensor.dtype())).attr("reshape")(tensor.shape());
}

Tensor to_tensor(nb::handle array) {
  const ExitGuard guard;
  const auto [form, encoded] = nb::cast<std::pair<std::string, nb::object>>(helper("encode_array")(array));
  if (form == "npy") return parse_npy(view_of(nb::bytes(encoded)));
  if (form == "proto") return parse_tensor(view_of(nb::bytes(encoded)));
  std::vector<std::string> texts;
  for (const nb::handle text : encoded.attr("flat")) texts.push_back(to_text(text));
  return Tensor::from_strings(nb::cast<Ints>(encoded.attr("shape")), std::move(texts));
}

Tensor to_operand(nb::handle array, DType wanted) {
  const ExitGuard guard;
  return to_tensor(helper("as_operand")(array, is_plain(wanted) ? to_string(wanted) : ""));
}

DType to_dtype(nb::handle dtype) {
  const ExitGuard guard;
  const std::string name = to_text(helper("dtype_name")(dtype));
  std::vector<std::string> names;
  for (auto number = 1; parse_dtype(to_string(DType(number))); ++number) {
    if (name == cat(number)) return DType(number);
    names.push_back(to_string(DType(number)));
  }
  if (const std::optional<DType> parsed = parse_dtype(name)) return *parsed;
  throw InputError("there is no element type ", quote(name), did_you_mean(name, names));
}

nb::object to_object(const NodeHandle& node, const AttributeValue& value) {
  return std::visit(ObjectMaker{node}, value);
}

Attribute to_attribute(const Signature* signature, const std::string& name, nb::handle object) {
  const ExitGuard guard;
  if (nb::isinstance<nb::type_object>(object) || is_a(object, "numpy", "dtype"))
    return {name, static_cast<int64_t>(to_dtype(object))};
  const Signature::Setting* setting = signature ? signature->attribute(name) : nullptr;
  const AttributeValue kind = setting ? setting->kind.value_or(Ints()) : Ints();
  // NumPy's numbers are a tensor where the operator takes one, and its arrays are a list where it takes that.
  const bool is_numpy = is_a(object, "numpy", "ndarray") || is_a(object, "numpy", "generic");
  if (is_numpy && std::holds_alternative<Tensor>(kind)) return {name, to_tensor(object)};
  const nb::object given = is_numpy && setting ? object.attr("tolist")() : nb::borrow(object);
  const bool is_list = nb::isinstance<nb::list>(given) || nb::isinstance<nb::tuple>(given);
  const nb::list items(is_list ? given : nb::object(nb::make_tuple(given)));
  const auto all_are = [&items](const char* module, const char* type) {
    for (const nb::handle item : items) {
      if (!is_a(item, module, type)) return false;
    }
    return true;
  };
  const bool takes_floats = std::holds_alternative<float>(kind) || std::holds_alternative<std::vector<float>>(kind);

  if (items.empty() && std::holds_alternative<std::vector<std::string>>(kind)) return {name, kind};
  if (all_are("numbers", "Integral") && !takes_floats) return {name, one_or_all(items, is_list, to_integer)};
  if (all_are("numbers", "Real")) return {name, one_or_all(items, is_list, to_float)};
  if (all_are("builtins", "str") || all_are("builtins", "bytes")) return {name, one_or_all(items, is_list, to_text)};
  if (all_are("numpy", "ndarray")) return {name, one_or_all(items, is_list, to_tensor)};
  throw nb::type_error(
      cat("attribute ", quote(name), " takes a number, text, an array, or a list of one kind").c_str());
}

nb::object to_object(const Datum& datum) {
  if (const auto* flag = datum.as<bool>()) return nb::cast(*flag);
  if (const auto* whole = datum.as<int64_t>()) return nb::cast(*whole);
  if (const auto* real = datum.as<double>(); real && std::isfinite(*real)) return nb::cast(*real);
  if (const auto* text = datum.as<std::string>()) return nb::cast(*text);
  if (const auto* items = datum.as<Datum::List>()) {
    nb::list list;
    for (const Datum& item : *items) list.append(to_object(item));
    return list;
  }
  const auto* entries = datum.as<Datum::Map>();
  if (!entries) return nb::none();  // as in --json, which has no other spelling for infinity
  nb::dict dict;
  for (const auto& [key, value] : *entries) dict[nb::cast(key)] = to_object(value);
  return dict;
}

Datum to_datum(nb::handle object) {
  const ExitGuard guard;
  return datum_of_plain(helper("to_plain")(object), 0);
}

}  // namespace onnxcut::python
