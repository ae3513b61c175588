#pragma once

#include <cstdint>
#include <variant>

#include "onnxcut/base/error.h"

namespace onnxcut {

/// What would let a refused request succeed, as data. Passes know no flags: `run_job` spells these for the user.
namespace remedy {

struct TensorType {
  std::string name, dtype;
  std::vector<int64_t> sizes;
};

/// The examples may be guesses, or missing.
struct FixInputShapes {
  std::vector<TensorType> examples;
};
/// End the model at these tensors, and make it static.
struct CutAt {
  std::vector<std::string> tensors;
  std::vector<TensorType> inputs;  ///< As they were when the request was refused.
};
struct DeclareType {
  std::string tensor, dtype;
};
struct ConvertOpset {
  int64_t version = 0;
};
/// Give a parameter of the running step, or else of the step `step`, which is to run instead.
struct SetParameter {
  std::string name;
  std::string value;  ///< It may be a placeholder, such as "N".
  std::string step;
};
/// Split the model into network and host parts, and give only the former to the target.
struct Split {
  std::string target;  ///< A name or a path.
};
/// Give these as several outputs, not as one name.
struct SeparateNames {
  std::vector<std::string> names;
};
struct WriteTo {
  std::string path;
};
struct FindNames {};
struct ListRules {};
struct FreezeInputs {};
struct MakeStatic {};
struct GiveData {};
struct AllowUnsupported {};
struct Inspect {};

}  // namespace remedy

struct Remedy {
  std::string advice;  ///< A sentence without its full stop, which the action may follow after a colon.
  std::variant<remedy::FixInputShapes, remedy::CutAt, remedy::DeclareType, remedy::ConvertOpset, remedy::SetParameter,
               remedy::Split, remedy::SeparateNames, remedy::WriteTo, remedy::FindNames, remedy::ListRules,
               remedy::FreezeInputs, remedy::MakeStatic, remedy::GiveData, remedy::AllowUnsupported, remedy::Inspect>
      action;
};

/// An InputError or a RequestError that knows what would help. Its message is the reason alone.
template <class Kind>
class Remediable : public Kind {
 public:
  Remediable(std::string_view reason, std::vector<Remedy> remedies) : Kind(reason), remedies_(std::move(remedies)) {}
  Remediable(std::string_view reason, std::string advice, decltype(Remedy::action) action)
      : Remediable(reason, {Remedy{std::move(advice), std::move(action)}}) {}

  const std::vector<Remedy>& remedies() const { return remedies_; }

 private:
  std::vector<Remedy> remedies_;
};

}  // namespace onnxcut
