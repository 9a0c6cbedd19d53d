// A node may need as a constant what the caller passes as a small input: an If on a sample rate, a Resize by a ratio.
// Such an input is a setting, and it steers the node. A partition is compiled for the values of its settings.
#pragma once

#include <optional>
#include <vector>

#include "onnx/model.h"

namespace hb {

// The graphs among a node's attributes.
std::vector<const onnx::Body*> BodiesOf(const onnx::Node& node);

// Whether an input of a model is small enough to be a setting.
bool CanBeSetting(const onnx::ValueInfo& input);

// Where the values that a node needs as constants come from, constants and shapes apart.
struct Sources {
  std::vector<int> inputs;  // of the main body, as indices into Model::values
  std::vector<int> nodes;   // of the main body, on the way from those inputs
};

class SourceFinder {
 public:
  explicit SourceFinder(const onnx::Model& model);

  // It covers the nodes in the bodies too. Null if one of those cannot be imported, or needs a loop's state, or if the
  // way is too long to be arithmetic on settings.
  std::optional<Sources> Of(const onnx::Node& node) const;

 private:
  enum class Origin : uint8_t { kNone, kInput, kLoopState };
  struct Writer {
    const onnx::Node* node = nullptr;
    int main_index = -1;
    Origin origin = Origin::kNone;  // if there is no node
  };

  void Index(const onnx::Body& body);
  bool CollectNeeds(const onnx::Node& node, std::vector<int>& ids) const;

  const onnx::Model& model_;
  std::vector<Writer> writers_;  // by value
};

}  // namespace hb
