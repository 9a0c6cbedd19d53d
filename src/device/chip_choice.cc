#include "device/chip_choice.h"

#include "ir/ops.h"

namespace hb {
namespace {

// HTP's compiler optimises at level 2 by default. Its estimates are lower at 3 for almost every model, at about the
// same compile time.
constexpr int32_t kDefaultLevel = 3;

// A chip, and its place in the options' lists.
using Choice = std::pair<Chip, size_t>;

bool HasSameNpu(const Chip& a, const Chip& b) {
  return a.arch == b.arch && a.vtcm_mb == b.vtcm_mb && a.has_fp16 == b.has_fp16;
}

// On a device, Qualcomm's library compiles for the chip that it runs on, whichever it is asked for. So the options can
// only confirm that chip. Another of its architecture does so too, unless the result is a file for that other one.
Choice ChooseOnDevice(const Chip& present, const Options& options, const Logger& log) {
  const std::vector<Chip>& named = options.chips;
  if (named.empty()) return {present, 0};
  const bool names_socs = !options.soc_model.empty() && options.soc_model != "0";
  const bool is_for_elsewhere = options.enable_htp_prepare_only || (options.context_enable && named.size() > 1);
  const auto is_served = [&](const Chip& chip) {
    return chip.soc_model == present.soc_model || HasSameNpu(chip, present) ||
           (chip.arch == present.arch && !(names_socs && is_for_elsewhere));
  };
  auto found = std::ranges::find(named, present.soc_model, &Chip::soc_model);
  if (found == named.end()) found = std::ranges::find_if(named, is_served);
  const auto other = std::ranges::find_if_not(named, is_served);
  if (found == named.end() || (other != named.end() && options.context_enable)) {
    Fail<InvalidArgument>(
        "{} names {}, but this chip is {}, and on a device Qualcomm's library compiles only for the chip that it runs "
        "on. Name no chip, or compile for the other one on an x86-64 PC.",
        names_socs ? "soc_model" : "htp_arch", other->Describe(), present.Describe());
  }
  if (named.size() > 1 || (names_socs && found->soc_model != present.soc_model)) {
    log.Warn("This chip is {}, and a device compiles only for itself, so it takes the place of {}={}.",
             present.Describe(), names_socs ? "soc_model" : "htp_arch",
             names_socs ? options.soc_model : options.htp_arch);
  }
  return {present, found - named.begin()};
}

std::vector<Choice> ChooseOnEmulator(const Options& options, const Logger& log) {
  if (options.chips.empty()) return {{ChipNumbered(kDefaultSocModel), 0}};
  std::vector<Choice> choices;
  for (size_t place = 0; place < options.chips.size(); ++place) {
    const Chip& chip = options.chips[place];
    const auto same = std::ranges::find(choices, chip.soc_model, [](const Choice& one) { return one.first.soc_model; });
    if (same == choices.end()) {
      choices.emplace_back(chip, place);
    } else if (VtcmFor(options, same->second, chip) != VtcmFor(options, place, chip)) {
      Fail<InvalidArgument>("{} is named twice, with two sizes in vtcm_mb. A chip gets one binary.", chip.Describe());
    } else {
      log.Warn("{} is named twice, and is compiled for once.", chip.Describe());
    }
  }
  if (choices.size() > 1 && !options.context_enable) {
    log.Warn("Only a context model holds several chips, so this session compiles for {}.", options.chips[0].Describe());
    choices.resize(1);
  }
  return choices;
}

// The architecture does not tell whether a chip has fp16, but the validator refuses every float operator without it.
bool ValidatesFloats(const Target& target) {
  Graph graph;
  return !target.validator->Validate(Make(Op::kRelu, {graph.Input(0, {DType::kFloat32, {1, 2, 2, 8}})}), target.device);
}

}  // namespace

std::vector<Target> ForEachChip(const Target& base, const Options& options, const Logger& log) {
  const int device_id = static_cast<int>(options.device_id);
  const std::optional<Chip> present = base.validator->PresentChip(device_id);
  if (!present && device_id > 0) {
    Fail<InvalidArgument>("The option device_id cannot be '{}': there is no NPU of that number{}.", device_id,
                          base.validator->is_emulator() ? ", and the emulator has only 0" : "");
  }
  std::vector<Target> targets;
  for (const auto& [chip, place] :
       present ? std::vector{ChooseOnDevice(*present, options, log)} : ChooseOnEmulator(options, log)) {
    Target& target = targets.emplace_back(base);
    target.chip = chip;
    target.chip_is_assumed = !present && options.chips.empty();
    target.device = {chip.soc_model, device_id};
    const auto level = static_cast<int32_t>(options.htp_graph_finalization_optimization_mode);
    target.compiler = {VtcmFor(options, place, chip), level > 0 ? level : kDefaultLevel,
                       static_cast<int32_t>(options.htp_num_cores)};
    target.validator->Device(target.device);
    if (const std::string warning = target.validator->DeviceWarning(); !warning.empty()) log.Warn("{}", warning);
    if (chip.parts.empty()) target.chip.has_fp16 = ValidatesFloats(target);
    target.capabilities.has_floats = target.chip.has_fp16;
  }
  return targets;
}

}  // namespace hb
