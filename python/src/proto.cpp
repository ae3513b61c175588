// Weights on their way out of an onnx.ModelProto and into one. _proto.py takes the rest of the message apart.
#include "proto.h"

#include "bindings.h"
#include "io/encoder.h"
#include "io/parallel.h"
#include "onnxcut/base/progress.h"
#include "onnxcut/io/io.h"
#include "tensor/storages.h"

namespace onnxcut::python {
namespace {

/// Gives up its object under the GIL, whichever thread drops it.
template <class Object>
class SharedWithThreads {
 public:
  explicit SharedWithThreads(Object object) : object_(std::move(object)) {}
  SharedWithThreads(const SharedWithThreads&) = delete;
  SharedWithThreads& operator=(const SharedWithThreads&) = delete;
  ~SharedWithThreads() {
    const nb::gil_scoped_acquire acquire;
    object_.reset();
  }

  const Object& get() const { return object_; }

 private:
  Object object_;
};

/// The raw data of a TensorProto. Protobuf gives only copies of it, so one is made for each read and then dropped.
class BorrowedRawData final : public Storage {
 public:
  /// `header` is the tensor serialized without its `bytes`.
  BorrowedRawData(nb::object tensor, std::string_view header, std::string_view bytes)
      : tensor_(std::move(tensor)), header_(header), size_(bytes.size()), start_(bytes.substr(0, start_bytes)) {}

  const nb::object& tensor() const { return tensor_.get(); }
  const std::string& header() const { return header_; }

  size_t size() const override { return size_; }

  void lend(const Reader& read) const override {
    std::optional<SharedWithThreads<nb::bytes>> copy;
    std::string_view bytes;
    {
      const nb::gil_scoped_acquire acquire;
      bytes = view_of(copy.emplace(nb::bytes(tensor().attr("raw_data"))).get());
    }
    if (bytes.size() != size_) throw InputError("the ModelProto was changed while it was being read");
    read(bytes);
  }

  std::string first_bytes(size_t count) const override {
    return count <= start_.size() ? start_.substr(0, count) : Storage::first_bytes(count);
  }

 private:
  /// Enough to tell most weights apart.
  static constexpr size_t start_bytes = 64;

  SharedWithThreads<nb::object> tensor_;
  std::string header_;
  size_t size_;
  std::string start_;
};

class ProtoWeights {
 public:
  explicit ProtoWeights(bool borrows) : borrows_(borrows) {}

  /// Returns the location under which the model will find it.
  std::string add(const nb::object& tensor, const nb::bytes& header, const nb::bytes& raw_data) {
    std::string location = cat("#onnxcut/", data_.size());
    if (borrows_) {
      data_[location] = std::make_shared<BorrowedRawData>(tensor, view_of(header), view_of(raw_data));
    } else {
      data_[location] = std::make_shared<OwnedBytes>(std::string(view_of(raw_data)));
    }
    return location;
  }

  ModelHandle load(const nb::bytes& message) const {
    return read_model([this, bytes = view_of(message)] { return load_bytes(bytes, data_); });
  }

 private:
  bool borrows_;
  ExternalData data_;
};

nb::bytes serialize_field(uint32_t number, const std::vector<nb::bytes>& messages) {
  const std::string fields = io::encode([&](io::Encoder& out) {
    for (const nb::bytes& message : messages) out.bytes(number, view_of(message));
  });
  return nb::bytes(fields.data(), fields.size());
}

/// Copies proto to proto, which saves a copy, where the tensor is still all that it was.
bool copy_if_unchanged(const Tensor& tensor, const nb::object& target) {
  const auto* source = dynamic_cast<const BorrowedRawData*>(tensor.storage());
  if (!source || view_of(nb::bytes(target.attr("SerializeToString")())) != source->header()) return false;
  target.attr("CopyFrom")(source->tensor());
  for (const char* name : {"data_location", "external_data"}) target.attr("ClearField")(name);
  return true;
}

/// Called without the GIL.
void set_raw_data(const Tensor& tensor, const nb::object& target) {
  const nb::gil_scoped_acquire acquire;
  const nb::bytes bytes = uninitialized_bytes(tensor.byte_size());
  const std::span buffer(PyBytes_AsString(bytes.ptr()), bytes.size());
  {
    const nb::gil_scoped_release release;
    tensor.copy_to(buffer);
  }
  nb::setattr(target, "raw_data", bytes);
}

}  // namespace

nb::object to_proto(const ModelHandle& handle) {
  const ExitGuard guard;
  SerializedParts parts;
  handle.document->write([&parts](const Model& model) { parts = serialize_in_parts(model); });
  const nb::bytes message(parts.message.data(), parts.message.size());
  nb::object proto = nb::module_::import_("onnx").attr("ModelProto").attr("FromString")(message);
  const nb::object initializers = proto.attr("graph").attr("initializer");
  std::vector<const Tensor*> tensors;
  std::vector<nb::object> targets;
  for (const auto& [place, tensor] : parts.weights) {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    if (copy_if_unchanged(tensor, initializers[place])) continue;
    tensors.push_back(&tensor);
    targets.emplace_back(initializers[place]);
  }
  without_gil([&] {
    io::read_in_parallel(tensors, [&](size_t index) {
      report_progress("writing", index, tensors.size());
      set_raw_data(*tensors[index], targets[index]);
    });
  });
  return proto;
}

void bind_proto(nb::module_& module) {
  nb::class_<ProtoWeights>(module, "ProtoWeights", "The large tensors of a ModelProto, as external data in memory.")
      .def(nb::init<bool>(), "borrow"_a)
      .def("add", &ProtoWeights::add, "tensor"_a, "header"_a, "raw_data"_a)
      .def("load", &ProtoWeights::load, "message"_a);
  module.def("serialize_field", serialize_field, "number"_a, "messages"_a);
}

}  // namespace onnxcut::python
