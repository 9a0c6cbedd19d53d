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

}  // namespace

void TellOfPlainCompile(const Target& target, Diagnostics& diagnostics, const std::string& text) {
  if (target.dialect() != Dialect::kOwnCpu) return diagnostics.WarnOnce(text);
  diagnostics.log.Info("{}", text);
}

FoundDecoder FindDecoder(const Subgraph& subgraph) {
  const std::optional<size_t> chooser = decoder::FindSwitch(*subgraph.model);
  FoundDecoder found;
  for (const bool is_on : {true, false}) {
    try {
      found.decoder = decoder::Recognize(*subgraph.model, is_on);
    } catch (const Error& error) {
      found.obstacle = error.what();
    }
    if (chooser) found.branch = {*chooser, is_on};
    if (found.decoder || !chooser) break;
  }
  return found;
}

DecoderPartition::DecoderPartition(std::string name, std::shared_ptr<const decoder::Form> form,
                                   const DecoderSettings& settings, Diagnostics& diagnostics)
    : name_(std::move(name)),
      form_(std::move(form)),
      settings_(settings),
      diagnostics_(diagnostics),
      runner_(*form_,
              {settings.reads_in_place, settings.mirror,
               [this](int64_t rows) { return CapacityFor(rows, settings_.capacities.cache, decoder::CacheCapacity); },
               [this](int64_t rows) { return CapacityFor(rows, settings_.capacities.source, decoder::SourceCapacity); },
               [this](size_t bytes) { return AllocateMirror(settings_.target, bytes); },
               std::bind_front(&DecoderPartition::FindOrCompile, this)}) {}

DecoderPartition::DecoderPartition(std::string name, FoundDecoder found, std::unique_ptr<ShapeCompiler> compiler,
                                   const DecoderSettings& settings, Diagnostics& diagnostics)
    : DecoderPartition(std::move(name), {found.decoder, &found.decoder->form}, settings, diagnostics) {
  found_ = std::move(found);
  compiler_ = std::move(compiler);
}

void DecoderPartition::PlanAhead() {
  if (!runner_.reads_in_place()) return;
  const int64_t batch = decoder::LeastBatch(*form_), capacity = decoder::CapacityInPlace(*form_, batch, 1);
  try {
    FindOrCompile({batch, 1, capacity, capacity, decoder::Storage::kInPlace}, {});
  } catch (const Unsupported& refusal) {
    diagnostics_.log.Info("{} cannot be planned ahead: {}", name_, refusal.what());
  }
}

void DecoderPartition::Add(const decoder::GraphKey& key, RunFunction graph) {
  added_[key] = std::make_shared<const RunFunction>(std::move(graph));
}

int64_t DecoderPartition::CapacityFor(int64_t rows, const Ints& declared, int64_t (*ladder)(int64_t)) const {
  const auto found = std::ranges::lower_bound(declared, rows);
  if (found != declared.end()) return *found;
  if (!compiler_ && !declared.empty()) Refuse("it has room for {} rows, and this step needs {}", declared.back(), rows);
  return ladder(rows);
}

DecoderPartition::GraphPtr DecoderPartition::Find(const decoder::GraphKey& key) {
  if (const auto added = added_.find(key); added != added_.end()) return added->second;
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find(recent_, key, &std::pair<decoder::GraphKey, GraphPtr>::first);
  if (found == recent_.end()) return nullptr;
  recent_.splice(recent_.begin(), recent_, found);
  return found->second;
}

DecoderPartition::GraphPtr DecoderPartition::FindOrCompile(const decoder::GraphKey& key,
                                                           std::span<const InputTensor> inputs) {
  if (GraphPtr graph = Find(key)) return graph;
  if (!compiler_ && key.storage != settings_.mirror) Refuse("a row of a cache is NaN, or beyond fp16's range");
  if (!compiler_) Refuse("it has no graph for {}", key.Describe());
  const std::lock_guard compiling(compile_mutex_);
  if (GraphPtr meanwhile = Find(key)) return meanwhile;
  if (const auto refusal = refusals_.find(key); refusal != refusals_.end()) throw Unsupported(refusal->second);
  GraphPtr graph;
  try {
    const decoder::LayerGraph layers = BuildLayerGraph(*found_.decoder, key, name_, settings_.target.dialect());
    const bool serves_others = key.tokens == 1 || key.tokens == decoder::kChunk;
    graph =
        std::make_shared<const RunFunction>(compiler_->Compile(layers.subgraph, layers.inputs, serves_others, inputs));
  } catch (const Unsupported& refusal) {
    refusals_[key] = refusal.what();
    throw;
  }
  GraphPtr evicted;  // it is freed outside the lock
  const std::lock_guard lock(mutex_);
  recent_.emplace_front(key, graph);
  // A text needs a graph for its prompts and one for its tokens.
  if (recent_.size() > std::max<size_t>(settings_.most_kept, 2)) {
    evicted = recent_.back().second;
    recent_.pop_back();
  }
  return graph;
}

bool DecoderPartition::Run(const RunArgs& args) {
  if (found_.branch) {
    const InputTensor& chooser = args.inputs[found_.branch->first];
    if (chooser.type().count() != 1) return false;
    if ((*static_cast<const uint8_t*>(chooser.data) != 0) != found_.branch->second) return false;
  }
  try {
    runner_.Run(args);
    return true;
  } catch (const decoder::Declined& cause) {
    if (!compiler_) {
      Fail<InvalidArgument>(
          "{} is a saved decoder, and cannot run this step: {}. Run the original model, or compile it with other "
          "capacities in `hexbridge compile --capacity`.",
          name_, cause.what());
    }
    if (!has_declined_.exchange(true)) {
      TellOfPlainCompile(settings_.target, diagnostics_,
                         fmt::format("Some runs of {} are compiled by their shapes and not as steps of a decoder: {}.",
                                     name_, cause.what()));
    }
    return false;
  }
}

}  // namespace hb
