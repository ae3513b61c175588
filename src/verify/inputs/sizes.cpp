#include "verify/inputs/sizes.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "analysis/size_formula.h"
#include "onnxcut/base/remedy.h"
#include "verify/inputs/images.h"

namespace onnxcut::verify {
namespace {

enum class Role : uint8_t { Batch, Colours, Side, Length, Past, NewTokens };

Role role_of(const InputSpec& spec, size_t axis) {
  const Shape& shape = *spec.shape;
  if (const auto tokens = spec.token_axes.find(axis); tokens != spec.token_axes.end())
    return tokens->second == Tokens::Past ? Role::Past : tokens->second == Tokens::New ? Role::NewTokens : Role::Length;
  const std::string name = shape[axis].symbol() ? lowercase(shape[axis].symbol()->name) : "";
  if (name.find("batch") != std::string::npos) return Role::Batch;
  if (name.find("past") != std::string::npos) return Role::Past;
  const auto layout = shape.size() > 2 ? image_layout(shape) : std::nullopt;
  if (layout && !shape[layout->height].is_constant() && !shape[layout->width].is_constant()) {
    if (axis == layout->height || axis == layout->width) return Role::Side;
    if (axis == layout->channels) return Role::Colours;
  }
  return axis == 0 && shape.size() > 1 ? Role::Batch : Role::Length;
}

/// The first attempts give each dimension a size of its own, since equal ones hide mix-ups. Later ones suit models
/// that need unnamed dimensions to be equal, a batch of one, or long inputs. With a KV cache, the rounds are several
/// tokens after a past, a first prompt, and one step of decoding.
int64_t size_for(Role role, size_t ordinal, size_t round, size_t attempt) {
  constexpr std::array<int64_t, 3> batches{1, 2, 3}, sides{224, 128, 160}, lengths{7, 16, 33}, pasts{4, 0, 5};
  const size_t phase = round % 3;
  const int64_t apart = attempt < 2 ? static_cast<int64_t>(ordinal) : 0;
  switch (role) {
    case Role::Batch: return attempt == 0 || attempt == 2 ? batches.at(phase) + apart : 1;
    case Role::Colours: return 3;
    case Role::Side: return attempt < 4 ? sides.at(phase) + 32 * apart : attempt == 4 ? 640 : 256 << phase;
    case Role::Past: return attempt < 3 ? pasts.at(phase) : 0;
    case Role::NewTokens: return phase == 2 || attempt == 1 || attempt >= 5 ? 1 : lengths.at(phase);
    case Role::Length: return attempt < 4 ? lengths.at(phase) + 3 * apart : attempt == 4 ? 512 << phase : 1;
  }
  return 1;
}

Sizes sizes_by(const InputSpecs& specs, const std::function<int64_t(Role, size_t ordinal)>& size_of) {
  Sizes chosen;
  std::map<Role, size_t> seen;
  for (const InputSpec& spec : specs) {
    for (size_t axis = 0; spec.shape && axis < spec.shape->size(); ++axis) {
      const Dim& dim = (*spec.shape)[axis];
      if (dim.is_constant() || chosen.contains(dim)) continue;
      const Role role = role_of(spec, axis);
      chosen[dim] = size_of(role, seen[role]++ % 8);
    }
  }
  return chosen;
}

/// Limits each size to `ceiling`, and keeps its parity unless that would make it 0.
Sizes capped(Sizes sizes, int64_t ceiling) {
  for (auto& [dim, size] : sizes) {
    if (size > ceiling) size = std::max<int64_t>(ceiling - (size - ceiling) % 2, 1);
  }
  return sizes;
}

/// The number of elements in all inputs without a default, as a double, which cannot overflow.
double element_total(const std::vector<Ints>& shapes, const InputSpecs& specs) {
  double total = 0;
  for (size_t i = 0; i < shapes.size(); ++i) {
    if (!specs[i].value->initializer())
      total += std::accumulate(shapes[i].begin(), shapes[i].end(), 1.0, std::multiplies<double>());
  }
  return total;
}

/// Gives the sizes that follow from others their values: a mask's length, and what is named like "past + 1".
void derive_sizes(const InputSpecs& specs, bool mask_covers_past, Sizes& chosen) {
  std::map<std::string, Dim> by_name;
  for (const auto& [dim, size] : chosen) {
    if (dim.symbol()) by_name[dim.symbol()->name] = size;
  }
  for (auto& [dim, size] : chosen) {
    const auto value = dim.symbol() ? evaluate_size_formula(dim.symbol()->name, by_name) : std::nullopt;
    if (value && value->constant() >= 0) size = value->constant().value_or(size);
  }
  std::map<Tokens, int64_t> counts;
  std::vector<Dim> totals;
  for (const InputSpec& spec : specs) {
    for (const auto& [axis, tokens] : spec.token_axes) {
      const Dim& dim = spec.shape->at(axis);
      counts.emplace(tokens, dim.is_constant() ? *dim.constant() : chosen.at(dim));
      if (tokens == Tokens::Total && !dim.is_constant()) totals.push_back(dim);
    }
  }
  if (!counts.contains(Tokens::New)) return;
  for (const Dim& total : totals) chosen[total] = counts[Tokens::New] + (mask_covers_past ? counts[Tokens::Past] : 0);
}

std::vector<Ints> shapes_at(const InputSpecs& specs, Sizes chosen, const Ints& of_unknown_rank,
                            bool mask_covers_past = true) {
  derive_sizes(specs, mask_covers_past, chosen);
  std::vector<Ints> shapes;
  for (const InputSpec& spec : specs) {
    Ints& shape = shapes.emplace_back(spec.shape ? Ints{} : of_unknown_rank);
    for (const Dim& dim : spec.shape.value_or(Shape{}))
      shape.push_back(dim.is_constant() ? *dim.constant() : chosen.at(dim));
  }
  return shapes;
}

}  // namespace

std::vector<Ints> choose_sizes(const InputSpecs& specs, const Draw& draw, const Sizes& wanted) {
  constexpr double usual_limit = 1 << 23, hard_limit = 1 << 28;
  const std::array<Ints, generation_attempts> unknown_ranks{
      {{2, 3}, {1, 3, 32, 32}, {3}, {}, {2, 3, 4}, {1}, {1, 512}}};
  Sizes sizes =
      sizes_by(specs, [&draw](Role role, size_t ordinal) { return size_for(role, ordinal, draw.round, draw.attempt); });
  for (const InputSpec& spec : specs) {
    if (draw.attempt == audio_attempt && spec.shape && !spec.shape->empty() && sizes.contains(spec.shape->back()))
      sizes[spec.shape->back()] = draw.round % 3 == 1 ? 256 : 512;
  }
  for (const auto& [dim, size] : wanted) sizes[dim] = size;
  const auto shapes_up_to = [&](int64_t ceiling) {
    return shapes_at(specs, capped(sizes, ceiling), unknown_ranks.at(draw.attempt), draw.attempt != 2);
  };

  const double fixed_part = element_total(shapes_up_to(1), specs);
  if (fixed_part > hard_limit)
    throw Remediable<RequestError>("the inputs are too large to generate", "Give real ones", remedy::GiveData{});
  const double limit = std::clamp(3 * fixed_part, usual_limit, hard_limit);
  int64_t ceiling = 1 << 13;
  while (element_total(shapes_up_to(ceiling), specs) > limit) ceiling = ceiling * 3 / 4;
  return shapes_up_to(ceiling);
}

std::vector<Ints> usual_sizes(const InputSpecs& specs, int64_t side) {
  const auto usual = [side](Role role, size_t /*ordinal*/) -> int64_t {
    if (role == Role::Past || role == Role::NewTokens)
      return usual_count(role == Role::Past ? Tokens::Past : Tokens::New);
    return role == Role::Batch ? 1 : role == Role::Colours ? 3 : role == Role::Side ? side : 128;
  };
  return shapes_at(specs, sizes_by(specs, usual), {});
}

Sizes sizes_in(const InputSpecs& specs, const Feeds& feeds) {
  Sizes sizes;
  for (const InputSpec& spec : specs) {
    const auto fed = feeds.find(spec.value->name);
    if (fed == feeds.end() || !spec.shape || fed->second.rank() != std::ssize(*spec.shape)) continue;
    for (size_t axis = 0; axis < spec.shape->size(); ++axis) {
      if (!(*spec.shape)[axis].is_constant()) sizes.emplace((*spec.shape)[axis], fed->second.shape()[axis]);
    }
  }
  return sizes;
}

}  // namespace onnxcut::verify
