#include "padding/capacity.h"

#include <mutex>

#include "ir/serialize.h"

namespace hb::padding {

Subgraph WithFeeds(Subgraph subgraph, size_t input_count) {
  for (size_t i = subgraph.input_names.size(); i < input_count; ++i)
    subgraph.input_names.push_back(fmt::format("{}{}", kFeedPrefix, i));
  return subgraph;
}

// The primitives that only our CPU backend has hide their lengths from the rules.
Capacity::Capacity(const Subgraph& subgraph, const InputSpecs& sizes, Dialect dialect,
                   const std::vector<InputSpecs>& required, const std::vector<InputSpecs>& probes)
    : outline_(subgraph, sizes, dialect == Dialect::kOwnCpu ? Dialect::kQnn : dialect), specs_(sizes) {
  for (const InputSpecs& inputs : required) {
    if (inputs != sizes) samples_.push_back(outline_.Match(inputs, *outline_.Import(inputs)));
  }
  PaddedGraph built = BuildWithProbes(probes);
  padded_ = WithFeeds(subgraph, sizes.size() + built.feeds.size());
  for (const Feed& feed : built.feeds) {
    specs_.push_back({feed.type});
    padded_.full_feeds.push_back(feed.bytes);
  }
  padded_.padded_digest = built.digest;
  padded_.padded_graph = CopierOf(std::move(built.graph));
}

PaddedGraph Capacity::Build(const Sample* extra, size_t wanted) {
  std::vector<const Sample*> all{&outline_.full()};
  for (const Sample& sample : samples_) all.push_back(&sample);
  if (extra) all.push_back(extra);
  return BuildPaddedGraph(outline_, all, wanted);
}

PaddedGraph Capacity::BuildWithProbes(const std::vector<InputSpecs>& probes) {
  PaddedGraph built = Build(nullptr, 0);
  const auto note = [&](const Error& error) {
    if (obstacle.empty()) obstacle = error.what();
  };
  const auto required = std::ssize(samples_);
  for (const InputSpecs& inputs : probes) {
    std::unique_ptr<Graph> imported;
    try {
      imported = outline_.Import(inputs);
      samples_.push_back(outline_.Match(inputs, *imported));
    } catch (const Error& error) {
      if (imported) note(error);
    }
  }
  if (std::ssize(samples_) == required) return built;
  try {
    return Build(nullptr, 0);
  } catch (const Unsupported& refusal) {
    note(refusal);
  }
  std::vector<Sample> doubtful(samples_.begin() + required, samples_.end());
  samples_.resize(required);
  for (Sample& sample : doubtful) {
    try {
      built = Build(&sample, 0);
      samples_.push_back(std::move(sample));
    } catch (const Unsupported& refusal) {
      note(refusal);
    }
  }
  return built;
}

std::optional<Fitting> Capacity::Fit(const InputSpecs& inputs) {
  const Sample sample = outline_.Match(inputs, *outline_.Import(inputs));
  PaddedGraph built = Build(&sample, samples_.size() + 1);
  if (built.digest != padded_.padded_digest) return std::nullopt;
  Fitting fitting{{}, std::move(built.output_shapes)};
  for (Feed& feed : built.feeds) fitting.feeds.push_back(std::move(feed.bytes));
  return fitting;
}

std::vector<InputSpecs> Capacity::SampleSizes() const {
  std::vector<InputSpecs> sizes;
  sizes.reserve(samples_.size());
  for (const Sample& sample : samples_) sizes.push_back(sample.inputs);
  return sizes;
}

Digest Capacity::FeedDigest() {
  ByteWriter out;
  for (size_t wanted = 0; wanted <= samples_.size(); ++wanted) {
    for (const Feed& feed : Build(nullptr, wanted).feeds) {
      Put(out, feed.type);
      out.Put(Hash(feed.bytes.view()));
    }
  }
  return Hash(out.bytes);
}

}  // namespace hb::padding
