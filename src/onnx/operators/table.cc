// The operator table, and why the operators that are not in it stay with ONNX Runtime.
#include "onnx/operators/families.h"

namespace hb::onnx {

const std::vector<Importer>& Importers() {
  static const Rows table = [] {
    Rows all;
    for (const auto family : {ActivationRows,     ArithmeticRows, AttentionRows, ContribAttentionRows, ControlFlowRows,
                              ConvolutionRows,    EinsumRows,     FourierRows,   GroupedAttentionRows, IndexingRows,
                              LinearRows,         MovementRows,   NormRows,      PoolingRows,          QuantizationRows,
                              QuantizedLayerRows, RecurrentRows,  ReductionRows, ResizeRows,           SamplingRows,
                              ShapeRows}) {
      for (Importer& row : family()) all.push_back(std::move(row));
    }
    return all;
  }();
  return table;
}

const std::vector<LeftOut>& LeftOutOperators() {
  static const std::vector<LeftOut> groups{
      {RefusalKind::kDataDependentShape,
       "the shape of its output depends on the values of its input",
       {"NonMaxSuppression", "NonZero", "Unique", "com.microsoft.DynamicTimeWarping", "com.microsoft.Unique"}},
      {RefusalKind::kRandom,
       "it is random, and only ONNX Runtime's own generator follows its seed",
       {"Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"}},
      {RefusalKind::kSequence,
       "QNN has no sequences or optional values",
       {"ConcatFromSequence", "Optional", "OptionalGetElement", "OptionalHasElement", "SequenceAt", "SequenceConstruct",
        "SequenceEmpty", "SequenceErase", "SequenceInsert", "SequenceLength", "SequenceMap", "SplitToSequence"}},
      {RefusalKind::kText,
       "it works on text or encoded files, which QNN cannot",
       {"ImageDecoder", "RegexFullMatch", "StringConcat", "StringNormalizer", "StringSplit", "TfIdfVectorizer"}},
      {RefusalKind::kOther,
       "it makes a table, which ONNX Runtime turns into a constant when its inputs are constants",
       {"BlackmanWindow", "HammingWindow", "HannWindow", "MelWeightMatrix"}},
      {RefusalKind::kTraining, "it serves training", {"NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"}},
      {RefusalKind::kSearch,
       "it is a search whose length depends on the data",
       {"com.microsoft.BeamSearch", "com.microsoft.GreedySearch", "com.microsoft.Sampling",
        "com.microsoft.WhisperBeamSearch"}},
      {RefusalKind::kOther,
       "it picks weights by the data, so a fixed graph would have to run every expert",
       {"com.microsoft.MoE", "com.microsoft.QMoE"}},
      {RefusalKind::kCpuProviderOnly,
       "it is specific to ONNX Runtime's CPU provider: save the model with at most the extended optimisations",
       {"com.microsoft.NhwcMaxPool", "com.microsoft.nchwc.AveragePool", "com.microsoft.nchwc.Conv",
        "com.microsoft.nchwc.GlobalAveragePool", "com.microsoft.nchwc.GlobalMaxPool", "com.microsoft.nchwc.MaxPool",
        "com.microsoft.nchwc.ReorderInput", "com.microsoft.nchwc.ReorderOutput", "com.microsoft.nchwc.Upsample"}},
  };
  return groups;
}

std::optional<Refusal> WhyLeftOut(std::string_view name) {
  for (const auto& [kind, reason, names] : LeftOutOperators()) {
    if (std::find(names.begin(), names.end(), name) != names.end()) return Refusal{kind, std::string(reason)};
  }
  return std::nullopt;
}

bool HasQuantization(const Model& model) {
  static const Rows conversions = QuantizationRows();
  return std::ranges::any_of(model.main.nodes, [](const Node& node) {
    return node.importer && std::ranges::count(conversions, node.importer->name, &Importer::name) > 0;
  });
}

}  // namespace hb::onnx
