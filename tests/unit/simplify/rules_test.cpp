#include <gtest/gtest.h>

#include <algorithm>

#include "../proofs/oracle.h"
#include "onnxcut/base/error.h"
#include "onnxcut/io/io.h"
#include "onnxcut/passes/simplify.h"
#include "onnxcut/rewrite/rewriter.h"
#include "rule_case.h"

namespace onnxcut::test {
namespace {

const std::vector<RuleCase>& all_cases() {
  static const std::vector<RuleCase> cases = read_rule_cases("tests/rules");
  return cases;
}

std::vector<std::string> operators_of(const Model& model) {
  std::vector<std::string> operators;
  for (const Node* node : model.graph().all_nodes()) {
    if (node->op() != Op::Constant) operators.emplace_back(node->op_type());
  }
  std::ranges::sort(operators);
  return operators;
}

std::string listing(const Model& model, const RewriteReport& report) {
  std::string text = cat('\n', test::listing(model.graph()));
  for (const auto& [rule, count] : report.applied) text += cat(rule, '*', count, ' ');
  return text;
}

void expect_same_outputs(const RuleCase& rule_case, const Model& original, const Model& simplified, bool exact) {
  std::optional<double> tolerance;
  if (!exact) tolerance = std::stod(rule_case.setting("tolerance", {"1e-4"}).at(0));
  const Session before(original);
  const Session after(simplified);
  std::string last_failure;
  int runs = 0;
  for (const Sizes& sizes : rule_case.sizes(original)) {
    std::string where;
    for (const auto& [name, size] : sizes) where += cat(name, '=', size, ' ');
    for (const bool special : {false, true}) {
      if (special && rule_case.settings.contains("finite")) continue;
      const Feeds feeds = rule_case.feeds(original, sizes, special);
      std::vector<Tensor> expected;
      try {
        expected = before.run(feeds);
      } catch (const RequestError& error) {
        last_failure = error.what();
        continue;
      }
      ++runs;
      std::vector<Tensor> actual;
      ASSERT_NO_THROW(actual = after.run(feeds)) << where;
      ASSERT_EQ(expected.size(), actual.size());
      for (size_t i = 0; i < expected.size(); ++i) {
        ASSERT_EQ(tensor_complaint(expected[i], actual[i], tolerance), "") << "output " << i << ' ' << where;
      }
    }
  }
  EXPECT_GT(runs, 0) << "the original never ran: " << last_failure;
}

void check(const RuleCase& rule_case, const std::string& opset) {
  static const Rules rules = simplify_rules();
  const auto rule = std::ranges::find(rules, rule_case.rule, &Rule::name);
  ASSERT_TRUE(rule != rules.end()) << "there is no such rule";
  const std::vector<std::string> skip = rule_case.setting("skip");
  // Rules that undo each other must fail the case, not hang it.
  const RewriteOptions options{rule->exactness == Exactness::BitExact, {skip.begin(), skip.end()}, 10'000};

  const Model original = parse_text(rule_case.text(opset));
  Model model = parse_text(rule_case.text(opset));
  const RewriteReport report = rewrite(model, rules, options);
  ASSERT_LT(report.total, options.limit) << report.last;
  SCOPED_TRACE(cat("opset ", model.opset(), listing(model, report)));
  EXPECT_EQ(report.applied.contains(rule->name), rule_case.fires) << "whether the rule fired";
  if (rule_case.fires) EXPECT_EQ(join(operators_of(model), " "), join(rule_case.operators, " "));

  const std::string bytes = serialize(model);
  ASSERT_EQ(checker_complaint(bytes), "");
  Model reloaded = load_bytes(bytes);
  expect_same_outputs(rule_case, original, reloaded, options.exact);

  const RewriteReport again = rewrite(reloaded, rules, options);
  EXPECT_TRUE(serialize(reloaded) == bytes) << "a second run changed the model:" << listing(reloaded, again);
}

class CaseTest : public testing::Test {
 public:
  explicit CaseTest(const RuleCase& rule_case) : case_(&rule_case) {}
  void TestBody() override {
    SCOPED_TRACE(cat(case_->file, ':', case_->line));
    for (const std::string& opset : case_->setting("opsets", {"17"})) check(*case_, opset);
  }

 private:
  const RuleCase* case_;
};

[[maybe_unused]] const bool registered = [] {
  for (const RuleCase& rule_case : all_cases()) {
    std::string name = rule_case.title;
    std::ranges::replace_if(name, [](unsigned char letter) { return !std::isalnum(letter); }, '_');
    testing::RegisterTest(cat("Rule/", rule_case.rule).c_str(), name.c_str(), nullptr, nullptr, rule_case.file.c_str(),
                          rule_case.line, [&rule_case]() -> testing::Test* { return new CaseTest(rule_case); });
  }
  return true;
}();

TEST(Rules, EachHasOneNameAnEquationACaseAndANearMiss) {
  std::set<std::string> names;
  for (const Rule& rule : simplify_rules()) {
    EXPECT_TRUE(names.insert(rule.name).second) << rule.name << " is in the table twice";
    EXPECT_FALSE(rule.equation.empty()) << rule.name;
    for (const bool fires : {true, false}) {
      const auto is_one = [&](const RuleCase& other) { return other.rule == rule.name && other.fires == fires; };
      EXPECT_TRUE(std::ranges::any_of(all_cases(), is_one))
          << rule.name << " has no " << (fires ? "case" : "near miss");
    }
  }
}

}  // namespace
}  // namespace onnxcut::test
