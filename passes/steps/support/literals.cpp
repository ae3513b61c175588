#include "steps/support/literals.h"

#include <algorithm>
#include <cmath>

#include "infer/signature.h"
#include "onnxcut/base/error.h"

namespace onnxcut {
namespace {

void flatten(const Datum& written, std::span<const int64_t> shape, Datum::List& elements) {
  const auto* list = written.as<Datum::List>();
  if (list ? shape.empty() || std::ssize(*list) != shape.front() : !shape.empty())
    throw InputError("the lists are of uneven lengths");
  if (!list) return elements.push_back(written);
  for (const Datum& item : *list) flatten(item, shape.subspan(1), elements);
}

/// JSON has no spelling for these.
std::optional<double> special_number(const Datum& element) {
  if (element == "inf") return INFINITY;
  if (element == "-inf") return -INFINITY;
  return element == "nan" ? std::optional<double>(NAN) : std::nullopt;
}

template <class T>
bool all_are(const Datum::List& elements) {
  return std::ranges::all_of(elements, [](const Datum& element) { return element.as<T>() != nullptr; });
}

Tensor numbers_from(const Datum::List& elements, const Ints& shape) {
  Ints wholes;
  std::vector<double> reals;
  for (const Datum& element : elements) {
    if (const auto* flag = element.as<bool>()) wholes.push_back(*flag ? 1 : 0);
    if (const auto* whole = element.as<int64_t>()) wholes.push_back(*whole);
    std::optional<double> real = element.as<bool>() ? wholes.back() : element.number();
    if (!real) real = special_number(element);
    if (!real) throw InputError(to_json(element, -1).substr(0, 80), " is no number");
    reals.push_back(*real);
  }
  return wholes.size() == elements.size() ? Tensor::of(shape, wholes) : Tensor::of(shape, reals);
}

}  // namespace

Tensor converted(const Tensor& tensor, DType dtype) {
  if (tensor.dtype() == dtype) return tensor;
  if (!is_plain(dtype) || !is_plain(tensor.dtype())) throw InputError("cannot turn ", tensor.dtype(), " into ", dtype);
  const std::vector<double> numbers = tensor.doubles();
  const bool is_whole = !is_float(tensor.dtype()) && !is_float(dtype);
  Tensor result = is_whole ? Tensor::from_ints(dtype, tensor.shape(), tensor.ints())
                           : Tensor::from_doubles(dtype, tensor.shape(), numbers);
  const std::vector<double> stored = result.doubles();
  for (size_t i = 0; i < numbers.size(); ++i) {
    const bool is_kept = is_float(dtype) ? std::isinf(stored[i]) == std::isinf(numbers[i]) : stored[i] == numbers[i];
    if (!is_kept) throw InputError(to_string(dtype), " cannot hold ", numbers[i]);
  }
  return result;
}

Tensor tensor_from(const Datum& written, DType dtype) {
  Ints shape;
  for (const auto* list = written.as<Datum::List>(); list;
       list = list->empty() ? nullptr : list->front().as<Datum::List>()) {
    shape.push_back(std::ssize(*list));
  }
  Datum::List elements;
  flatten(written, shape, elements);
  const bool is_open = dtype == DType::Undefined && !elements.empty();
  if (dtype == DType::String || (is_open && all_are<std::string>(elements))) {
    if (!all_are<std::string>(elements)) throw InputError("takes text");
    std::vector<std::string> texts;
    for (const Datum& element : elements) texts.push_back(*element.as<std::string>());
    return Tensor::from_strings(shape, texts);
  }
  const Tensor numbers = numbers_from(elements, shape);
  if (is_open && all_are<bool>(elements)) dtype = DType::Bool;
  if (dtype == DType::Undefined) dtype = is_float(numbers.dtype()) ? DType::Float32 : DType::Int64;
  return converted(numbers, dtype);
}

AttributeValue attribute_from(const Datum& written, const AttributeValue* like) {
  if (const auto* old = like ? std::get_if<Tensor>(like) : nullptr) {
    const Tensor tensor = tensor_from(written, old->dtype());
    return tensor.rank() == 0 && old->dtype() != DType::Undefined && old->size() == 1 ? tensor.reshaped(old->shape())
                                                                                      : tensor;
  }
  const auto is = [like]<class One, class Many>(const One&, const Many&) {
    return like && (std::holds_alternative<One>(*like) || std::holds_alternative<Many>(*like));
  };
  DType dtype = DType::Undefined;
  if (is(int64_t{}, Ints{})) dtype = DType::Int64;
  if (is(float{}, std::vector<float>{})) dtype = DType::Float32;
  if (is(std::string{}, std::vector<std::string>{})) dtype = DType::String;
  if (like && dtype == DType::Undefined) throw InputError("a recipe cannot spell ", attribute_kind(*like));

  const Tensor tensor = tensor_from(written, dtype);
  const bool is_list = like
                           ? is(Ints{}, std::vector<float>{}) || std::holds_alternative<std::vector<std::string>>(*like)
                           : tensor.rank() == 1;
  if (tensor.rank() > (is_list ? 1 : 0))
    throw InputError("takes ", like ? attribute_kind(*like) : "a value or a flat list");
  const auto one_or_all = [is_list](auto values) {
    return is_list ? AttributeValue(values) : AttributeValue(values.front());
  };
  if (tensor.dtype() == DType::String) return one_or_all(tensor.strings());
  return is_float(tensor.dtype()) ? one_or_all(tensor.values<float>()) : one_or_all(tensor.ints());
}

}  // namespace onnxcut
