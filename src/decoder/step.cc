#include "decoder/step.h"

#include <algorithm>
#include <cstring>

#include "decoder/present.h"
#include "ir/elements.h"
#include "ir/fp16_range.h"

namespace hb::decoder {
namespace {

// Calls task(i) for each i below `count`, on the caller's threads if the work is worth waking them. It must not throw.
void ForEachCache(size_t count, size_t bytes, const abi::ThreadPool* pool, std::function<void(size_t)> task) {
  constexpr size_t kWorthThreads = size_t{1} << 20;
  if (pool && pool->threads > 1 && bytes >= kWorthThreads) {
    return pool->run(
        pool->self, [](void* self, size_t i) { (*static_cast<std::function<void(size_t)>*>(self))(i); }, count, &task);
  }
  for (size_t i = 0; i < count; ++i) task(i);
}

// Calls copy(offset in the step's tensor, offset in the chunk's, size), all in bytes, for each row of the chunk that is
// a token of the step or, `with_padding`, a copy of one.
void ForEachTokenRow(const OpenType& type, const Lengths& lengths, const Chunk& chunk, bool with_padding, auto copy) {
  const TensorType whole = type.At(lengths);
  const size_t size = Product(whole.shape, type.TokenAxis() + 1) * SizeOf(type.dtype);
  for (size_t outer = 0; size > 0 && outer < whole.bytes() / size / lengths.tokens; ++outer) {
    for (int64_t row = with_padding ? 0 : chunk.done() - chunk.first; row < chunk.tokens; ++row)
      copy((outer * lengths.tokens + chunk.TokenAt(row)) * size, (outer * chunk.tokens + row) * size, size);
  }
}

}  // namespace

class Runner::Step {
 public:
  Step(Runner& runner, const RunArgs& args)
      : runner_(runner), form_(runner.form_), args_(args), lengths_(ReadLengths(form_, args.inputs)) {
    if (lengths_.batch == 0 || lengths_.tokens == 0 || (!form_.caches.back().grows() && lengths_.source == 0))
      Refuse("it has no tokens");
    RunHost();
    PlanChunks();
    PrepareChunk(chunks_[0]);
  }

  void Run() {
    AllocateOutputs();
    for (const Chunk& chunk : chunks_) {
      if (chunk.first > 0) PrepareChunk(chunk);
      RunChunk(chunk);
    }
    const bool evicts = std::ranges::any_of(writings_, [](const Writing& writing) { return !writing.evicted.empty(); });
    if (evicts) ForEachCache(presents_.size(), cache_bytes_, args_.pool, [&](size_t i) { presents_[i].Finish(); });
  }

 private:
  // All that is needed of the host is read now, so that bad inputs fail before any output is written.
  void RunHost() {
    Host host(form_, args_.inputs, lengths_);
    for (const Feed& feed : form_.feeds) {
      const Value value = host.Get(feed.result);
      if (value.type() != feed.type.At(lengths_))
        Refuse("'{}' has another shape than usual", form_.host.values[feed.result.value].name);
      feeds_.push_back(value->constant->Read());
    }
    for (const Cache& cache : form_.caches) {
      const bool is_alike = !caches_.empty() && cache.IsWrittenLike(form_.caches[caches_.size() - 1]);
      writings_.push_back(is_alike ? writings_.back() : WritingOf(cache, host, lengths_));
      caches_.push_back(args_.inputs[cache.input]);
      cache_bytes_ += caches_.back().type().bytes();
    }
    for (const Mask& mask : form_.masks) sights_.emplace_back(form_, mask, writings_[mask.cache], host, lengths_);
    ends_of_keys_.resize(lengths_.batch);
    for (size_t i = 0; i < sights_.size(); ++i) {
      for (int64_t sequence = 0; form_.caches[form_.masks[i].cache].grows() && sequence < lengths_.batch; ++sequence)
        ends_of_keys_[sequence] = std::max(ends_of_keys_[sequence], sights_[i].EndOfKeys(sequence));
    }
    for (size_t place = 0; place < form_.outputs.size(); ++place) {
      const Output& output = form_.outputs[place];
      if (output.source == Output::Source::kHost) {
        const Value value = host.Get({output.index});
        ready_outputs_[place] = {value.type(), value->constant->Read()};
      } else if (output.source == Output::Source::kInput) {
        const TensorType type = args_.inputs[output.index].type();
        ready_outputs_[place] = {type, BorrowBlob(args_.inputs[output.index].data, type.bytes())};
      }
    }
  }

  // The first chunk is the short one, so that the last token of the step is the last of a chunk.
  void PlanChunks() {
    // In place, chunks only bound the memory.
    constexpr int64_t kLongChunk = 2048;
    const bool in_place = runner_.reads_in_place_;
    const bool is_plain_token = lengths_.tokens == 1 && std::ranges::none_of(sights_, &Sight::HasBlankQuery);
    int64_t size = in_place ? kLongChunk : is_plain_token ? 1 : kChunk;
    bool may_cut = form_.is_divisible;
    for (int64_t cut = lengths_.tokens - size; cut > 0 && may_cut; cut -= size)
      may_cut = std::ranges::all_of(sights_, [&](const Sight& sight) { return sight.MayCutBefore(cut); });
    if (!may_cut) size = lengths_.tokens;
    if (!in_place && size == 1 && !is_plain_token) Refuse("its mask hides every key from the token");
    for (int64_t first = lengths_.tokens - RoundUp(lengths_.tokens, size); first < lengths_.tokens; first += size)
      chunks_.push_back(in_place && first < 0 ? Chunk{0, first + size} : Chunk{first, size});

    int64_t end = 0, rows = 0;
    for (size_t i = 0; i < caches_.size(); ++i) {
      if (form_.caches[i].grows()) end = std::max(end, std::ranges::max(writings_[i].starts) + lengths_.tokens);
      rows = std::max(rows, writings_[i].rows + lengths_.tokens);
    }
    key_ = {lengths_.batch, 0, 0, 0, in_place ? Storage::kInPlace : runner_.settings_.mirror};
    if (in_place) {
      if (rows > CapacityInPlace(form_, lengths_.batch, std::min(size, lengths_.tokens)))
        Refuse("a cache or its mask takes over 2 GB");
      return;
    }
    key_.capacity = runner_.settings_.capacity(end);
    if (lengths_.source > 0) key_.source_capacity = runner_.settings_.source_capacity(lengths_.source);
  }

  // Returns false if a row in use does not fit the mirrors' type.
  bool UpdateMirrors(const Chunk& chunk) {
    const bool is_unedited = mirrors_ != nullptr;
    if (!mirrors_) mirrors_ = runner_.BorrowMirrors(key_);
    std::vector<Ints> rows;
    for (size_t i = 0; i < caches_.size(); ++i) {
      Ints& used = rows.emplace_back(writings_[i].starts);
      for (int64_t sequence = 0; form_.caches[i].grows() && sequence < lengths_.batch; ++sequence)
        used[sequence] = std::min(used[sequence] + chunk.done(), ends_of_keys_[sequence]);
    }
    ForEachCache(caches_.size(), cache_bytes_, args_.pool,
                 [&](size_t i) { mirrors_->of_caches[i].Update(caches_[i], rows[i], is_unedited); });
    return key_.storage != Storage::kHalf || std::ranges::all_of(mirrors_->of_caches, [](const Mirror& mirror) {
             return !mirror.range().has_nan && mirror.range().peak() <= kMaxFp16;
           });
  }

  Blob FeedFor(size_t index, const Chunk& chunk, size_t size) const {
    const OpenType& type = form_.feeds[index].type;
    if (type.TokenAxis() < 0 || chunk.tokens == lengths_.tokens) return feeds_[index];
    auto part = Allocate(size);
    ForEachTokenRow(type, lengths_, chunk, true, [&](size_t in_step, size_t in_chunk, size_t bytes) {
      std::memcpy(part.get() + in_chunk, feeds_[index].data() + in_step, bytes);
    });
    return {std::move(part), size};
  }

  // Makes the inputs of the chunk's graph, and finds that graph.
  void PrepareChunk(const Chunk& chunk) {
    const bool in_place = key_.storage == Storage::kInPlace;
    key_.tokens = chunk.tokens;
    if (in_place) key_.source_capacity = key_.capacity = CapacityInPlace(form_, lengths_.batch, chunk.tokens);
    // A graph on float32 gets the true values, so its checks can tell which nodes they overflow.
    while (!in_place && !UpdateMirrors(chunk)) {
      key_.storage = Storage::kFloat;
      mirrors_ = nullptr;
    }

    types_ = InputTypes(form_, key_);
    made_.clear();
    for (size_t i = 0; i < feeds_.size(); ++i) made_.push_back(FeedFor(i, chunk, types_[i].bytes()));
    made_.resize(feeds_.size() + caches_.size());
    for (size_t i = 0; i < sights_.size(); ++i)
      sights_[i].AddInputs(key_, chunk, caches_[form_.masks[i].cache].shape[2], made_);

    inputs_.clear();
    ranges_.clear();
    for (size_t place = 0; place < types_.size(); ++place) {
      TensorType& type = types_[place];
      const size_t cache = place - feeds_.size();
      if (cache < caches_.size()) {
        inputs_.push_back(in_place ? caches_[cache] : mirrors_->of_caches[cache].tensor());
        if (!in_place) ranges_.push_back(mirrors_->of_caches[cache].range());
        continue;
      }
      // In place, a bias is shorter than its type.
      if (made_[place].size < type.bytes()) type.shape = {static_cast<int64_t>(made_[place].size / SizeOf(type.dtype))};
      inputs_.push_back({type.dtype, type.shape, made_[place].data()});
      if (!in_place) ranges_.push_back(ScanRange(type.dtype, made_[place].data(), type.count()));
    }
    graph_ = runner_.settings_.graph(key_, inputs_);
  }

  void AllocateOutputs() {
    std::vector<TensorType> types(form_.outputs.size());
    for (size_t place = 0; place < types.size(); ++place) types[place] = form_.outputs[place].type.At(lengths_);
    for (const auto& [place, output] : ready_outputs_) types[place] = output.first;
    const size_t growing = std::ranges::count_if(form_.caches, &Cache::grows);
    for (size_t i = 0; i < growing; ++i)
      types[form_.caches[i].output] = Present::TypeOf(form_.caches[i].growth, writings_[i], caches_[i]);
    for (size_t place = 0; place < types.size(); ++place)
      outputs_.push_back(static_cast<std::byte*>(args_.output(place, types[place])));
    ProtectCaches(types);

    for (size_t i = 0; i < growing; ++i) {
      const Cache& cache = form_.caches[i];
      presents_.emplace_back(cache.growth, writings_[i], caches_[i], lengths_.tokens, outputs_[cache.output]);
    }
    ForEachCache(growing, cache_bytes_, args_.pool, [&](size_t i) { presents_[i].CopyPast(caches_[i]); });
    for (const auto& [place, output] : ready_outputs_) {
      if (output.second.size > 0) std::memmove(outputs_[place], output.second.data(), output.second.size);
    }
  }

  // With IO binding an output may lie on any cache. Unless it is that cache's own new version, and of the same shape,
  // the cache is set aside.
  void ProtectCaches(const std::vector<TensorType>& types) {
    std::vector<std::pair<const std::byte*, const std::byte*>> written;
    written.reserve(types.size());
    for (size_t place = 0; place < types.size(); ++place)
      written.emplace_back(outputs_[place], outputs_[place] + types[place].bytes());
    for (size_t i = 0; i < caches_.size(); ++i) {
      const auto* begin = static_cast<const std::byte*>(caches_[i].data);
      const TensorType type = caches_[i].type();
      const size_t size = type.bytes();
      const auto overlaps = [&](const auto& output) {
        return std::less()(output.first, begin + size) && std::less()(begin, output.second);
      };
      const int32_t own = form_.caches[i].output;
      const bool is_shared = own >= 0 && outputs_[own] == begin && types[own] == type;
      if (size == 0 || std::ranges::count_if(written, overlaps) <= is_shared) continue;
      caches_[i].data = set_aside_.emplace_back(CopyBlob(begin, size)).data();
      if (key_.storage == Storage::kInPlace) inputs_[feeds_.size() + i] = caches_[i];
    }
  }

  void RunChunk(const Chunk& chunk) {
    std::vector<size_t> places;  // of the graph's first outputs among the model's
    for (size_t place = 0; place < form_.outputs.size(); ++place) {
      if (form_.outputs[place].source == Output::Source::kLayers) places.push_back(place);
    }
    const auto is_whole = [&](size_t index) {
      return index < places.size() &&
             (chunk.tokens == lengths_.tokens || form_.outputs[places[index]].type.TokenAxis() < 0);
    };
    std::vector<std::shared_ptr<std::byte>> held(places.size() + presents_.size());
    const auto output = [&](size_t index, const TensorType& type) -> void* {
      return is_whole(index) ? outputs_[places[index]] : (held.at(index) = Allocate(type.bytes())).get();
    };
    (*graph_)({inputs_, output, args_.pool, ranges_});

    for (size_t index = 0; index < places.size(); ++index) {
      if (is_whole(index)) continue;
      ForEachTokenRow(form_.outputs[places[index]].type, lengths_, chunk, false,
                      [&](size_t in_step, size_t in_chunk, size_t bytes) {
                        std::memcpy(outputs_[places[index]] + in_step, held[index].get() + in_chunk, bytes);
                      });
    }
    for (size_t i = 0; i < presents_.size(); ++i) {
      presents_[i].Append(chunk, held[places.size() + i].get());
      caches_[i] = presents_[i].tensor();
    }
  }

  Runner& runner_;
  const Form& form_;
  const RunArgs& args_;
  const Lengths lengths_;

  std::vector<Blob> feeds_;
  std::vector<Writing> writings_;
  std::vector<Sight> sights_;
  Ints ends_of_keys_;  // for each sequence: no query sees a row of a growing cache from this one on
  std::map<size_t, std::pair<TensorType, Blob>> ready_outputs_;  // by place: those that need no layers
  std::vector<Chunk> chunks_;

  std::vector<InputTensor> caches_;  // where the rows so far are: the caller's past, and after a chunk the present
  size_t cache_bytes_ = 0;
  std::vector<Blob> set_aside_;
  std::shared_ptr<Mirrors> mirrors_;
  std::vector<std::byte*> outputs_;
  std::vector<Present> presents_;

  // Of the next chunk.
  GraphKey key_{};
  std::vector<TensorType> types_;
  std::vector<Blob> made_;
  std::vector<InputTensor> inputs_;
  std::vector<ValueRange> ranges_;
  std::shared_ptr<const RunFunction> graph_;
};

Runner::Runner(const Form& form, RunnerSettings settings)
    : form_(form),
      settings_(std::move(settings)),
      reads_in_place_(settings_.reads_in_place && std::ranges::all_of(form.caches, [&](const Cache& cache) {
                        return form.inputs[cache.input].dtype == DType::kFloat32;
                      })) {}

std::shared_ptr<Runner::Mirrors> Runner::BorrowMirrors(GraphKey key) {
  key.tokens = 0;
  const auto borrowed = std::make_shared<std::list<Mirrors>>();
  {
    const std::lock_guard lock(mutex_);
    const auto found = std::ranges::find(idle_mirrors_, key, &Mirrors::key);
    if (found != idle_mirrors_.end()) borrowed->splice(borrowed->end(), idle_mirrors_, found);
    if (borrowed->empty())
      idle_mirrors_.remove_if([&](const Mirrors& idle) { return idle.key.storage == key.storage; });
  }
  if (borrowed->empty()) {
    Mirrors& made = borrowed->emplace_back(Mirrors{key});
    for (const Cache& cache : form_.caches) {
      const TensorType type = CacheType(form_, cache, key);
      made.of_caches.emplace_back(type, cache.holds_keys, settings_.allocate(type.bytes()));
    }
  }
  return {&borrowed->front(), [this, borrowed](Mirrors*) {
            const std::lock_guard lock(mutex_);
            idle_mirrors_.splice(idle_mirrors_.begin(), *borrowed);
          }};
}

void Runner::Run(const RunArgs& args) {
  std::optional<Step> step;
  try {
    step.emplace(*this, args);
  } catch (const Unsupported& refusal) {
    throw Declined(refusal.what());
  } catch (const InvalidArgument& error) {
    throw Declined(error.what());
  }
  step->Run();
}

}  // namespace hb::decoder
