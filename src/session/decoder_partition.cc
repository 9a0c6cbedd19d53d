#include "session/decoder_partition.h"

#include <algorithm>

#include "decoder/branch.h"
#include "decoder/layer_graph.h"
#include "qnn/client/shared_memory.h"

namespace hb {
namespace {

// The NPU reads memory that it shares with the host without a copy.
std::shared_ptr<std::byte> AllocateMirror(const Target& target, size_t bytes) {
  void* shared = target.has_chips && !target.backend->is_emulator() ? qnn::AllocateShared(bytes) : nullptr;
  return shared ? std::shared_ptr<std::byte>(static_cast<std::byte*>(shared), qnn::FreeShared) : Allocate(bytes);
}

decoder::ChooseCapacity DeclaredOr(Ints declared, int64_t (*ladder)(int64_t)) {
  return [declared = std::move(declared), ladder](int64_t rows) {
    const int64_t capacity = decoder::DeclaredCapacity(declared, rows);
    return capacity > 0 ? capacity : ladder(rows);
  };
}

// On our CPU backend a plan for each shape is cheap, so there the loss is no ground for a warning.
void TellOfDetour(const Target& target, Diagnostics& diagnostics, const std::string& text) {
  if (target.dialect() != Dialect::kOwnCpu) return diagnostics.WarnOnce(text);
  diagnostics.log.Info("{}", text);
}

}  // namespace

DecoderPartition::DecoderPartition(const Subgraph& subgraph, std::shared_ptr<const decoder::Decoder> decoder,
                                   const DecoderSettings& settings, Diagnostics& diagnostics)
    : name_(subgraph.name),
      decoder_(std::move(decoder)),
      settings_(settings),
      diagnostics_(diagnostics),
      runner_(decoder_->form,
              {.reads_in_place = settings.target.dialect() == Dialect::kOwnCpu && !settings.has_deadline,
               .mirror = settings.target.computes_in_fp16() ? decoder::Storage::kHalf : decoder::Storage::kFloat,
               .capacity = DeclaredOr(settings.capacities.cache, decoder::CacheCapacity),
               .source_capacity = DeclaredOr(settings.capacities.source, decoder::SourceCapacity),
               .allocate = [this](size_t bytes) { return AllocateMirror(settings_.target, bytes); },
               .graph = [this](const decoder::GraphKey& key,
                               std::span<const InputTensor> inputs) { return FindOrCompile(key, inputs); }}) {}

std::unique_ptr<DecoderPartition> DecoderPartition::Open(
    const Subgraph& subgraph, const DecoderSettings& settings,
    const std::function<std::unique_ptr<ShapeCompiler>()>& make_compiler, Diagnostics& diagnostics) {
  const std::optional<size_t> chooser = decoder::FindSwitch(*subgraph.model);
  std::unique_ptr<DecoderPartition> partition;
  for (const bool is_on : {true, false}) {
    try {
      if (auto found = decoder::Recognize(*subgraph.model, is_on)) {
        partition.reset(new DecoderPartition(subgraph, std::move(found), settings, diagnostics));
        if (chooser) partition->branch_ = {*chooser, is_on};
      }
    } catch (const Error& error) {
      TellOfDetour(
          settings.target, diagnostics,
          fmt::format("{} has a cache of keys and values, but is compiled by its shapes and not as a decoder: {}.",
                      subgraph.name, error.what()));
    }
    if (partition || !chooser) break;
  }
  if (!partition) return nullptr;
  partition->compiler_ = make_compiler();

  // Planning for a token packs the weights, which the first prompt would otherwise wait for.
  const decoder::Form& form = partition->decoder_->form;
  const int64_t batch = form.inputs[form.caches[0].input].sizes[0].factor, capacity = CapacityInPlace(form, batch, 1);
  try {
    if (partition->runner_.reads_in_place())
      partition->FindOrCompile({batch, 1, capacity, capacity, decoder::Storage::kInPlace}, {});
  } catch (const Unsupported& refusal) {
    diagnostics.log.Info("{} cannot be planned ahead: {}", subgraph.name, refusal.what());
  }
  return partition;
}

DecoderPartition::GraphPtr DecoderPartition::Find(const decoder::GraphKey& key) {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find(graphs_, key, &std::pair<decoder::GraphKey, GraphPtr>::first);
  if (found == graphs_.end()) return nullptr;
  graphs_.splice(graphs_.begin(), graphs_, found);
  return found->second;
}

DecoderPartition::GraphPtr DecoderPartition::FindOrCompile(const decoder::GraphKey& key,
                                                           std::span<const InputTensor> inputs) {
  if (GraphPtr graph = Find(key)) return graph;
  const std::lock_guard compiling(compile_mutex_);
  if (GraphPtr meanwhile = Find(key)) return meanwhile;
  if (const auto refusal = refusals_.find(key); refusal != refusals_.end()) throw Unsupported(refusal->second);
  GraphPtr graph;
  try {
    const decoder::LayerGraph layers = BuildLayerGraph(*decoder_, key, name_, settings_.target.dialect());
    const bool serves_others = key.tokens == 1 || key.tokens == decoder::kChunk;
    graph =
        std::make_shared<const RunFunction>(compiler_->Compile(layers.subgraph, layers.inputs, serves_others, inputs));
  } catch (const Unsupported& refusal) {
    refusals_[key] = refusal.what();
    throw;
  }
  GraphPtr evicted;  // it is freed outside the lock
  const std::lock_guard lock(mutex_);
  graphs_.emplace_front(key, graph);
  // A text needs a graph for its prompts and one for its tokens.
  if (graphs_.size() > std::max<size_t>(settings_.most_kept, 2)) {
    evicted = graphs_.back().second;
    graphs_.pop_back();
  }
  return graph;
}

bool DecoderPartition::Run(const RunArgs& args) {
  if (branch_) {
    const InputTensor& chooser = args.inputs[branch_->first];
    if (Product({chooser.shape.begin(), chooser.shape.end()}) != 1) return false;
    if ((*static_cast<const uint8_t*>(chooser.data) != 0) != branch_->second) return false;
  }
  try {
    runner_.Run(args);
    return true;
  } catch (const decoder::Declined& cause) {
    if (!has_declined_.exchange(true)) {
      TellOfDetour(settings_.target, diagnostics_,
                   fmt::format("Some runs of {} are compiled by their shapes and not as steps of a decoder: {}.", name_,
                               cause.what()));
    }
    return false;
  }
}

}  // namespace hb
