#include "static/outputs.h"

#include <algorithm>

#include "ir/roles.h"
#include "nms/overflow.h"
#include "onnxcut/base/text.h"

namespace onnxcut {
namespace {

class Wiring {
 public:
  explicit Wiring(Padder& padder) : padder_(padder), graph_(padder.model().graph()) {}

  StaticReport run() {
    for (Node* node : padder_.batch_nodes) {
      for (size_t i = 0; i < node->inputs().size(); ++i) {
        if (padder_.is_lowered(node->input(i))) node->set_input(i, padder_.operand(*node, i));
      }
    }
    for (size_t i = 0; i < graph_.outputs().size(); ++i) {
      if (padder_.is_lowered(graph_.outputs()[i])) wire(i);
    }
    for (const Count& count : counts_) {
      Value* total =
          padder_.reduce(Op::ReduceSum, padder_.cast(padder_.rows.mask(count.axis), DType::Int32), {0}, true);
      const std::string name =
          add(counts_.size() == 1 ? "num_detections" : count.users[0].name + "_count", total, count.id);
      for (StaticReport::PaddedOutput user : count.users) {
        user.count = name;
        report_.outputs.push_back(user);
      }
    }
    if (Value* overflow = overflow_flag()) report_.overflow = noted("overflow", flag_overflow(padder_, overflow));
    return report_;
  }

 private:
  struct Count {
    Axis axis;
    uint32_t id;
    std::vector<StaticReport::PaddedOutput> users;
  };

  void wire(size_t index) {
    Padded x = padder_.padded(graph_.outputs()[index]);
    Port& port = graph_.port(index);
    for (int64_t axis = 0; axis < x.rank(); ++axis) {
      if (!x.axes[axis].rows) continue;
      const int64_t most = padder_.options.max_detections.value_or(unbounded);
      if (most < x.axes[axis].size) is_output_truncated_ = true;
      has_joined_rows_ |= was_joined_after_truncation(x.axes[axis]);
      x = padder_.packed(x, axis, most);
      const Axis& rows = x.axes[axis];
      auto count = std::ranges::find(counts_, rows.count(), [](const Count& other) { return other.axis.count(); });
      if (count == counts_.end()) count = counts_.insert(count, {rows, unused_count_id(graph_)});
      port.role.padding.push_back({axis, count->id});
      count->users.push_back({port.name, {}, axis, rows.size});
    }
    Value* value = padder_.filled_out(x, 0);
    // The output's name goes to the value with cleared padding, so the value before must give it up.
    if (x.value && x.value != value && x.value->name == port.name) x.value->name.clear();
    port.declared = value->facts.type;
    graph_.set_output(index, value);
  }

  bool was_joined_after_truncation(const Axis& axis) const {
    const BoundedDim* rows = axis.rows;
    const auto is_truncated = [&] {
      return std::ranges::count(padder_.truncations, rows, &Padder::Truncation::rows) > 0;
    };
    while (rows && rows->parts.empty() && !is_truncated()) rows = rows->source;
    return rows && !rows->parts.empty();
  }

  Value* either(const Values& flags) {
    Value* any = nullptr;
    for (Value* flag : flags) any = any ? padder_.op(Op::Or, {any, flag}) : flag;
    return any;
  }

  Value* overflow_flag() {
    Values flags = padder_.overflows;
    Values dropped;
    for (const Padder::Truncation& truncation : padder_.truncations)
      (truncation.shows_in_first_rows ? flags : dropped).push_back(truncation.has_dropped);
    if (!dropped.empty()) {
      Values have_room;
      for (const auto& [axis, id, users] : counts_) {
        Value* last = padder_.gather(padder_.rows.mask(axis), padder_.scalar_int(axis.size - 1));
        have_room.push_back(padder_.op(Op::Not, {last}));
      }
      const bool always_matters = have_room.empty() || has_joined_rows_;
      flags.push_back(always_matters ? either(dropped) : padder_.op(Op::And, {either(dropped), either(have_room)}));
    }
    // An output that was only truncated shows its loss by a full count, so the flag can stay false.
    if (flags.empty() && is_output_truncated_) return padder_.scalar(DType::Bool, 0);
    return either(flags);
  }

  std::string add(const std::string& wanted, Value* value, uint32_t count_id) {
    graph_.add_output(value, {free_port_name(graph_, wanted), value->facts.type, {}, {RoleKind::Count, count_id}});
    return noted(wanted, graph_.ports().back().name);
  }

  std::string noted(const std::string& wanted, const std::string& name) {
    if (name != wanted)
      report_.notes.push_back(cat("The name ", quote(wanted), " is taken, so that output is ", quote(name), '.'));
    return name;
  }

  Padder& padder_;
  Graph& graph_;
  std::vector<Count> counts_;
  bool is_output_truncated_ = false;
  bool has_joined_rows_ = false;  // A Concat after the truncation may refill the rows that were dropped.
  StaticReport report_;
};

}  // namespace

StaticReport wire_outputs(Padder& padder) { return Wiring(padder).run(); }

}  // namespace onnxcut
