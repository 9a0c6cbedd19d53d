#include "padding/saved.h"

#include "ir/serialize.h"
#include "onnx/serialize.h"

namespace hb::padding {
namespace {

void PutSizes(ByteWriter& out, std::span<const InputSpec> inputs) {
  PutEach(out, inputs, [&](const InputSpec& input) {
    Put(out, input.type);
    out.Put<uint8_t>(input.value.has_value());
    out.PutText(input.value.value_or(""));
  });
}

InputSpecs GetSizes(ByteReader& in, size_t count) {
  InputSpecs inputs = GetEach(in, [&] {
    InputSpec input{GetType(in)};
    const bool has_value = in.Get<uint8_t>() != 0;
    std::string value = in.GetText();
    if (has_value && value.size() != input.type.bytes()) Fail<InvalidBinary>("a value does not fit its type");
    if (has_value) input.value = std::move(value);
    return input;
  });
  if (inputs.size() != count) Fail<InvalidBinary>("a capacity has another number of inputs than its nodes");
  return inputs;
}

// Which of the model's values are constants that these capacities read. They are built again to find out.
std::vector<bool> ConstantsRead(Subgraph subgraph, Dialect dialect, const std::vector<SavedCapacity>& capacities) {
  constexpr size_t kAlwaysKept = 512;
  std::vector<bool> is_read(subgraph.model->values.size());
  auto watched = std::make_shared<onnx::Model>(*subgraph.model);
  for (size_t id = 0; id < is_read.size(); ++id) {
    ConstantPtr& constant = watched->values[id].constant;
    is_read[id] = constant && constant->size() <= kAlwaysKept;
    if (!constant || is_read[id]) continue;
    constant = Constant::Lazy(constant->key(), constant->size(), [&is_read, id, constant](const std::vector<Blob>&) {
      is_read[id] = true;
      return constant->Read();
    });
  }
  subgraph.model = std::move(watched);
  for (const SavedCapacity& saved : capacities) Restore(subgraph, dialect, saved);
  return is_read;
}

}  // namespace

std::string SavePadding(const Subgraph& subgraph, Dialect dialect,
                        std::span<const std::shared_ptr<Capacity>> capacities) {
  std::vector<SavedCapacity> all;
  for (const std::shared_ptr<Capacity>& capacity : capacities) {
    InputSpecs sizes = capacity->specs();
    sizes.resize(subgraph.input_names.size());
    all.push_back({std::move(sizes), capacity->SampleSizes(), capacity->FeedDigest()});
  }
  ByteWriter out;
  onnx::Put(out, *subgraph.model, ConstantsRead(subgraph, dialect, all));
  out.Put<uint8_t>(dialect == Dialect::kQnnIntegers);
  PutEach(out, all, [&](const SavedCapacity& saved) {
    PutSizes(out, saved.sizes);
    PutEach(out, saved.samples, [&](const InputSpecs& sizes) { PutSizes(out, sizes); });
    out.Put(saved.feeds);
  });
  return std::move(out.bytes);
}

SavedPadding ReadPadding(const std::string& bytes) {
  ByteReader in(CopyBlob(bytes.data(), bytes.size()));
  SavedPadding saved{std::make_shared<onnx::Model>(onnx::GetModel(in)),
                     in.Get<uint8_t>() != 0 ? Dialect::kQnnIntegers : Dialect::kQnn};
  const auto sizes = [&] { return GetSizes(in, saved.model->main.inputs.size()); };
  saved.capacities = GetEach(in, [&] { return SavedCapacity{sizes(), GetEach(in, sizes), in.Get<Digest>()}; });
  return saved;
}

std::shared_ptr<Capacity> Restore(const Subgraph& subgraph, Dialect dialect, const SavedCapacity& saved) {
  std::string cause = "its masks differ";
  try {
    auto capacity =
        std::make_shared<Capacity>(subgraph, saved.sizes, dialect, saved.samples, std::vector<InputSpecs>());
    if (capacity->FeedDigest() == saved.feeds) return capacity;
  } catch (const Error& error) {
    cause = error.what();
  }
  Fail<InvalidBinary>("{} was padded in another way than this release pads it: {}. Compile the original model again.",
                      subgraph.name, cause);
}

}  // namespace hb::padding
