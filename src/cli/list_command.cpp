#include "cli/command.h"
#include "job/listing.h"
#include "job/reference.h"
#include "legalize/legalize.h"
#include "onnxcut/catalog.h"
#include "recipe/schema.h"

namespace onnxcut::cli {
namespace {

Outcome run_list_command(const Invocation& call) {
  const Catalog& catalog = builtin_catalog();
  const std::string wanted = call.text("WHAT");
  const bool of_targets = wanted == "targets";
  if (call.has("--markdown")) return {reference_page(catalog.steps)};
  if (call.has("--schema")) return {to_json(of_targets ? target_schema() : recipe_schema(catalog.steps), 1)};
  if (call.has("--show")) return {builtin_source(catalog, wanted, call.text("--show"))};
  const Listing listing = list_tables(catalog, call.has("WHAT") ? std::optional(wanted) : std::nullopt, call.style);
  return {call.has("--json") ? to_json(listing.data) : listing.text};
}

}  // namespace

Command list_command() {
  return {
      .name = "list",
      .summary = "List the steps, the simplifier's rules, and the built-in recipes, targets and lowerings.",
      .options = {{"WHAT", Takes::One, "", "steps, rules, recipes, targets, lowerings or workarounds; by default all"},
                  {"--show", Takes::One, "NAME", "Print a built-in recipe or target, to start your own from"},
                  {"--schema", Takes::Nothing, "", "Print the JSON Schema of recipes or targets"},
                  {"--markdown", Takes::Nothing, "", "Print the reference page of the steps"}},
      .examples =
          "  onnxcut list rules\n  onnxcut list recipes --show static > mine.json\n  onnxcut list targets --show npu\n",
      .run = run_list_command};
}

}  // namespace onnxcut::cli
