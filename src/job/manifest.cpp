#include "job/manifest.h"

#include <algorithm>
#include <filesystem>

#include "analysis/walks.h"
#include "base/mapped_file.h"
#include "base/messages.h"
#include "ir/roles.h"
#include "onnxcut/io/io.h"
#include "recipe/validate.h"

namespace onnxcut {
namespace {

using Map = Datum::Map;

constexpr int64_t version = 1;

Map tensor_entry(const std::string& name, const Type& type) {
  if (type.dtype == DType::Undefined)
    throw RequestError(quote(name), " is not a tensor, so ", manifest_file_name, " cannot list it");
  Datum::List sizes;
  for (const Dim& size : type.shape.value_or(Shape{})) {
    const bool has_name = !size.symbol() || !size.symbol()->name.empty();
    sizes.push_back(size.is_constant() ? Datum(*size.constant()) : has_name ? Datum(to_string(size)) : Datum());
  }
  return {{"name", name}, {"type", to_string(type.dtype)}, {"shape", type.shape ? Datum(sizes) : Datum()}};
}

Datum output_entry(const Port& port, const std::vector<Port>& outputs) {
  Map entry = tensor_entry(port.name, port.declared);
  if (port.role.kind != RoleKind::None) entry.push_back({"role", to_string(port.role.kind)});
  Datum::List padding;
  for (const OutputRole::Padding& padded : port.role.padding) {
    if (const Port* count = count_port(outputs, padded))
      padding.emplace_back(Map{{"axis", padded.axis}, {"count", count->name}});
  }
  if (!padding.empty()) entry.push_back({"padding", padding});
  return entry;
}

Map part_entry(const Part& part, const std::string& file) {
  Datum::List inputs, outputs;
  for (const Value* input : required_inputs(part.model))
    inputs.emplace_back(tensor_entry(input->name, input->declared));
  for (const Port& port : part.model.graph().ports()) outputs.emplace_back(tensor_entry(port.name, port.declared));
  return {{"file", file}, {"kind", part.is_network ? "network" : "host"}, {"inputs", inputs}, {"outputs", outputs}};
}

Datum fields_entry(const std::vector<CField>& fields) {
  Datum::List list;
  for (const CField& field : fields) {
    Map entry = tensor_entry(field.tensor, field.type);
    entry.push_back({"field", field.field});
    if (!field.holds.empty()) entry.push_back({"holds", field.holds});
    list.emplace_back(entry);
  }
  return list;
}

void add_function(Map& entry, const CFunction& function) {
  entry.insert(entry.end(), {{"c_function", function.name},
                             {"workspace_bytes", function.workspace_bytes},
                             {"c_inputs", fields_entry(function.inputs)},
                             {"c_outputs", fields_entry(function.outputs)}});
}

template <class T>
const T& field(const Datum& object, std::string_view key) {
  const Datum* found = object.find(key);
  if (!found) throw InputError(excerpt(object), " lacks ", quote(key));
  if (!found->as<T>()) throw InputError(quote(key), " cannot be ", excerpt(*found));
  return *found->as<T>();
}

Port port_of(const Datum& entry) {
  const auto& type = field<std::string>(entry, "type");
  const std::optional<DType> dtype = parse_dtype(type);
  if (!dtype) throw InputError(quote(type), " is not an element type");
  if (entry.find("shape") && entry.find("shape")->is_null()) return {field<std::string>(entry, "name"), {*dtype}};
  Shape shape;
  for (const Datum& size : field<Datum::List>(entry, "shape")) {
    if (size.is_null() || size.as<std::string>()) {
      shape.emplace_back(Symbol{Origin::Input, size.is_null() ? "" : *size.as<std::string>()});
      continue;
    }
    if (!size.as<int64_t>() || *size.as<int64_t>() < 0) throw InputError(excerpt(size), " is not a size");
    shape.emplace_back(*size.as<int64_t>());
  }
  return {field<std::string>(entry, "name"), {*dtype, shape}};
}

/// The index of a count among the outputs serves as its id.
std::vector<Port> outputs_of(const Datum::List& entries) {
  std::vector<Port> ports;
  std::ranges::transform(entries, std::back_inserter(ports), port_of);
  for (uint32_t i = 0; i < ports.size(); ++i) {
    OutputRole& role = ports[i].role;
    if (entries[i].find("role")) {
      const auto& name = field<std::string>(entries[i], "role");
      role.kind = parse_role(name);
      if (role.kind == RoleKind::None) throw InputError(quote(name), " is not a role");
      role.count_id = role.kind == RoleKind::Count ? i : 0;
    }
    if (!entries[i].find("padding")) continue;
    for (const Datum& padding : field<Datum::List>(entries[i], "padding")) {
      const auto& name = field<std::string>(padding, "count");
      const auto count = std::ranges::find(ports, name, &Port::name);
      if (count == ports.end()) throw InputError("the count ", quote(name), " is not an output");
      role.padding.push_back({field<int64_t>(padding, "axis"), static_cast<uint32_t>(count - ports.begin())});
    }
  }
  return ports;
}

}  // namespace

Datum manifest_of(const Partition& partition, const std::vector<std::string>& files, const CProgram& program) {
  Datum::List inputs, outputs, parts;
  for (const Port& port : partition.inputs) inputs.emplace_back(tensor_entry(port.name, port.declared));
  for (const Port& port : partition.outputs) outputs.push_back(output_entry(port, partition.outputs));
  for (size_t i = 0; i < files.size(); ++i) {
    Map entry = part_entry(partition.parts[i], files[i]);
    if (program.functions.contains(i)) add_function(entry, program.functions.at(i));
    parts.emplace_back(entry);
  }
  Map manifest{{"version", version}, {"inputs", inputs}, {"outputs", outputs}, {"parts", parts}};
  if (!program.source.empty()) {
    manifest.insert(manifest.begin() + 1,
                    {{"c_sources", Datum::List{program.source_name}}, {"c_header", program.header_name}});
  }
  return manifest;
}

Partition read_manifest(const std::string& path) {
  const MappedFile file(path);
  return in_place(printable(path), [&] {
    Datum manifest;
    file.read([&manifest](std::string_view json) { manifest = parse_json(json); });
    check_version(manifest, version);
    Partition partition{.outputs = outputs_of(field<Datum::List>(manifest, "outputs"))};
    std::ranges::transform(field<Datum::List>(manifest, "inputs"), std::back_inserter(partition.inputs), port_of);
    for (const Datum& part : field<Datum::List>(manifest, "parts")) {
      const std::string part_path = std::filesystem::path(path).parent_path() / field<std::string>(part, "file");
      partition.parts.push_back({lowercase(field<std::string>(part, "kind")) == "network", load(part_path)});
    }
    return partition;
  });
}

}  // namespace onnxcut
