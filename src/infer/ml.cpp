// The operators of ai.onnx.ml. libonnx derives nothing for several, and no sizes for others.
#include <algorithm>

#include "infer/inference.h"

namespace onnxcut {
namespace {

/// A list of features is one sample.
Dim samples_in(const Inference& in) {
  if (in.shape(0).empty() || in.shape(0).size() > 2) throw Inference::Unknown();
  return in.shape(0).size() == 1 ? 1 : in.shape(0)[0];
}

template <class T>
int64_t length_of(const Node& node, std::string_view attribute) {
  const auto* list = node.find<std::vector<T>>(attribute);
  return list ? std::ssize(*list) : 0;
}

int64_t labels_of(const Node& node) {
  return std::max({length_of<std::string>(node, "classlabels_strings"), length_of<int64_t>(node, "classlabels_ints"),
                   length_of<int64_t>(node, "classlabels_int64s")});
}

/// One score stands for two classes, and gives each a column.
int64_t linear_scores(const Node& node) {
  const int64_t scores = length_of<float>(node, "intercepts");
  return scores == 1 && labels_of(node) == 2 ? 2 : scores;
}

/// Without probabilities, there is a score for each pair of classes.
int64_t svm_scores(const Node& node) {
  const int64_t classes = labels_of(node);
  const bool is_by_pairs = length_of<int64_t>(node, "vectors_per_class") > 0 && length_of<float>(node, "prob_a") == 0;
  return is_by_pairs ? std::max<int64_t>(classes * (classes - 1) / 2, 2) : classes;
}

template <int64_t (*count_scores)(const Node&)>
void classifier(Inference& in) {
  in.set_dtype(DType::Float32);
  in.result().dtype = length_of<std::string>(in.node, "classlabels_strings") > 0 ? DType::String : DType::Int64;
  in.result().shape = Shape{samples_in(in)};
  if (const int64_t scores = count_scores(in.node); scores > 0 && in.results.size() > 1)
    in.result(1).shape = Shape{samples_in(in), scores};
}

void regressor(Inference& in) {
  in.set_dtype(in.node.op_type() == "TreeEnsemble" ? in.input(0).dtype() : DType::Float32);
  in.result().shape = Shape{samples_in(in), in.node.get_int("n_targets", in.node.get_int("targets", 1))};
}

void feature_vectorizer(Inference& in) {
  in.set_dtype(DType::Float32);
  Dim features = 0;
  for (const int64_t count : in.node.get_ints("inputdimensions")) features = features + count;
  in.result().shape = Shape{samples_in(in), features};
}

/// ONNX Runtime makes a row of a list, and stock inference does not.
void array_feature_extractor(Inference& in) {
  in.set_dtype(in.input(0).dtype());
  Shape shape = in.shape(0);
  if (shape.empty()) throw Inference::Unknown();
  shape.back() = product(in.shape(1));
  in.results[0].onnx_inference_differs = shape.size() == 1;
  in.result().shape = shape.size() == 1 ? Shape{1, shape[0]} : shape;
}

void dict_vectorizer(Inference& in) {
  infer_with_libonnx(in);
  in.result().shape =
      Shape{1, length_of<std::string>(in.node, "string_vocabulary") + length_of<int64_t>(in.node, "int64_vocabulary")};
}

void elementwise_to_float(Inference& in) {
  in.set_dtype(DType::Float32);
  in.result().shape = in.shape(0);
}

}  // namespace

void attach_ml_inference() {
  const auto attach = [](std::initializer_list<std::string_view> types, InferenceFunction infer) {
    for (const std::string_view type : types) attach_inference({find_operator("ai.onnx.ml", type)}, infer);
  };
  attach({"LinearClassifier"}, classifier<linear_scores>);
  attach({"SVMClassifier"}, classifier<svm_scores>);
  attach({"TreeEnsembleClassifier"}, classifier<labels_of>);
  attach({"LinearRegressor", "SVMRegressor", "TreeEnsemble", "TreeEnsembleRegressor"}, regressor);
  attach({"FeatureVectorizer"}, feature_vectorizer);
  attach({"ArrayFeatureExtractor"}, array_feature_extractor);
  attach({"DictVectorizer"}, dict_vectorizer);
  attach({"Binarizer", "Imputer"}, infer_like_first_input);
  attach({"Normalizer", "Scaler"}, elementwise_to_float);
  attach({"CastMap", "CategoryMapper", "LabelEncoder", "OneHotEncoder", "ZipMap"}, infer_with_libonnx);
}

}  // namespace onnxcut
