#include "data/npy.h"

#include <re2/re2.h>

#include <algorithm>
#include <charconv>
#include <filesystem>

#include "base/mapped_file.h"
#include "base/messages.h"
#include "tensor/movement.h"

namespace onnxcut {
namespace {

constexpr std::string_view magic = "\x93NUMPY";
constexpr size_t max_rank = 64;  // NumPy's own limit

struct Header {
  std::string descr;
  bool fortran_order = false;
  Ints shape;
};

/// Reads a Python literal such as {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }.
Header parse_header(std::string_view text) {
  static const RE2 records(R"(['"]descr['"]\s*:\s*\[)", RE2::Latin1);
  static const RE2 descr(R"(['"]descr['"]\s*:\s*['"]([^'"]*)['"])", RE2::Latin1);
  static const RE2 order(R"(['"]fortran_order['"]\s*:\s*(True|False))", RE2::Latin1);
  static const RE2 shape(R"(['"]shape['"]\s*:\s*\(\s*([^)]*)\))", RE2::Latin1);
  static const RE2 size(R"((\d+)L?\s*,?\s*)", RE2::Latin1);  // Python 2 wrote an L after long integers.
  if (RE2::PartialMatch(text, records)) throw InputError("it holds records with named fields; save a plain array");

  Header header;
  re2::StringPiece fortran_order, sizes;
  const bool is_complete = RE2::PartialMatch(text, descr, &header.descr) &&
                           RE2::PartialMatch(text, order, &fortran_order) && RE2::PartialMatch(text, shape, &sizes);
  header.fortran_order = fortran_order == "True";
  for (int64_t next = 0; header.shape.size() < max_rank && RE2::Consume(&sizes, size, &next);) {
    header.shape.push_back(next);
  }
  if (!is_complete || !sizes.empty()) throw InputError("its .npy header is corrupt");
  return header;
}

struct ElementType {
  DType dtype = DType::Undefined;
  int64_t size = 0;  ///< In bytes.
  int64_t word = 0;  ///< The bytes that one byte order spans: half of a complex number, one character of a string.
  bool big_endian = false;
};

ElementType element_type(std::string_view descr) {
  static constexpr std::pair<std::string_view, DType> numbers[] = {
      {"b1", DType::Bool},        {"i1", DType::Int8},     {"i2", DType::Int16},   {"i4", DType::Int32},
      {"i8", DType::Int64},       {"u1", DType::UInt8},    {"u2", DType::UInt16},  {"u4", DType::UInt32},
      {"u8", DType::UInt64},      {"f2", DType::Float16},  {"f4", DType::Float32}, {"f8", DType::Float64},
      {"c16", DType::Complex128}, {"c8", DType::Complex64}};
  const bool big_endian = descr.starts_with('>');
  const std::string_view code = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
  for (const auto& [name, dtype] : numbers) {
    if (code != name) continue;
    const int64_t size = bit_width(dtype) / 8;
    return {dtype, size, code.starts_with('c') ? size / 2 : size, big_endian};
  }
  if (code.starts_with('O')) throw InputError("it holds pickled Python objects; save a plain array");
  if (code.starts_with('S') || code.starts_with('U')) {
    int32_t length = 0;
    const auto [end, error] = std::from_chars(code.data() + 1, code.data() + code.size(), length);
    const int64_t word = code.starts_with('U') ? 4 : 1;
    if (error == std::errc() && end == code.data() + code.size() && length > 0) {
      return {DType::String, word * length, word, big_endian};
    }
  }
  throw InputError("ONNX has no type for its elements, which are NumPy's ", quote(descr));
}

uint32_t little_endian(std::string_view bytes) {
  uint32_t number = 0;
  for (size_t i = 0; i < bytes.size(); ++i) number |= uint32_t{static_cast<uint8_t>(bytes[i])} << (8 * i);
  return number;
}

std::string utf8_of(std::string_view utf32) try {
  std::u32string characters(utf32.size() / sizeof(char32_t), U'\0');
  utf32.copy(reinterpret_cast<char*>(characters.data()), utf32.size());
  return std::filesystem::path(characters).string();
} catch (const std::filesystem::filesystem_error&) {
  throw InputError("one of its strings is not Unicode");
}

/// Fortran order is the reversed shape in C order. Each element moves as one more axis, of bytes.
std::string in_c_order(std::string data, const Ints& shape, int64_t element_size) {
  Ints stored(shape.rbegin(), shape.rend());
  Ints permutation = iota(std::ssize(shape));
  std::ranges::reverse(permutation);
  stored.push_back(element_size);
  permutation.push_back(std::ssize(shape));
  return transposed(Tensor(DType::UInt8, stored, std::move(data)), permutation).bytes();
}

Tensor decode(const Header& header, std::string_view payload) {
  const ElementType type = element_type(header.descr);
  const auto needed = static_cast<size_t>(element_count({element_count(header.shape), type.size}));
  if (payload.size() < needed) {
    throw InputError("it is cut off: its shape needs ", needed, " bytes of data, and it has ", payload.size());
  }
  if (payload.size() > needed) {
    throw InputError("it has ", payload.size() - needed, " bytes after its array; save several arrays as .npz");
  }
  std::string data(payload);
  if (type.big_endian) {
    for (auto word = data.begin(); word != data.end(); word += type.word) std::reverse(word, word + type.word);
  }
  if (header.fortran_order && !data.empty()) data = in_c_order(std::move(data), header.shape, type.size);
  if (type.dtype == DType::Bool) std::ranges::replace_if(data, [](char byte) { return byte != 0; }, char{1});
  if (type.dtype != DType::String) return {type.dtype, header.shape, std::move(data)};

  std::vector<std::string> strings;
  for (size_t at = 0; at < data.size(); at += type.size) {
    const std::string_view element = std::string_view(data).substr(at, type.size);
    std::string& text = strings.emplace_back(type.word == 4 ? utf8_of(element) : std::string(element));
    text.erase(text.find_last_not_of('\0') + 1);
  }
  return Tensor::from_strings(header.shape, std::move(strings));
}

}  // namespace

Tensor parse_npy(std::string_view bytes) {
  if (!bytes.starts_with(magic)) throw InputError("it is not a NumPy .npy file");
  const auto take = [&bytes](size_t count) {
    if (bytes.size() < count) throw InputError("it is cut off in its header");
    const std::string_view part = bytes.substr(0, count);
    bytes.remove_prefix(count);
    return part;
  };
  take(magic.size());
  const uint32_t version = little_endian(take(2).substr(0, 1));
  if (version < 1 || version > 3) throw InputError("it is in version ", version, " of .npy, and onnxcut reads 1 to 3");
  const Header header = parse_header(take(little_endian(take(version == 1 ? 2 : 4))));
  return decode(header, bytes);
}

Tensor read_npy(const std::string& path) {
  Tensor tensor;
  MappedFile(path).read([&](std::string_view bytes) {
    tensor = in_place("cannot read " + quote(path), [&] { return parse_npy(bytes); });
  });
  return tensor;
}

}  // namespace onnxcut
