#include <onnx/defs/parser.h>

#include "io/fragment.h"
#include "io/limits.h"
#include "ir/builtin_operators.h"
#include "onnxcut/base/error.h"
#include "onnxcut/io/io.h"

namespace onnxcut {
namespace {

/// ONNX's parser recurses without a limit of its own.
void check_nesting(std::string_view text) {
  constexpr size_t deepest = 4 * io::limits::subgraph_depth;
  size_t depth = 0;
  bool in_quotes = false;
  for (size_t i = 0; i < text.size(); ++i) {
    if (in_quotes) {
      in_quotes = text[i] != '"';
      if (text[i] == '\\') ++i;
    } else if (text[i] == '#') {
      i = std::min(text.find('\n', i), text.size());
    } else if (text[i] == '"') {
      in_quotes = true;
    } else if (text[i] == '(' || text[i] == '{') {
      if (++depth > deepest) throw InputError("ONNX text may be nested at most ", deepest, " deep");
    } else if ((text[i] == ')' || text[i] == '}') && depth > 0) {
      --depth;
    }
  }
}

onnx::ModelProto parse_proto(const std::string& text) {
  check_nesting(text);
  onnx::ModelProto proto;
  std::string problem;
  try {
    const auto status = onnx::OnnxParser::Parse(proto, text.c_str());
    if (!status.IsOK()) problem = status.ErrorMessage();
  } catch (const std::exception& error) {  // a number that is out of range
    problem = error.what();
  }
  std::ranges::replace(problem, '\n', ' ');
  if (!problem.empty()) throw InputError("not valid ONNX text: ", printable(problem));
  return proto;
}

void import_opset(onnx::ModelProto& proto, const std::string& domain, int64_t version) {
  if (std::ranges::count(proto.opset_import(), domain, &onnx::OperatorSetIdProto::domain) > 0) return;
  onnx::OperatorSetIdProto& opset = *proto.add_opset_import();
  opset.set_domain(domain);
  opset.set_version(version);
}

}  // namespace

Model parse_text(std::string_view text) { return load_bytes(parse_proto(std::string(text)).SerializeAsString()); }

Model parse_fragment(std::string_view text, const Model* host) {
  const size_t start = text.find_first_not_of(" \t\r\n");
  const bool lacks_name = start != std::string_view::npos && text[start] == '(';
  onnx::ModelProto proto = parse_proto(cat(lacks_name ? "fragment " : "", text));
  constexpr int64_t first_with_plain_initializers = 4;
  if (!proto.has_ir_version()) proto.set_ir_version(first_with_plain_initializers);
  if (host) {
    for (const auto& [domain, version] : host->opsets) import_opset(proto, domain, version);
  }
  // Without a host, any opset will do that has all of the fragment's operators.
  int64_t opset = 17;
  for (const onnx::NodeProto& node : proto.graph().node())
    opset = std::max(opset, first_opset(parse_op(node.op_type())));
  import_opset(proto, "", opset);

  // Loading wants a type for each input, so the others get one for the while.
  std::vector<bool> is_untyped;
  for (onnx::ValueInfoProto& input : *proto.mutable_graph()->mutable_input()) {
    is_untyped.push_back(!input.has_type());
    if (is_untyped.back()) input.mutable_type()->mutable_tensor_type()->set_elem_type(onnx::TensorProto::FLOAT);
  }
  Model fragment = load_bytes(proto.SerializeAsString());
  for (size_t i = 0; i < fragment.graph().inputs().size(); ++i) {
    Value* input = fragment.graph().inputs()[i];
    if (is_untyped[i]) input->declared = input->facts.type = {};
  }
  for (const Node* node : fragment.graph().all_nodes()) {
    const std::string domain = node->operator_id().domain;
    if (fragment.opset(domain) == 0) fragment.set_opset(domain, 1);
  }
  return fragment;
}

}  // namespace onnxcut
