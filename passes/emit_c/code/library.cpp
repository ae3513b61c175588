#include "emit_c/code/library.h"

#include <array>

namespace onnxcut::emit {
namespace {

struct Definition {
  std::string_view name, text;
};

// As in libm, the float version's name ends in f.
constexpr auto for_both_float_types = std::to_array<Definition>({
    {"sigmoid", "static inline $0 sigmoid$1($0 x) { return 1 / (1 + exp$1(-x)); }"},
    {"maximum",
     "/* NaN wins, as in ONNX's Max and Min. */\n"
     "static inline $0 maximum$1($0 a, $0 b) { return a > b || a != a ? a : b; }"},
    {"minimum", "static inline $0 minimum$1($0 a, $0 b) { return a < b || a != a ? a : b; }"},
    {"at_least",
     "/* These two keep a NaN x and ignore a NaN bound, and are one instruction each. */\n"
     "static inline $0 at_least$1($0 x, $0 bound) { return bound > x ? bound : x; }"},
    {"at_most", "static inline $0 at_most$1($0 x, $0 bound) { return bound < x ? bound : x; }"},
    {"to_integer",
     "/* C leaves the conversion of NaN and of huge numbers undefined. */\n"
     "static inline int64_t to_integer$1($0 x) { return fabs$1(x) < 9.2e18$1 ? (int64_t)x : INT64_MIN; }"},
});

constexpr auto scalars = std::to_array<Definition>({
    {"add", R"(/* Integers wrap around, and a division by zero gives zero. */
static inline int64_t add(int64_t a, int64_t b) { return (int64_t)((uint64_t)a + (uint64_t)b); })"},
    {"subtract",
     "static inline int64_t subtract(int64_t a, int64_t b) { return (int64_t)((uint64_t)a - (uint64_t)b); }"},
    {"multiply",
     "static inline int64_t multiply(int64_t a, int64_t b) { return (int64_t)((uint64_t)a * (uint64_t)b); }"},
    {"divide",
     "static inline int64_t divide(int64_t a, int64_t b) { return b == -1 ? subtract(0, a) : b ? a / b : 0; }"},
    {"rest", "static inline int64_t rest(int64_t a, int64_t b) { return b == -1 || b == 0 ? 0 : a % b; }"},
    {"modulo", R"(/* With the sign of b. */
static inline int64_t modulo(int64_t a, int64_t b) {
  const int64_t r = rest(a, b);
  return r != 0 && (r < 0) != (b < 0) ? r + b : r;
})"},
    {"is_less", R"(/* Compilers warn about an operator whose outcome follows from its operands' types. */
static inline int is_less(int64_t a, int64_t b) { return a < b; })"},
    {"is_equal", "static inline int is_equal(int64_t a, int64_t b) { return a == b; }"},
    {"clamp_index", R"(/* A negative index counts from the end. No index leads outside the tensor. */
static inline int clamp_index(int64_t index, int size) {
  if (index < 0) index += size;
  return index < 0 ? 0 : index < size ? (int)index : size - 1;
})"},
    {"from_half", R"(static inline float from_half(uint16_t bits) {
  const int exponent = bits >> 10 & 31, fraction = bits & 1023;
  const float size = exponent == 31  ? (fraction ? NAN : INFINITY)
                     : exponent == 0 ? ldexpf((float)fraction, -24)
                                     : ldexpf((float)(fraction + 1024), exponent - 25);
  return bits >> 15 ? -size : size;
})"},
    {"to_half", R"(static inline uint16_t to_half(float x) {
  const int sign = signbit(x) ? 0x8000 : 0;
  const float size = fabsf(x);
  if (!(size < 65520.0f)) return (uint16_t)(sign | (size != size ? 0x7e00 : 0x7c00));
  const int exponent = size < 6.103515625e-5f ? -14 : ilogbf(size);
  return (uint16_t)(sign | ((exponent + 14) * 1024 + (int)rintf(ldexpf(size, 10 - exponent))));
})"},
});

constexpr auto selection = std::to_array<Definition>({
    {"float_key", R"(/* An integer that orders as x does. NaN is the lowest. */
static inline uint32_t float_key(float x) {
  uint32_t bits;
  if (x != x) return 0;
  x += 0.0f; /* -0 equals 0 */
  memcpy(&bits, &x, sizeof bits);
  return bits >> 31 ? ~bits : bits | 0x80000000u;
})"},
    {"float_of_key", R"(static inline float float_of_key(uint32_t key) {
  const uint32_t bits = key >> 31 ? key & 0x7fffffffu : ~key;
  float x;
  memcpy(&x, &bits, sizeof x);
  return x;
})"},
    {"entry", R"(/* The larger entry has the larger key, or else the lower index. */
static inline uint64_t entry(uint32_t key, int index) { return (uint64_t)key << 32 | ~(uint32_t)index; })"},
    {"entry_key", "static inline uint32_t entry_key(uint64_t e) { return (uint32_t)(e >> 32); }"},
    {"entry_index", "static inline int entry_index(uint64_t e) { return (int)~(uint32_t)e; }"},
    {"sift_down", R"(/* Puts `item` at or below `place` in a heap whose largest item is first. */
static void sift_down(uint64_t *heap, int size, int place, uint64_t item) {
  while (place < size / 2) {
    int child = 2 * place + 1;
    child += child + 1 < size && heap[child + 1] > heap[child];
    if (heap[child] <= item) break;
    heap[place] = heap[child];
    place = child;
  }
  heap[place] = item;
})"},
    {"make_heap", R"(static void make_heap(uint64_t *heap, int size) {
  for (int place = size / 2 - 1; place >= 0; --place) sift_down(heap, size, place, heap[place]);
})"},
    {"pop_heap", R"(static uint64_t pop_heap(uint64_t *heap, int *size) {
  const uint64_t largest = heap[0];
  --*size;
  sift_down(heap, *size, 0, heap[*size]);
  return largest;
})"},
    {"offer",
     R"(/* Keeps the k largest entries. They are stored inverted, so that the worst is at the top of the heap. */
static inline void offer(uint64_t *heap, int *size, int k, uint64_t e) {
  if (*size < k) {
    heap[(*size)++] = ~e;
    if (*size == k) make_heap(heap, k);
  } else if (~e < heap[0]) {
    sift_down(heap, k, 0, ~e);
  }
})"},
    {"sort_offered", R"(/* Leaves the entries with the largest first. */
static void sort_offered(uint64_t *heap, int size) {
  while (size > 0) {
    const uint64_t worst = ~pop_heap(heap, &size);
    heap[size] = worst;
  }
})"},
    {"keep_box",
     R"(/* One step of NMS. Appends the box to the `count` that are kept, unless it overlaps one of its class by more than
 * `threshold`. `kept` has five rows of `capacity`: the four sides and the area. */
static int keep_box(float *RESTRICT kept, int32_t *RESTRICT classes, int count, int capacity, const float box[4],
                    int is_centred, int32_t label, float threshold) {
  float *const lefts = kept, *const tops = lefts + capacity, *const rights = tops + capacity;
  float *const bottoms = rights + capacity, *const areas = bottoms + capacity;
  const float left = is_centred ? box[0] - box[2] / 2 : box[0] >= box[2] ? box[2] : box[0];
  const float right = is_centred ? box[0] + box[2] / 2 : box[0] >= box[2] ? box[0] : box[2];
  const float top = is_centred ? box[1] - box[3] / 2 : box[1] >= box[3] ? box[3] : box[1];
  const float bottom = is_centred ? box[1] + box[3] / 2 : box[1] >= box[3] ? box[1] : box[3];
  const float area = (right - left) * (bottom - top);
  for (int first = 0; first < count; first += 64) {
    const int end = count - first > 64 ? first + 64 : count;
    int is_suppressed = 0;
    for (int i = first; i < end; ++i) {
      const float width = at_mostf(right, rights[i]) - at_leastf(left, lefts[i]);
      const float height = at_mostf(bottom, bottoms[i]) - at_leastf(top, tops[i]);
      const float shared = width * height;
      is_suppressed |= (classes[i] == label) & (width > 0) & (height > 0) & (shared / (area + areas[i] - shared) > threshold);
    }
    if (is_suppressed) return 0;
  }
  lefts[count] = left;
  tops[count] = top;
  rights[count] = right;
  bottoms[count] = bottom;
  areas[count] = area;
  classes[count] = label;
  return 1;
})"},
});

constexpr auto sampling = std::to_array<Definition>({
    {"tap", R"(/* A row or a column of a feature map, and its share in a bin of RoiAlign. */
typedef struct {
  int32_t pixel;
  float weight;
} tap;)"},
    {"add_tap", R"(static inline int add_tap(tap *taps, int first, int end, int capacity, int pixel, float weight) {
  for (int i = end - 1; i >= first && i >= end - 2; --i) {
    if (taps[i].pixel != pixel) continue;
    taps[i].weight += weight;
    return end;
  }
  if (end == capacity) return end;
  taps[end].pixel = pixel;
  taps[end].weight = weight;
  return end + 1;
})"},
    {"find_taps",
     R"(/* RoiAlign along one axis: bin b reads taps[first[b]] up to taps[first[b + 1]]. The box lies in a map of `size` pixels,
 * of which `own` after the first `before` are real, and the others repeat the edge. Returns the number of taps. */
static int find_taps(tap *taps, int capacity, int32_t *first, int bins, float start, float length, int ratio, int size,
                     int before, int own) {
  const float bin = length / (float)bins;
  const int samples = ratio > 0 ? ratio : bin > 0 && bin < 65536 ? (int)ceilf(bin) : 0;
  int end = 0;
  for (int b = 0; b < bins; ++b) {
    first[b] = end;
    for (int i = 0; i < samples; ++i) {
      float at = start + (float)b * bin + ((float)i + 0.5f) * bin / (float)samples;
      if (!(at >= -1 && at <= (float)size)) continue;
      at = at_mostf(at_leastf(at, (float)before), (float)(before + own - 1));
      const int low = (int)at;
      const float fraction = at - (float)low;
      end = add_tap(taps, first[b], end, capacity, low - before, (1 - fraction) / (float)samples);
      if (fraction > 0) end = add_tap(taps, first[b], end, capacity, low + 1 - before, fraction / (float)samples);
    }
  }
  return first[bins] = end;
})"},
    {"sum_taps", R"(/* The weighted sum of lists of `length` numbers, which start `stride` apart. */
static void sum_taps(float *RESTRICT sums, int length, const float *RESTRICT lists, int stride, const tap *taps, int count) {
  int t = count % 2;
  if (t == 0) memset(sums, 0, sizeof(float) * (size_t)length);
  if (t == 1) {
    const float *const a = lists + taps[0].pixel * stride, weight = taps[0].weight;
    for (int i = 0; i < length; ++i) sums[i] = weight * a[i];
  }
  for (; t < count; t += 2) {
    const float *const a = lists + taps[t].pixel * stride, a_weight = taps[t].weight;
    const float *const b = lists + taps[t + 1].pixel * stride, b_weight = taps[t + 1].weight;
    for (int i = 0; i < length; ++i) sums[i] += a_weight * a[i] + b_weight * b[i];
  }
})"},
    {"pool_box",
     R"(/* Writes [channels, height, width] from features that have their channels last. For each row of bins it sums the
 * features' rows into `line`, and then that line's pixels into the `width` bins that follow it. */
static void pool_box(float *RESTRICT out, int channels, int height, int width, const float *features, int row_size,
                     float *line, const tap *rows, const int32_t *first_row, const tap *columns, const int32_t *first_column) {
  float *const bins = line + row_size;
  int left = columns[0].pixel, right = left;
  for (int t = 1; t < first_column[width]; ++t) {
    if (columns[t].pixel < left) left = columns[t].pixel;
    if (columns[t].pixel > right) right = columns[t].pixel;
  }
  for (int y = 0; y < height; ++y) {
    sum_taps(line + left * channels, (right - left + 1) * channels, features + left * channels, row_size,
             rows + first_row[y], first_row[y + 1] - first_row[y]);
    for (int x = 0; x < width; ++x)
      sum_taps(bins + x * channels, channels, line, channels, columns + first_column[x], first_column[x + 1] - first_column[x]);
    for (int c = 0; c < channels; ++c) {
      for (int x = 0; x < width; ++x) out[(c * height + y) * width + x] = bins[x * channels + c];
    }
  }
})"},
});

}  // namespace

Statements library() {
  Statements all;
  for (const auto& [name, text] : for_both_float_types) {
    all.define(cat(name, 'f'), substitute(text, {"float", "f"}));
    all.define(cat(name), substitute(text, {"double", ""}));
  }
  const auto add = [&all](const auto& definitions) {
    for (const auto& [name, text] : definitions) all.define(cat(name), cat(text));
  };
  add(scalars);
  add(selection);
  add(sampling);
  return all;
}

}  // namespace onnxcut::emit
