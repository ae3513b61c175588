// What `onnxcut list` shows of targets, workarounds and lowerings.
#include "legalize/legalize.h"
#include "legalize/workarounds.h"
#include "lowering/lowering.h"

namespace onnxcut {
namespace {

Datum names_of(const std::vector<Op>& operators) {
  std::vector<std::string> names;
  for (const Op op : operators) {
    // A plugin has a row for each of its domains.
    if (names.empty() || names.back() != cat(op)) names.push_back(cat(op));
  }
  return Datum::list_of(names);
}

const char* name_of(lowering::Accuracy accuracy) {
  if (accuracy == lowering::Accuracy::Exact) return "bit-exact";
  return accuracy == lowering::Accuracy::ChangesRounding ? "changes rounding" : "exact unless overflow";
}

}  // namespace

Datum targets_table() {
  Datum::List rows;
  for (const BuiltinTarget& builtin : builtin_targets()) {
    rows.emplace_back(Datum::Map{{"name", builtin.name}, {"description", Target::find(builtin.name).description}});
  }
  return rows;
}

Datum workarounds_table() {
  Datum::List rows;
  for (const legalization::Workaround& workaround : legalization::workarounds()) {
    rows.emplace_back(Datum::Map{{"name", workaround.name},
                                 {"description", workaround.fault},
                                 {"lowerings", Datum::list_of(workaround.lowerings)}});
  }
  return rows;
}

Datum lowerings_table() {
  Datum::List rows;
  for (const lowering::Lowering& each : lowering::lowerings()) {
    rows.emplace_back(Datum::Map{{"name", each.name},
                                 {"description", each.description},
                                 {"class", name_of(each.accuracy)},
                                 {"from", names_of(each.from)},
                                 {"emits", names_of(each.emits)}});
  }
  return rows;
}

}  // namespace onnxcut
