#include "onnxcut/sym/dim.h"

#include <gtest/gtest.h>

#include <random>

namespace onnxcut {
namespace {

Dim named(const char* name, Interval bounds = {}) { return Dim(Symbol{Origin::Input, name, bounds}); }

TEST(Dim, HasOneSpellingForEqualPolynomials) {
  const Dim a = named("a");
  const Dim b = named("b");
  EXPECT_EQ((a + b) * (a - b), a * a - b * b);
  EXPECT_EQ(exact_div((a + b) * b * 6, a + b), b * 6);
  EXPECT_EQ(exact_div(a * b + 1, a), std::nullopt);
  EXPECT_EQ(to_string(a * 2 - b + 1), "2*a - b + 1");
}

TEST(Dim, SymbolsOfOneNameStayApart) { EXPECT_NE(named("n"), named("n")); }

TEST(Dim, FloorDivisionRounds) {
  const Dim n = named("n");
  EXPECT_NE(floor_div(n, 2) * 2, n);
  EXPECT_EQ(floor_div(n * 4 + 3, 2), n * 2 + 1);
  EXPECT_EQ(floor_div(floor_div(n, 2), 3), floor_div(n, 6));
  EXPECT_EQ(floor_div(-7, 2), -4);
}

TEST(Dim, ProvesOrderThroughMinAndMax) {
  const Dim n = named("n");
  EXPECT_TRUE(provably_le(min(n, 5), n));
  EXPECT_EQ(min(min(n, 5), n), min(n, 5));
  EXPECT_EQ(min(named("k", {0, 4}), 5).bounds().high, 4);
  EXPECT_FALSE(provably_le(n, 5));
  EXPECT_FALSE(provably_lt(0, n));
}

TEST(Dim, RefusesToOverflow) { EXPECT_THROW(Dim(unbounded) + 1, DimOverflow); }

// Each expression is built beside its value at random sizes.
TEST(Dim, AgreesWithPlainArithmetic) {
  std::mt19937 random(1);
  const auto below = [&random](size_t count) { return static_cast<int64_t>(random() % count); };
  for (int trial = 0; trial < 400; ++trial) {
    const Dim x = named("x", {0, trial % 2 == 0 ? 9 : unbounded});
    const int64_t at_x = below(10);
    const int64_t at_y = below(10);
    std::vector<std::pair<Dim, int64_t>> pool = {{x, at_x}, {named("y"), at_y}, {3, 3}, {-2, -2}};
    for (int step = 0; step < 8; ++step) {
      const auto [a, i] = pool[below(pool.size())];
      const auto [b, j] = pool[below(pool.size())];
      const int64_t divisor = 1 + below(6);
      const std::vector<std::pair<Dim, int64_t>> results = {
          {a + b, i + j},
          {a - b, i - j},
          {a * divisor, i * divisor},
          {min(a, b), std::min(i, j)},
          {max(a, b), std::max(i, j)},
          {floor_div(a, divisor), (i - (i % divisor + divisor) % divisor) / divisor}};
      const auto& [dim, value] = pool.emplace_back(results[below(results.size())]);
      ASSERT_EQ(dim.substitute([&](const Dim& symbol) { return symbol == x ? at_x : at_y; }), value) << to_string(dim);
      ASSERT_TRUE(dim.bounds().low <= value && value <= dim.bounds().high) << to_string(dim);
      ASSERT_TRUE(!provably_le(a, b) || i <= j) << to_string(a) << " <= " << to_string(b);
    }
  }
}

TEST(Dim, ASymbolThatIsNamedLikeASumStaysWholeInText) {
  const Dim total = named("past + 1"), batch = named("batch");
  EXPECT_EQ(to_string(total), "past + 1");
  EXPECT_EQ(to_string(total * 2), "2*(past + 1)");
  EXPECT_EQ(to_string(total * batch), "(past + 1)*batch");
  EXPECT_EQ(to_string(batch - total), "-(past + 1) + batch");
  EXPECT_EQ(to_string(floor_div(total, 2)), "floor((past + 1)/2)");
}

}  // namespace
}  // namespace onnxcut
