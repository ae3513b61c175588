#include <algorithm>

#include "edit/interface/interface.h"
#include "onnxcut/base/error.h"
#include "onnxcut/ops/views.h"
#include "onnxcut/rewrite/builder.h"

namespace onnxcut {
namespace {

using Numbers = std::vector<double>;

const std::pair<std::string, std::string> preprocessed_entry{"onnxcut.preprocessed", "true"};

/// A tensor, and which of its axes holds the channels, where that is known.
struct Image {
  Value* tensor;
  std::optional<int64_t> axis;
};

/// Looks past the casts and transposes that other steps put after an input, so that their order does not matter.
Image past_conversions(Image image) {
  while (image.tensor->has_one_consumer()) {
    const Node& consumer = *image.tensor->uses().front().node;
    if (&consumer.graph() != &image.tensor->graph()) break;
    const auto permutation = consumer.op() == Op::Transpose ? permutation_of(consumer) : std::nullopt;
    const bool widens =
        consumer.op() == Op::Cast && is_float(consumer.output()->dtype()) &&
        (!is_float(image.tensor->dtype()) || bit_width(consumer.output()->dtype()) > bit_width(image.tensor->dtype()));
    if (!permutation && !widens) break;
    if (permutation && image.axis) image.axis = std::ranges::find(*permutation, *image.axis) - permutation->begin();
    image.tensor = consumer.output();
  }
  return image;
}

/// The first or the last axis of an image, whichever alone has this many channels; 0 stands for three or four.
int64_t find_channel_axis(const Value& image, const std::string& name, int64_t channels) {
  Ints axes;
  const int64_t rank = image.rank().value_or(0);
  for (const int64_t axis : {int64_t{rank == 3 ? 0 : 1}, rank - 1}) {
    if (axis < 0 || axis >= rank || std::ranges::count(axes, axis) > 0) continue;
    const auto size = (*image.shape())[axis].constant();
    if (channels == 0 ? size == 3 || size == 4 : size == channels) axes.push_back(axis);
  }
  if (axes.size() == 1) return axes.front();
  throw RequestError("cannot tell which axis of ", quote(name), " holds ", channels == 0 ? "the" : cat(channels),
                     " channels; give 'axis'");
}

/// (x - shift) * factor, for each of the model's channels or for all alike.
struct Affine {
  Numbers shift, factor;

  Affine(const Preprocessing& how, size_t count) {
    const auto at = [](const Numbers& numbers, size_t i) { return numbers[numbers.size() == 1 ? 0 : i]; };
    for (size_t i = 0; i < count; ++i) {
      shift.push_back(at(how.mean, i) / at(how.scale, i));
      factor.push_back(at(how.scale, i) / at(how.deviation, i));
    }
  }
};

size_t longest_list(const Preprocessing& how) {
  return std::max({how.scale.size(), how.mean.size(), how.deviation.size()});
}

bool are_all(const Numbers& numbers, double value) { return std::ranges::count(numbers, value) == std::ssize(numbers); }

Value* combine(Builder& build, Op op, const Image& image, const Numbers& numbers) {
  if (are_all(numbers, op == Op::Sub ? 0 : 1)) return image.tensor;
  if (are_all(numbers, numbers.front())) return build.with(op, image.tensor, numbers.front());
  Ints shape(*image.tensor->rank(), 1);
  shape[*image.axis] = std::ssize(numbers);
  return build.op(op, {image.tensor, build.constant(Tensor::from_doubles(image.tensor->dtype(), shape, numbers))});
}

/// Half-precision weights are left alone: a factor such as 1/255 would cost them digits.
bool can_fold_into(const Use& use) {
  const Node& conv = *use.node;
  if (conv.op() != Op::Conv || use.index != 0 || conv.get_int("group") != 1 || !window_of(conv)) return false;
  const Tensor* weights = conv.input(1)->constant();
  return weights && weights->size() > 0 && weights->rank() > 2 && bit_width(weights->dtype()) >= 32 &&
         (!conv.input(2) || conv.input(2)->constant());
}

/// Padding adds zeros after the shift, which a bias would shift too.
bool pads(const Use& use) {
  const Window window = *window_of(*use.node);
  if (window.auto_pad.starts_with("SAME")) return std::ranges::max(window.kernel) > 1;
  return std::ranges::any_of(window.pads, [](int64_t amount) { return amount != 0; });
}

void fold_into(Builder& build, Node& conv, const Affine& affine, bool reverse, bool with_shift) {
  const Tensor weights = *conv.input(1)->constant();
  const int64_t filters = weights.shape()[0];
  const int64_t channels = weights.shape()[1];
  const int64_t taps = weights.size() / filters / channels;
  const Numbers old = weights.doubles();
  Numbers fresh(old.size());
  Numbers bias = conv.input(2) ? conv.input(2)->constant()->doubles() : Numbers(filters);
  for (int64_t i = 0; i < weights.size(); ++i) {
    const int64_t channel = i / taps % channels;
    const size_t entry = affine.factor.size() == 1 ? 0 : channel;
    const double weight = old[i] * affine.factor.at(entry);
    fresh[reverse ? i + (channels - 1 - 2 * channel) * taps : i] = weight;
    bias.at(i / taps / channels) -= weight * affine.shift.at(entry);
  }
  build.build_in(conv.graph());
  conv.set_input(1, build.constant(Tensor::from_doubles(weights.dtype(), weights.shape(), fresh)));
  if (with_shift && !are_all(affine.shift, 0))
    conv.set_input(2, build.constant(Tensor::from_doubles(weights.dtype(), {filters}, bias)));
}

/// Finds the tensor to work on, and checks that it has `count` channels, where that is more than one.
Image locate(Value* input, const Preprocessing& how, int64_t count) {
  Image image{input};
  if (how.axis) {
    image.axis = input->rank() ? normalize_axis(*how.axis, input->rank()) : std::nullopt;
    if (!image.axis)
      throw RequestError(quote(input->name), " is ", printable(to_string(input->declared)), ", which has no axis ",
                         *how.axis);
  }
  image = past_conversions(image);
  if (!is_float(image.tensor->dtype())) {
    throw RequestError(quote(input->name), " is ", input->dtype(),
                       ", and the model does not start by casting it to a float");
  }
  if (count == 1 && !how.reverse_channels) return {image.tensor, 1};
  if (!image.axis) image.axis = find_channel_axis(*image.tensor, input->name, count == 1 ? 0 : count);
  const Dim& channels = (*image.tensor->shape())[*image.axis];
  if (count > 1 ? provably_ne(channels, count) : !channels.is_constant()) {
    throw RequestError(quote(input->name), " has ", printable(to_string(channels)), " channels, not ",
                       count > 1 ? cat(count) : "a fixed number");
  }
  return image;
}

}  // namespace

void check(const Preprocessing& how) {
  for (const Numbers* numbers : {&how.scale, &how.mean, &how.deviation}) {
    if (numbers->empty() || (numbers->size() != 1 && numbers->size() != longest_list(how)))
      throw InputError("the lists must have one number each, or one for each channel");
    if (numbers != &how.mean && std::ranges::count(*numbers, 0) > 0)
      throw InputError("a scale or a deviation cannot be 0");
  }
}

bool is_preprocessed(const Model& model) {
  return std::ranges::count(model.metadata, preprocessed_entry.first, &std::pair<std::string, std::string>::first) > 0;
}

Folded preprocess(Model& model, Value* input, const Preprocessing& how) {
  check(how);
  const size_t count = longest_list(how);
  if (input->is_output()) throw RequestError(quote(input->name), " is an output too; rename or remove that first");
  Image image = locate(input, how, static_cast<int64_t>(count));
  const Affine affine(how, count);
  const std::vector<Use> consumers = image.tensor->uses();
  const bool folds = how.fold && image.axis == 1 && std::ranges::all_of(consumers, can_fold_into);
  const bool folds_shift = folds && (are_all(affine.shift, 0) || std::ranges::none_of(consumers, pads));

  if (!is_preprocessed(model)) model.metadata.push_back(preprocessed_entry);
  Builder build(model);
  if (!folds) {
    if (how.reverse_channels) {
      Ints order = iota((*image.tensor->shape())[*image.axis].constant().value_or(count));
      std::ranges::reverse(order);
      image.tensor = build.gather(image.tensor, build.ints(order), *image.axis);
    }
    image.tensor = combine(build, Op::Sub, image, affine.shift);
    image.tensor = combine(build, Op::Mul, image, affine.factor);
  } else if (!folds_shift) {
    image.tensor = combine(build, Op::Sub, image,
                           how.reverse_channels ? Numbers(affine.shift.rbegin(), affine.shift.rend()) : affine.shift);
  }
  for (const Use& use : consumers) {
    use.node->set_input(use.index, image.tensor);
    if (folds) fold_into(build, *use.node, affine, how.reverse_channels, folds_shift);
  }
  if (!folds) return Folded::Nothing;
  return folds_shift ? Folded::Everything : Folded::AllButMean;
}

}  // namespace onnxcut
