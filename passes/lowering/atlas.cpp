#include "lowering/atlas.h"

#include <algorithm>

#include "lowering/rewrites.h"

namespace onnxcut::lowering {
namespace {

int64_t ceiling_quotient(int64_t a, int64_t b) { return (a + b - 1) / b; }

Value* int32s(Builder& build, const Ints& values) {
  return build.constant(Tensor::from_ints(DType::Int32, {std::ssize(values)}, values));
}

}  // namespace

// A page is as large as the stack, and each map goes into the first that has columns left for it.
Atlas atlas_of(Builder& build, const tail::PyramidRoiAlign& pyramid) {
  const Ints stack = pyramid.stacked_sizes();
  const int64_t height = stack[2], width = stack[3];
  std::vector<Atlas::Map> maps;
  std::vector<Values> contents;
  Ints used;
  for (const tail::PyramidRoiAlign::Level& level : pyramid.levels) {
    const int64_t rows = size_of(level.features, 2), columns = size_of(level.features, 3);
    Value* features = build.pad(build.cast(level.features, DType::Float32), {0, 0, 0, 0, 0, 0, height - rows, 0});
    for (int64_t image = 0; image < size_of(features, 0); ++image) {
      const int64_t page = std::ranges::find_if(used, [&](int64_t n) { return n + columns <= width; }) - used.begin();
      if (page == std::ssize(used)) {
        used.push_back(0);
        contents.emplace_back();
      }
      maps.push_back({page, {0, level.top, rows}, {used[page], level.left, columns}});
      contents[page].push_back(build.narrow(features, 0, image, image + 1));
      used[page] += columns;
    }
  }
  Values pages;
  for (size_t page = 0; page < used.size(); ++page)
    pages.push_back(build.pad(build.concat(contents[page], 3), {0, 0, 0, 0, 0, 0, 0, width - used[page]}));
  return {build.concat(pages, 0), maps};
}

// The boxes are sorted by page. Before each further page come size - 1 fillers, so no group has boxes of two pages.
Groups grouped_by_page(Builder& build, const Atlas& atlas, Value* batch_indices, int64_t largest_size) {
  const int64_t boxes = size_of(batch_indices, 0), last_page = size_of(atlas.pages, 0) - 1;
  const int64_t size = ceiling_quotient(boxes, ceiling_quotient(boxes, largest_size));
  if (last_page == 0) return {size};
  const int64_t groups = ceiling_quotient(boxes + last_page * (size - 1), size), slots = groups * size;
  Ints page_of_map, filler_pages, filler_keys;
  for (const Atlas::Map& map : atlas.maps) page_of_map.push_back(map.page);
  for (int64_t page = 1; page <= last_page; ++page) filler_pages.resize(page * (size - 1), page);
  filler_pages.resize(slots - boxes, last_page);
  for (const int64_t page : filler_pages) filler_keys.push_back(2 * page - 1);
  const auto with_fillers = [&](Value* x, const Ints& fillers) {
    return fillers.empty() ? x : build.concat({x, int32s(build, fillers)}, 0);
  };

  Value* pages = build.gather(int32s(build, page_of_map), batch_indices);
  Value* keys = with_fillers(build.with(Op::Mul, pages, 2), filler_keys);
  Value* order = top_k_in_any_tie_order(build, {keys, slots, 0, false}).output(1);
  Value* firsts = build.reshape(columns(build, build.reshape(order, {groups, size}), 0, 1), {groups});
  Ints box_of_entry = iota(boxes);
  box_of_entry.resize(slots, boxes - 1);
  return {size, build.gather(with_fillers(pages, filler_pages), firsts),
          build.gather(int32s(build, box_of_entry), order),
          top_k_in_any_tie_order(build, {build.cast(order, DType::Int32), boxes, 0, false}).output(1)};
}

}  // namespace onnxcut::lowering
