#include "bindings.h"
#include "onnxcut/infer/infer.h"
#include "onnxcut/io/io.h"

namespace onnxcut::python {
namespace {

ModelHandle read(const std::function<Model()>& load_model, bool is_copy = false) {
  Model model;
  without_gil([&] { model = load_model(); });
  const std::vector<std::string> mapped_files(model.source_files.begin() + (is_copy ? 1 : 0), model.source_files.end());
  return {std::make_shared<Document>(std::move(model), mapped_files)};
}

ModelHandle from_path(const Path& path, bool lazy) {
  return read([&] { return lazy ? load(path.string()) : load_copy(path.string()); }, !lazy);
}

/// Hands an inferred snapshot to `write`, without the GIL.
void write_out(const ModelHandle& self, const std::function<void(const Model&)>& write) {
  Model model = self.document->snapshot();
  without_gil([&, is_inferred = self.document->is_inferred()] {
    if (!is_inferred) infer_shapes(model);
    write(model);
  });
}

nb::bytes to_bytes(const ModelHandle& self) {
  nb::bytes bytes;
  write_out(self, [&bytes](const Model& model) {
    serialize_into(model, [&bytes](size_t size) {
      const nb::gil_scoped_acquire acquire;
      bytes = nb::steal<nb::bytes>(PyBytes_FromStringAndSize(nullptr, static_cast<Py_ssize_t>(size)));
      if (!bytes.is_valid()) throw nb::python_error();
      return PyBytes_AsString(bytes.ptr());
    });
  });
  return bytes;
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
      .def_static("from_path", from_path, "path"_a, "lazy"_a = false,
                  "Reads a file. External data stays in its files until it is needed; with `lazy`, all weights do.")
      .def_static(
          "from_bytes",
          [](const nb::bytes& data) {
            return read([bytes = std::string_view(data.c_str(), data.size())] { return load_bytes(bytes); });
          },
          "data"_a, "Reads a serialized ModelProto.")
      .def_static(
          "from_text", [](std::string_view text) { return read([&] { return parse_text(text); }); }, "text"_a,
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
      .def(
          "copy",
          [](const ModelHandle& self) {
            return ModelHandle{std::make_shared<Document>(self.document->snapshot(), *self.document, false)};
          },
          "A copy to edit apart from this one. They share the weights.")
      .def(
          "save",
          [](const ModelHandle& self, const Path& path) {
            write_out(self, [&path](const Model& model) { save(model, path.string()); });
          },
          "path"_a, "Writes it, all or nothing, with its inferred shapes.")
      .def("to_bytes", to_bytes, "A serialized ModelProto with the weights inside.")
      .def(
          "to_proto",
          [](const ModelHandle& self) -> nb::object {
            return nb::module_::import_("onnx").attr("ModelProto").attr("FromString")(to_bytes(self));
          },
          nb::sig("def to_proto(self) -> onnx.ModelProto"), "An onnx.ModelProto; this needs the onnx package.");
}

}  // namespace onnxcut::python
