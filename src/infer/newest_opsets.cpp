#include "infer/newest_opsets.h"

#include <algorithm>
#include <bit>

#include "infer/inference.h"
#include "onnxcut/ir/registry.h"

namespace onnxcut {
namespace {

using Operand = Signature::Operand;
using DTypes = std::vector<DType>;

struct Revision {
  int64_t opset;
  std::vector<Op> ops;
  /// Empty where only the meaning changed, or attributes came whose defaults the registry has.
  std::function<void(Signature&)> apply;
};

void for_each_operand(Signature& signature, const std::function<void(Operand&)>& visit) {
  std::ranges::for_each(signature.inputs, visit);
  std::ranges::for_each(signature.outputs, visit);
}

auto allow(std::vector<std::string> type_variables, DTypes dtypes) {
  return [type_variables = std::move(type_variables), dtypes = std::move(dtypes)](Signature& signature) {
    for_each_operand(signature, [&](Operand& operand) {
      if (std::ranges::count(type_variables, operand.type_variable) == 0) return;
      operand.dtypes.insert(operand.dtypes.end(), dtypes.begin(), dtypes.end());
      std::ranges::sort(operand.dtypes);
    });
  };
}

// Each container that may hold uint8 may hold the narrower types and bfloat16 too.
void allow_all_optionals(Signature& signature) {
  DTypes added;
  for (auto number = static_cast<int>(DType::BFloat16); number <= static_cast<int>(DType::Float6E3M2); ++number) {
    added.push_back(static_cast<DType>(number));
  }
  allow({"O", "V"}, added)(signature);
  for_each_operand(signature, [&](Operand& operand) {
    if (std::ranges::count(operand.dtypes, DType::UInt8) == 0 && operand.type_variable != "B") operand.dtypes.clear();
    for (const std::string& type : std::vector(operand.other_types)) {
      const size_t at = type.find("(uint8)");
      if (at == std::string::npos) continue;
      for (const DType dtype : added)
        operand.other_types.push_back(std::string(type).replace(at + 1, 5, to_string(dtype)));
    }
  });
}

void forbid_integers(Signature& signature) {
  for_each_operand(signature, [](Operand& operand) {
    if (operand.type_variable == "T") std::erase_if(operand.dtypes, is_integer);
  });
}

void allow_int32_indices(Signature& signature) {
  signature.inputs.at(1).type_variable = "Tind";
  signature.inputs.at(1).dtypes = {DType::Int32, DType::Int64};
}

void add_states_output(Signature& signature) {
  Operand states = signature.outputs.back();
  states.name = "states";
  states.required = false;
  signature.outputs.push_back(std::move(states));
  signature.max_outputs = signature.outputs.size();
}

Operand floats(const char* name, bool required = true) {
  return {name, "T", {DType::Float32, DType::Float16, DType::Float64, DType::BFloat16}, {}, required};
}

Operand typed(const char* name, DTypes dtypes) { return {name, "", std::move(dtypes), {}, true}; }

/// A new operator. `settings` are its attributes without a default.
auto define(std::vector<Operand> inputs, Operand output, std::vector<Signature::Setting> settings = {}) {
  const auto required = static_cast<size_t>(std::ranges::count(inputs, true, &Operand::required));
  const size_t most = inputs.size();
  return [made = Signature{std::move(inputs), {std::move(output)}, required, most, 1, 1, std::move(settings)}](
             Signature& signature) { signature = made; };
}

const std::vector<Revision>& revisions() {
  static const std::vector<Revision> all = [] {
    using enum DType;
    using enum Op;
    const DTypes six_bits = {Float6E2M3, Float6E3M2}, words = {UInt8, UInt32};
    const std::vector<Signature::Setting> packing = {
        {"bits", int64_t{}}, {"group_size", int64_t{}}, {"radix", int64_t{}}};
    return std::vector<Revision>{
        {28, {BitShift}, allow({"T"}, {Int8, Int16, Int32, Int64})},
        {28, {Cast}, allow({"T1", "T2"}, six_bits)},
        {28, {Celu}, allow({"T"}, {BFloat16, Float16, Float64})},
        {28, {Compress, Einsum, ReverseSequence, Unique}, allow({"T"}, {BFloat16})},
        {28, {DepthToSpace, Mod, SpaceToDepth}},
        {28, {DequantizeLinear}, allow({"T1"}, six_bits)},
        {28, {OneHot}, allow({"T3"}, {BFloat16})},
        {28, {Optional, OptionalGetElement, OptionalHasElement}, allow_all_optionals},
        {28, {QuantizeLinear}, allow({"T3"}, six_bits)},
        {28, {ReduceLogSum, ReduceLogSumExp}, forbid_integers},
        {28, {SwiGLU}, define({floats("A"), floats("B")}, floats("Y"))},
        {29, {CausalConvWithState, Gemm, HammingWindow, MeanVarianceNormalization, ScatterElements}},
        {29,
         {DequantizePacked},
         define({typed("x", {UInt8})}, floats("y"),
                {{"format", std::string(), {}, true}, {"shape", Ints(), {}, true}})},
        {29, {Expm1, Log1p}, define({floats("input")}, floats("output"))},
        {29, {GatherND, ScatterND}, allow_int32_indices},
        {29, {GeGLU}, define({floats("A"), floats("B")}, floats("Y"))},
        {29,
         {GroupedMatMul},
         define({floats("input"), floats("weights"), typed("group_indices", {Int32, Int64}), floats("bias", false)},
                floats("output"))},
        {29, {LinearAttention}, add_states_output},
        {29, {LogCumSumExp}, define({floats("X")}, floats("Y"))},
        {29, {Pack}, define({typed("X", {UInt8})}, typed("Y", words), packing)},
        {29, {Unpack}, define({typed("X", words), typed("count", {Int64})}, typed("Y", {UInt8}), packing)},
    };
  }();
  return all;
}

bool concerns(const Revision& revision, Op op, int64_t opset) {
  return revision.opset <= opset && std::ranges::count(revision.ops, op) > 0;
}

void infer_gated(Inference& in) {
  in.result() = in.input(0).facts.type;
  in.require(in.shape(0).size() == in.shape(1).size(), "its inputs must have one shape");
  for (size_t axis = 0; axis < in.shape(0).size(); ++axis) {
    in.result().shape->at(axis) = in.unify(in.shape(0)[axis], in.shape(1)[axis]);
  }
}

void infer_grouped_product(Inference& in) {
  in.set_dtype(in.input(0).dtype());
  const Shape &rows = in.shape(0), &weights = in.shape(1), &groups = in.shape(2);
  in.require(rows.size() == 2 && weights.size() == 3 && groups.size() == 2, "its inputs must have 2, 3 and 2 axes");
  const size_t columns = in.node.get_int("transB") != 0 ? 1 : 2;
  in.unify(rows[1], weights[3 - columns]);
  in.result().shape = Shape{in.unify(rows[0], groups[0]), groups[1], weights[columns]};
}

void infer_pack(Inference& in) {
  const auto word = static_cast<DType>(in.node.get_int("output_type"));
  in.set_dtype(word);
  const int64_t group = in.node.get_int("group_size", 1), radix = in.node.get_int("radix");
  int64_t bits = in.node.get_int("bits");
  if (radix > 1) {
    int64_t codes = 1;
    for (int64_t i = 0; i < group; ++i)
      in.require(!__builtin_mul_overflow(codes, radix, &codes), "its groups are too large");
    bits = std::bit_width(static_cast<uint64_t>(codes - 1));
  }
  in.require(bits > 0 && group > 0 && bit_width(word) > 0, "it needs `bits`, or `radix` and `group_size`");
  Shape shape = in.shape(0);
  Dim& size = shape[in.axis()];
  size = ceil_div(ceil_div(size, group) * bits, bit_width(word));
  in.result().shape = std::move(shape);
}

void infer_unpack(Inference& in) {
  in.set_dtype(DType::UInt8);
  Shape shape = in.shape(0);
  const auto count = in.elements(1);
  shape[in.axis()] = count && count->size() == 1 ? count->front() : in.unknown();
  in.result().shape = std::move(shape);
}

void infer_causal_convolution(Inference& in) {
  in.set_dtype(in.input(0).dtype());
  const Shape &x = in.shape(0), &weights = in.shape(1);
  in.require(x.size() == 3 && weights.size() == 3, "its input and its weights must have 3 axes");
  in.result(0).shape = x;
  in.result(1).shape = Shape{x[0], x[1], (weights[2] - 1) * in.node.get_int("dilation")};
}

void infer_linear_attention(Inference& in) {
  constexpr size_t past_state = 3;
  in.set_dtype(in.input(in.node.input(past_state) ? past_state : 0).dtype());
  in.result(0).dtype = in.input(0).dtype();
  const Shape &query = in.shape(0), &value = in.shape(2);
  const int64_t query_heads = in.node.get_int("q_num_heads"), own_heads = in.node.get_int("v_num_heads");
  const int64_t value_heads = own_heads > 0 ? own_heads : in.node.get_int("kv_num_heads");
  in.require(query.size() == 3 && value.size() == 3, "its inputs must have 3 axes");
  in.require(query_heads > 0 && value_heads > 0, "it needs at least one head");
  const Dim key_width = floor_div(query[2], query_heads), value_width = floor_div(value[2], value_heads);
  in.result(0).shape = Shape{query[0], query[1], value_width * (own_heads > 0 ? own_heads : query_heads)};
  in.result(1).shape = Shape{query[0], value_heads, key_width, value_width};
  if (in.results.size() > 2) in.result(2).shape = Shape{query[0], query[1], value_heads, key_width, value_width};
}

}  // namespace

int64_t last_revision(Op op, int64_t opset) {
  int64_t last = 0;
  for (const Revision& revision : revisions()) {
    if (concerns(revision, op, opset)) last = revision.opset;
  }
  return last;
}

void revise(Signature& signature, Op op, int64_t opset) {
  for (const Revision& revision : revisions()) {
    if (revision.apply && concerns(revision, op, opset)) revision.apply(signature);
  }
  for (const Attribute& fallback : defaults_of(op, opset)) {
    if (!signature.attribute(fallback.name))
      signature.attributes.push_back({fallback.name, fallback.value, fallback.value});
  }
  std::ranges::sort(signature.attributes, {}, &Signature::Setting::name);
}

void attach_newest_inference() {
  attach_inference({Op::CausalConvWithState}, infer_causal_convolution);
  attach_inference({Op::GeGLU, Op::SwiGLU}, infer_gated);
  attach_inference({Op::GroupedMatMul}, infer_grouped_product);
  attach_inference({Op::LinearAttention}, infer_linear_attention);
  attach_inference({Op::LogCumSumExp}, infer_like_first_input);
  attach_inference({Op::Pack}, infer_pack);
  attach_inference({Op::Unpack}, infer_unpack);
  attach_inference({Op::DequantizePacked}, [](Inference& in) {
    in.result() = {static_cast<DType>(in.node.get_int("output_dtype")), to_dims(in.node.get_ints("shape"))};
  });
}

}  // namespace onnxcut
