#include <algorithm>

#include "analysis/walks.h"
#include "base/mapped_file.h"
#include "base/messages.h"
#include "onnxcut/base/error.h"
#include "verify/inputs/data_paths.h"
#include "verify/inputs/images.h"
#include "verify/inputs/inputs.h"
#include "verify/outputs/row_tables.h"

namespace onnxcut::verify {
namespace {

using Names = std::vector<std::string>;

bool has(const Names& names, const std::string& name) { return std::ranges::count(names, name) > 0; }

/// Runs `parse` on the file's bytes, and names the file in its errors.
void parse_file(const std::string& path, const std::function<void(std::string_view)>& parse) {
  MappedFile(path).read([&](std::string_view bytes) { in_place("cannot read " + quote(path), [&] { parse(bytes); }); });
}

/// The tensors of a file, under the name that the user, the file's contents or its own name gives them.
NamedTensors named_tensors(const SourceFile& file, std::string_view bytes, const Names& names) {
  if (!file.scaling.empty()) throw InputError("a scaling such as ", quote(file.scaling), " is only for images");
  NamedTensors tensors = parse_tensors(bytes);
  if (!file.name.empty()) {
    const Tensor* tensor = tensors.size() == 1 ? &tensors[0].tensor : find_tensor(tensors, file.name);
    if (!tensor) throw InputError("it has several arrays, and none named ", quote(file.name));
    return {{file.name, *tensor}};
  }
  if (tensors.size() == 1 && tensors[0].name.empty()) {
    const std::string stem = stem_of(file.path);
    if (has(names, stem)) tensors[0].name = stem;
  }
  return tensors;
}

/// Sorts tensors into samples: a new one begins with each folder, and wherever a tensor is given again.
class Collector {
 public:
  struct Group {
    NamedTensors tensors;
    Names origins;
  };

  explicit Collector(size_t size) : size_(size) {}

  void add(const SourceFile& file, const NamedTensors& tensors, std::string origin) {
    const auto is_taken = [this](const NamedTensor& next) {
      const NamedTensors& held = groups.back().tensors;
      return next.name.empty() ? held.size() >= size_ : find_tensor(held, next.name) != nullptr;
    };
    if (groups.empty() || file.starts_sample || std::ranges::any_of(tensors, is_taken)) groups.emplace_back();
    std::ranges::copy(tensors, std::back_inserter(groups.back().tensors));
    groups.back().origins.push_back(std::move(origin));
  }

  std::vector<Group> groups;

 private:
  size_t size_;
};

bool fits(const Ints& sizes, const Shape& shape) {
  return std::ranges::equal(sizes, shape,
                            [](int64_t size, const Dim& dim) { return !dim.is_constant() || dim == size; });
}

Tensor fitted(const Tensor& given, const InputSpec& spec) {
  const Value& input = *spec.value;
  const std::string mismatch = cat("input ", quote(input.name), " is ", to_string(Type{input.dtype(), spec.shape}),
                                   ", but its data is ", to_string(Type::of(given)));
  Tensor tensor = converted(given, input.dtype());
  const bool is_lossy = !is_float(input.dtype()) && converted(tensor, given.dtype()) != given;
  if (tensor.dtype() != input.dtype() || is_lossy)
    throw InputError(mismatch, ", with values that do not fit that type");
  if (!spec.shape || fits(tensor.shape(), *spec.shape)) return tensor;

  Ints batched = tensor.shape();
  batched.insert(batched.begin(), 1);
  if (fits(batched, *spec.shape)) return tensor.reshaped(batched);
  if (tensor.size() == 1 && spec.shape->empty()) return tensor.reshaped({});
  const bool is_transposed = !permutations_between(to_dims(tensor.shape()), *spec.shape).empty();
  throw InputError(mismatch, is_transposed ? ": the same sizes in another order, as NHWC is to NCHW" : "");
}

Names names_of(const InputSpecs& specs, bool required_only) {
  Names names;
  for (const InputSpec& spec : specs) {
    if (!required_only || !spec.value->initializer()) names.push_back(spec.value->name);
  }
  return names;
}

std::pair<NamedTensor, std::string> read_image(const SourceFile& file, std::string_view bytes,
                                               const InputSpecs& specs) {
  const auto takes_it = [&file](const InputSpec& spec) {
    if (!spec.shape || !image_layout(*spec.shape) || !is_plain(spec.value->dtype())) return false;
    return file.name.empty() ? !spec.value->initializer() && (spec.shape->size() > 2 || is_float(spec.value->dtype()))
                             : spec.value->name == file.name;
  };
  const InputSpec* spec = nullptr;
  for (const InputSpec& candidate : specs) {
    if (takes_it(candidate) && (!spec || (spec->shape->size() == 2 && candidate.shape->size() > 2))) spec = &candidate;
  }
  if (!spec)
    throw InputError("it is an image, and ", file.name.empty() ? "no input is" : quote(file.name) + " is not",
                     " shaped like one");

  const Scaling usual = is_integer(spec->narrowest) ? Scaling{Scaling::Range::Bytes} : Scaling::for_input(*spec->value);
  const auto scaling = usual.with(file.scaling);
  if (!scaling)
    throw InputError(quote(file.scaling), " is no scaling; use 0..1, 0..255, -1..1 or imagenet, and rgb or bgr");
  if (is_integer(spec->narrowest) && scaling->range != usual.range)
    throw InputError("an integer input takes 0..255 only");

  const Tensor image = parse_image(bytes);
  const ImageLayout layout = *image_layout(*spec->shape);
  Ints shape;
  for (const Dim& dim : *spec->shape) {
    const size_t axis = shape.size();
    const int64_t own = axis == layout.height     ? image.shape()[0]
                        : axis == layout.width    ? image.shape()[1]
                        : axis == layout.channels ? 3
                                                  : 1;
    shape.push_back(dim.constant().value_or(own));
  }
  const bool is_grey = !layout.channels || shape[*layout.channels] == 1;
  std::string origin = cat(printable(file.path), " as ", is_grey ? "grey from " : "", to_string(*scaling));
  if (shape[layout.height] != image.shape()[0] || shape[layout.width] != image.shape()[1]) {
    origin += cat(", stretched to ", shape[layout.width], " x ", shape[layout.height]);
  }
  return {{spec->value->name, image_input(image, spec->value->dtype(), shape, layout, *scaling)}, origin};
}

Sample to_sample(const InputSpecs& specs, const NamedTensors& tensors, std::string description) {
  const Names all = names_of(specs, false), required = names_of(specs, true);
  Names open = required, unmatched;
  std::erase_if(open, [&](const std::string& name) { return find_tensor(tensors, name); });
  std::vector<Tensor> nameless;
  for (const auto& [name, tensor] : tensors) {
    // With one input and one array, the array's name is ignored.
    if (name.empty() || (tensors.size() == 1 && required.size() == 1 && !has(all, name))) {
      nameless.push_back(tensor);
    } else if (!has(all, name)) {
      unmatched.push_back(name);
    }
  }
  if (nameless.size() < open.size()) {
    const std::string& lacking = open[nameless.size()];
    throw InputError(description, " has no data for input ", quote(lacking),
                     unmatched.empty() ? "; add it as NAME=FILE" : cat(", only for ", printable(join(unmatched))));
  }
  if (nameless.size() > open.size()) throw InputError(description, " has more arrays than the model has inputs");

  Sample sample{std::move(description), {}};
  auto next = nameless.begin();
  for (const InputSpec& spec : specs) {
    const Tensor* given = has(open, spec.value->name) ? &*next++ : find_tensor(tensors, spec.value->name);
    if (given) sample.feeds[spec.value->name] = fitted(*given, spec);
  }
  return sample;
}

}  // namespace

std::vector<Sample> given_samples(const InputSpecs& specs, const CompareOptions& options) {
  const Names names = names_of(specs, false);
  Collector collector(names_of(specs, true).size());
  for (const SourceFile& file : source_files(options.data, "input", names)) {
    if (!file.name.empty() && !has(names, file.name)) {
      throw InputError("the model has no input ", quote(file.name), did_you_mean(file.name, names));
    }
    parse_file(file.path, [&](std::string_view bytes) {
      if (!is_image(bytes) && !has_image_ending(file.path))
        return collector.add(file, named_tensors(file, bytes, names), printable(file.path));
      const auto [tensor, origin] = read_image(file, bytes, specs);
      collector.add(file, {tensor}, origin);
    });
  }
  std::vector<Sample> samples;
  for (const Collector::Group& group : collector.groups)
    samples.push_back(to_sample(specs, group.tensors, join(group.origins)));
  for (const NamedTensors& tensors : options.samples)
    samples.push_back(to_sample(specs, tensors, cat("sample ", samples.size() + 1)));
  return samples;
}

std::string note_on_skipped_inputs(const InputSpecs& specs, const CompareOptions& options) {
  return note_on_skipped_files(options.data, "input", names_of(specs, false));
}

std::vector<NamedTensors> read_outputs(const Model& model, const std::vector<std::string>& sources) {
  const Names names = output_names(model.graph());
  Collector collector(names.size());
  const auto may_be_one_integer = [](const Port& port) {
    const std::optional<Ints> sizes = port.declared.shape ? constants(*port.declared.shape) : std::nullopt;
    return !is_float(port.declared.dtype) && (sizes ? element_count(*sizes) == 1 : !port.declared.shape);
  };
  const bool has_own_count = std::ranges::any_of(model.graph().ports(), may_be_one_integer);
  for (const SourceFile& file : source_files(sources, "output", names)) {
    NamedTensors tensors;
    parse_file(file.path, [&](std::string_view bytes) { tensors = named_tensors(file, bytes, names); });
    // A static model has counts and flags that its original lacks.
    const bool is_addition = tensors.size() == 1 && may_be_a_count(tensors[0].tensor);
    if (!file.name.empty() && !has(names, file.name) && !is_addition) {
      throw InputError("the model has no output ", quote(file.name), did_you_mean(file.name, names));
    }
    // Name such an extra tensor after its file, or it would be taken for an output or start another sample.
    if (is_addition && tensors[0].name.empty() && !has_own_count) tensors[0].name = stem_of(file.path);
    collector.add(file, tensors, "");
  }
  std::vector<NamedTensors> sets;
  for (Collector::Group& group : collector.groups) sets.push_back(std::move(group.tensors));
  return sets;
}

}  // namespace onnxcut::verify
