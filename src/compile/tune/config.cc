#include "compile/tune/config.h"

#include "program/program.h"

namespace hb {
namespace {

void Put(ByteWriter& out, const TuningConfig& config) {
  out.Put<uint8_t>(config.npu_rewrites);
  out.Put(config.token_grid);
  PutTexts(out, {config.without.begin(), config.without.end()});
  out.Put(config.level);
  out.Put(config.preset);
}

TuningConfig GetTuningConfig(ByteReader& in) {
  TuningConfig config{in.Get<uint8_t>() != 0, in.Get<TokenGrid>()};
  for (std::string& name : GetTexts(in)) config.without.insert(std::move(name));
  config.level = in.Get<int32_t>();
  config.preset = in.Get<int32_t>();
  return config;
}

}  // namespace

std::string TuningConfig::Describe() const {
  std::string text;
  const auto add = [&](const std::string& part) { text += (text.empty() ? "" : ", ") + part; };
  if (!npu_rewrites) add("untouched");
  if (token_grid != TokenGrid::kUsual) add(token_grid == TokenGrid::kTall ? "tall token grid" : "wide token grid");
  for (const std::string& name : without) add("without " + name);
  if (level > 0) add(fmt::format("level {}", level));
  if (preset >= 0) add(fmt::format("preset {}", preset));
  return text.empty() ? "default" : text;
}

std::optional<Tuning> ReadTuning(const Cache& cache, const Digest& key) {
  std::optional<Tuning> tuning;
  cache.Read(key, [&](ByteReader& in) {
    const auto trial = [&] {
      return Trial{GetTuningConfig(in), in.Get<Digest>(), in.Get<double>(), in.Get<double>(),
                   in.Get<uint64_t>(),  in.Get<double>(), in.GetText()};
    };
    tuning = Tuning{GetTuningConfig(in),
                    GetEach(in, trial),
                    in.Get<uint8_t>() != 0,
                    in.Get<int32_t>(),
                    in.Get<uint8_t>() != 0,
                    in.Get<double>(),
                    true};
  });
  return tuning;
}

void WriteTuning(const Cache& cache, const Digest& key, std::string_view label, const Tuning& tuning) {
  cache.Write(key, label, [&](ByteWriter& out) {
    Put(out, tuning.chosen);
    PutEach(out, tuning.trials, [&](const Trial& trial) {
      Put(out, trial.config);
      out.Put(trial.fingerprint);
      out.Put(trial.cost);
      out.Put(trial.spread);
      out.Put(trial.unpriced);
      out.Put(trial.seconds);
      out.PutText(trial.refusal);
    });
    out.Put<uint8_t>(tuning.is_timed);
    out.Put(tuning.proxy_soc);
    out.Put<uint8_t>(tuning.is_complete);
    out.Put(tuning.budget_s);
  });
}

}  // namespace hb
