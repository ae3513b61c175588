#include "analysis/walks.h"
#include "base/messages.h"
#include "bindings.h"
#include "io/limits.h"
#include "onnxcut/io/io.h"
#include "opset/ir_version.h"
#include "proto.h"

namespace onnxcut::python {
namespace {

void create(ModelHandle& uninitialized, const nb::args& args, const nb::kwargs& keywords) {
  int64_t opset = 17;
  const bool has_opset = keywords.contains("opset") && nb::try_cast(keywords["opset"], opset);
  if (!args.empty() || keywords.size() > (has_opset ? 1 : 0))
    throw nb::type_error("Model() is an empty model, and takes only opset=, an integer; onnxcut.load reads one");
  if (!io::limits::knows_opset(opset)) throw InputError("onnxcut does not know opset ", opset);
  const std::string text = cat("<ir_version: 4, opset_import: [\"\" : ", opset, "]> main () => () {}");
  Model model = parse_text(text);
  model.ir_version = ir_version_of_opset(opset);
  new (&uninitialized) ModelHandle{std::make_shared<Document>(std::move(model))};
}

ModelHandle from_path(const Path& path, bool lazy) {
  return read_model([&] { return lazy ? load(path.string()) : load_copy(path.string()); });
}

ModelHandle from_bytes(const nb::bytes& data) {
  return read_model([bytes = view_of(data)] { return load_bytes(bytes); });
}

ModelHandle copy_of(const ModelHandle& self) { return {std::make_shared<Document>(self.document->snapshot())}; }

nb::bytes to_bytes(const ModelHandle& self) {
  nb::bytes bytes;
  self.document->write([&bytes](const Model& model) {
    serialize_into(model, [&bytes](size_t size) {
      const nb::gil_scoped_acquire acquire;
      bytes = uninitialized_bytes(size);
      return PyBytes_AsString(bytes.ptr());
    });
  });
  return bytes;
}

/// Its bytes, and whether it is saved with external data.
using Pickled = std::pair<nb::bytes, bool>;

Pickled pickle(const ModelHandle& self) { return {to_bytes(self), self.document->model().external_data}; }

void unpickle(ModelHandle& uninitialized, const Pickled& state) {
  const ModelHandle handle = from_bytes(state.first);
  handle.document->model().external_data = state.second;
  new (&uninitialized) ModelHandle(handle);
}

std::string describe_model(const ModelHandle& self) {
  const Model& model = self.document->model();
  return cat("<Model of opset ", model.opset(), ", from ", quote_some(names_of(required_inputs(model))), " to ",
             quote_some(output_names(model.graph())), '>');
}

template <class Entries>
nb::dict to_dict(const Entries& entries) {
  nb::dict dict;
  for (const auto& [key, value] : entries) dict[nb::cast(key)] = value;
  return dict;
}

}  // namespace

void bind_model(nb::module_& module) {
  nb::class_<ModelHandle>(module, "Model", "A model to edit, run or save.")
      .def("__init__", create, nb::sig("def __init__(self, *, opset: int = 17) -> None"),
           "An empty model, to build node by node.")
      .def("__repr__", describe_model)
      .def("__copy__", copy_of)
      .def(
          "__deepcopy__", [](const ModelHandle& self, nb::handle /*memo*/) { return copy_of(self); }, "memo"_a)
      .def("__getstate__", pickle)
      .def("__setstate__", unpickle, "state"_a)
      .def_static("from_path", from_path, "path"_a, "lazy"_a = false,
                  "Reads a file. External data stays in its files until it is needed; with `lazy`, all weights do.")
      .def_static("from_bytes", from_bytes, "data"_a, "Reads a serialized ModelProto.")
      .def_static(
          "from_text", [](std::string_view text) { return read_model([&] { return parse_text(text); }); }, "text"_a,
          "Reads ONNX's text syntax.")
      .def_prop_ro(
          "graph", [](const ModelHandle& self) { return GraphHandle(self.document, &self.document->model().graph()); },
          "The main graph.")
      .def_prop_ro(
          "opsets", [](const ModelHandle& self) { return to_dict(self.document->model().opsets); },
          nb::sig("def opsets(self) -> dict[str, int]"), "The version of each domain; ONNX's own is ''.")
      .def_prop_ro(
          "metadata", [](const ModelHandle& self) { return to_dict(self.document->model().metadata); },
          nb::sig("def metadata(self) -> dict[str, str]"), "A copy of its metadata_props.")
      .def(
          "set_metadata",
          [](const ModelHandle& self, const std::string& key, const std::optional<std::string>& value) {
            auto& entries = self.document->model().metadata;
            std::erase_if(entries, [&key](const auto& entry) { return entry.first == key; });
            if (value) entries.emplace_back(key, *value);
          },
          "key"_a, "value"_a.none(), "Adds or replaces an entry; None removes it.")
      .def("copy", copy_of, "A copy to edit apart from this one. They share the weights.")
      .def(
          "save",
          [](const ModelHandle& self, const Path& path) {
            self.document->write([&path](const Model& model) { save(model, path.string()); });
          },
          "path"_a, "Writes it, all or nothing, with its inferred shapes.")
      .def("to_bytes", to_bytes, "A serialized ModelProto with the weights inside.")
      .def("to_proto", to_proto, nb::sig("def to_proto(self) -> onnx.ModelProto"),
           "An onnx.ModelProto; this needs the onnx package.");
}

}  // namespace onnxcut::python
