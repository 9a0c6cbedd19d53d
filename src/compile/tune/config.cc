#include "compile/tune/config.h"

#include "program/program.h"

namespace hb {
namespace {

void Put(ByteWriter& out, const Recipe& recipe) {
  out.Put<uint8_t>(recipe.npu_rewrites);
  out.Put(recipe.token_grid);
  PutTexts(out, {recipe.without.begin(), recipe.without.end()});
  out.Put(recipe.level);
  out.Put(recipe.preset);
}

Recipe GetRecipe(ByteReader& in) {
  Recipe recipe{in.Get<uint8_t>() != 0, in.Get<TokenGrid>()};
  for (std::string& name : GetTexts(in)) recipe.without.insert(std::move(name));
  recipe.level = in.Get<int32_t>();
  recipe.preset = in.Get<int32_t>();
  return recipe;
}

}  // namespace

std::string Recipe::Describe() const {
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
      return Trial{GetRecipe(in),      in.Get<Digest>(), in.Get<double>(), in.Get<double>(),
                   in.Get<uint64_t>(), in.Get<double>(), in.GetText()};
    };
    tuning = Tuning{GetRecipe(in),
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
      Put(out, trial.recipe);
      out.Put(trial.fingerprint);
      out.Put(trial.cost);
      out.Put(trial.spread);
      out.Put(trial.unpriced);
      out.Put(trial.seconds);
      out.PutText(trial.refusal);
    });
    out.Put<uint8_t>(tuning.is_timed);
    out.Put(tuning.stand_in);
    out.Put<uint8_t>(tuning.is_complete);
    out.Put(tuning.budget_s);
  });
}

}  // namespace hb
