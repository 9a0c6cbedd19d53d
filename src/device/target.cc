#include "device/target.h"

#include "base/error.h"
#include "base/files.h"
#include "base/fork.h"
#include "base/library.h"
#include "base/paths.h"
#include "base/system.h"
#include "passes/legalize/float64.h"
#include "qnn/client/locate.h"

namespace hb {
namespace {

// HTP's compiler optimises at level 2 by default. Its estimates are lower at 3 for almost every model, at about the
// same compile time.
constexpr int32_t kDefaultLevel = 3;

Capabilities CapabilitiesOf(BackendKind kind, const Options& options) {
  if (kind == kOwnCpu) return {};
  if (kind == kOwnGpu) return {.takes_every_primitive = false, .has_float_activations = true};
  if (kind == kAdreno) {
    // Qualcomm's GPU backend computes in the types that it is given, so we narrow them if fp16 is asked for.
    const bool half = options.gpu_precision == "fp16";
    return {.max_rank = 4,
            .takes_scalars = false,
            .takes_every_integer = false,
            .takes_every_primitive = false,
            .computes_in_fp16 = half,
            .narrows_floats = half,
            .has_float_activations = true,
            .takes_block_weights = true};
  }
  const bool is_npu = kind == kHtp;
  return {.max_rank = 5,
          .takes_scalars = false,
          .takes_every_integer = false,
          .takes_every_primitive = false,
          .computes_in_fp16 = is_npu,
          .has_htp_faults = is_npu,
          .prefers_npu_layouts = is_npu};
}

std::string OwnLibrary(std::string_view stem) { return TextOf(OwnFolder() / LibraryFileName(stem)); }

std::string TypeOfLibrary(std::string_view library) {
  const std::string stem = qnn::LibraryStem(library);
  if (stem == "QnnCpu" || stem == "HexbridgeCpu") return "cpu";
  if (stem == "QnnGpu" || stem == "HexbridgeGpu") return "gpu";
  return stem == "QnnHtp" ? "htp" : stem == "QnnSaver" ? "saver" : "";
}

qnn::Backend& OpenLibrary(const Options& options, std::string library) {
  qnn::BackendSpec spec{std::move(library), options.op_packages, options.skip_qnn_version_check};
  if (qnn::LibraryStem(spec.library) == "HexbridgeGpu") {
    spec.device_id = options.given.contains("device_id") ? static_cast<int>(options.device_id) : -1;
    spec.use_fp16 = options.gpu_precision == "fp16";
    spec.cache_folder = TextOf(CacheFolder(options));
  }
  return qnn::Backend::Open(spec);
}

qnn::Backend& OpenType(const Options& options, const std::string& type, const Logger& log) {
  if (type == "ir" || type == "genie") {
    Fail<InvalidArgument>("The option backend_type cannot be '{}': DLC files and Genie are unsupported.", type);
  }
  if (type == "gpu" && HasNpu()) {
    try {
      return OpenLibrary(options, "QnnGpu");
    } catch (const Error& error) {
      log.Warn("Qualcomm's GPU backend did not start, so our OpenCL backend takes its place. {}", error.what());
    }
  }
  if (type == "cpu" || type == "gpu")
    return OpenLibrary(options, OwnLibrary(type == "cpu" ? "HexbridgeCpu" : "HexbridgeGpu"));
  return OpenLibrary(options, type == "saver" ? "QnnSaver" : "QnnHtp");
}

qnn::Backend& ChooseBackend(const Options& options, std::string_view hint, const Logger& log) {
  const std::string type = options.backend_type == "npu" ? "htp" : options.backend_type;
  if (const std::string& path = options.backend_path; !path.empty()) {
    const std::string implied = TypeOfLibrary(path);
    if (!type.empty() && !implied.empty() && implied != type) {
      Fail<InvalidArgument>("backend_type={} and backend_path={} disagree. Give only one of them.", type, path);
    }
    // Qualcomm's wheel still gives out the path of a CPU backend that it no longer ships, so that path means ours.
    const bool is_bare = path.find_first_of("/\\") == std::string::npos;
    const bool means_ours =
        implied == "cpu" && (is_bare || (PathOf(path).parent_path().filename() == "onnxruntime_qnn" &&
                                         !std::filesystem::exists(PathOf(path))));
    return means_ours ? OpenType(options, "cpu", log) : OpenLibrary(options, path);
  }
  if (!type.empty() || !hint.empty()) return OpenType(options, type.empty() ? std::string(hint) : type, log);
  std::string why = "there is no NPU here";
  if (HasNpu()) {
    try {
      qnn::Backend& npu = OpenType(options, "htp", log);
      log.Warn("No backend was named, so the NPU runs the model. Set backend_type to choose.");
      return npu;
    } catch (const Error& error) {
      why = fmt::format("the NPU cannot be used ({})", error.what());
    }
  }
  log.Warn("No backend was named and {}, so Hexbridge's CPU backend runs the model. Set backend_type to choose.", why);
  return OpenType(options, "cpu", log);
}

std::vector<Target> ForEachChip(const Target& base, const Options& options, const Logger& log) {
  const int device_id = static_cast<int>(options.device_id);
  const std::optional<Chip> present = base.validator->PresentChip(device_id);
  if (!present && device_id > 0) {
    Fail<InvalidArgument>("The option device_id cannot be '{}': there is no NPU of that number{}.", device_id,
                          base.validator->is_emulator() ? ", and the emulator has only 0" : "");
  }
  std::vector<Chip> chips = options.chips;
  if (chips.empty()) chips = {present.value_or(ChipNumbered(kDefaultSocModel))};
  std::vector<Target> targets;
  for (size_t i = 0; i < chips.size(); ++i) {
    Target& target = targets.emplace_back(base);
    // An architecture alone means the chip that is here, if that has it.
    const bool is_present = present && chips[i].arch == present->arch && !options.given.contains("soc_model");
    target.chip = is_present ? *present : chips[i];
    target.chip_is_assumed = !present && options.chips.empty();
    target.device = {target.chip.soc_model, device_id};
    const auto level = static_cast<int32_t>(options.htp_graph_finalization_optimization_mode);
    target.compiler = {VtcmFor(options, i), level > 0 ? level : kDefaultLevel,
                       static_cast<int32_t>(options.htp_num_cores)};
    target.validator->Device(target.device);
    if (present && target.chip.arch == present->arch) std::swap(targets.front(), targets.back());
  }
  if (present && targets[0].chip.arch != present->arch && !options.enable_htp_prepare_only) {
    Fail<InvalidArgument>(
        "soc_model and htp_arch name {}, but this chip is {}. Leave them out, or set enable_htp_prepare_only=1 to "
        "compile for another chip.",
        targets[0].chip.Describe(), present->Describe());
  }
  if (targets.size() > 1 && !options.context_enable) {
    log.Warn("Only a context model holds several chips, so this session compiles for {}.", targets[0].chip.Describe());
    targets.resize(1);
  }
  return targets;
}

}  // namespace

BackendTraits TraitsOf(BackendKind kind) {
  switch (kind) {
    case kOwnCpu:
      return {.survives_fork = true};
    case kOwnGpu:
      return {.type = "gpu"};
    case kAdreno:
      return {.type = "gpu", .compiles_binaries = true};
    case kHtp:
      return {.type = "htp", .has_chips = true, .compiles_binaries = true, .is_tunable = true};
    default:
      return {.can_save = false};
  }
}

std::optional<Refusal> Target::Validate(Value node) const {
  if (!capabilities.takes_every_primitive && TouchesFloat64(node)) return NoFloat64();
  const auto is_float = [](Value value) { return IsFloat(value.dtype()); };
  const bool converts = node.is(Op::kQuantize) || node.is(Op::kDequantize) || node.is(Op::kCast);
  if (!chip.has_fp16 && !converts && (is_float(node) || is_float(node.input(0)))) {
    return Refusal{RefusalKind::kChipLacksFp16,
                   chip.Describe() + " has no fp16, so its NPU cannot compute in floating point; quantise the model"};
  }
  if (const auto reason = validator->Validate(node, device)) {
    return Refusal{RefusalKind::kFailedValidation,
                   fmt::format("the backend refuses {} ({})", Signature(node), *reason)};
  }
  return std::nullopt;
}

std::string Target::Describe() const {
  std::string name = DescribeBackends(backend->kind);
  if (backend->kind != kHtp) return name;
  return fmt::format("{} {} {}", name, backend->is_emulator() ? "emulating" : "of", chip.Describe());
}

std::string Target::ExplainSlowness(std::string_view largest_tensors) const {
  std::string text = largest_tensors.empty() ? "" : fmt::format("Its largest tensors are {}", largest_tensors);
  if (!has_chips) return text + (text.empty() ? "" : ". ") + "Try smaller inputs.";
  text += fmt::format("{} on-chip memory (VTCM) is {}, and what does not fit is tiled and spilled. ",
                      text.empty() ? "The chip's" : "; the chip's",
                      vtcm_mb() ? fmt::format("{} MB", vtcm_mb()) : "about 8 MB");
  if (backend->is_emulator()) text += "This is the x86 emulator, thousands of times slower than an NPU. ";
  return text + "Try smaller inputs, keep_on_cpu for the nodes with the largest tensors, or backend_type=cpu.";
}

std::vector<Target> OpenTargets(const Options& options, std::string_view hint, const Logger& log) {
  Target target;
  target.backend = target.validator = &ChooseBackend(options, hint, log);
  const BackendKind kind = target.validator->kind;
  target.capabilities = CapabilitiesOf(kind, options);
  if (options.given.contains("npu_rewrites")) target.capabilities.prefers_npu_layouts = options.npu_rewrites;
  WarnOfIdleOptions(options, kind, log);
  if (!options.qnn_saver_path.empty() && target.backend->is_ours()) {
    log.Warn("qnn_saver_path has no effect on {}: Saver records only Qualcomm's operators.", target.Describe());
  } else if (!options.qnn_saver_path.empty()) {
    target.backend = &OpenLibrary(options, options.qnn_saver_path);
  }
  if (qnn::LibraryStem(target.backend->spec.library) == "QnnSaver") {
    log.Warn("Saver records the QNN calls in the folder saver_output. The outputs of runs are not real.");
  }
  static_cast<BackendTraits&>(target) = TraitsOf(target.backend->kind);
  if (kind != kHtp) return {target};
  if (!options.enable_htp_fp16_precision) {
    log.Warn("enable_htp_fp16_precision=0 has no effect: the NPU has no fp32, and computes floats as fp16 either way.");
  }
  return ForEachChip(target, options, log);
}

const Target& CpuTarget() {
  struct OwnCpu {
    qnn::Backend& backend = qnn::Backend::Open({OwnLibrary("HexbridgeCpu")});
    Target target{TraitsOf(kOwnCpu), &backend, &backend};
  };
  static auto& local = *new ProcessLocal<OwnCpu>;
  return local.get().target;
}

Path CacheFolder(const Options& options) {
  const std::string text =
      options.cache_dir.empty() ? GetVariable("HEXBRIDGE_CACHE_DIR").value_or("") : options.cache_dir;
  if (text.empty()) return DefaultCacheFolder();
  for (const std::string_view off : {"off", "0", "false", "none"}) {
    if (Lowercase(Trim(text)) == off) return {};
  }
  try {
    return ExpandHome(Trim(text));
  } catch (const InvalidArgument& error) {
    Fail<InvalidArgument>("The cache folder cannot be '{}': {}.", text, error.what());
  }
}

}  // namespace hb
