#include "device/target.h"

#include "base/error.h"
#include "base/files.h"
#include "base/fork.h"
#include "base/library.h"
#include "base/paths.h"
#include "base/system.h"
#include "device/chip_choice.h"
#include "passes/legalize/float64.h"
#include "qnn/client/locate.h"

namespace hb {
namespace {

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

std::shared_ptr<qnn::Backend> OpenLibrary(const Options& options, std::string library) {
  qnn::BackendSpec spec{std::move(library), options.op_packages, options.skip_qnn_version_check};
  if (qnn::LibraryStem(spec.library) == "HexbridgeGpu") {
    spec.device_id = options.given.contains("device_id") ? static_cast<int>(options.device_id) : -1;
    spec.use_fp16 = options.gpu_precision == "fp16";
    spec.cache_folder = TextOf(CacheFolder(options));
  }
  return qnn::Backend::Open(spec);
}

std::shared_ptr<qnn::Backend> OpenType(const Options& options, const std::string& type, const Logger& log) {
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

std::shared_ptr<qnn::Backend> OpenNamed(const Options& options, const Logger& log) {
  const std::string type = options.backend_type == "npu" ? "htp" : options.backend_type;
  if (const std::string& path = options.backend_path; !path.empty()) {
    const std::string implied = TypeOfLibrary(path);
    if (!type.empty() && !implied.empty() && implied != type) {
      Fail<InvalidArgument>("backend_type={} and backend_path={} disagree. Give only one of them.", type, path);
    }
    // Qualcomm's wheel still gives out the path of a CPU backend that it no longer ships, so that path means ours.
    const bool is_bare = path.find_first_of("/\\") == std::string::npos;
    const Path folder = PathOf(path).parent_path();
    const bool is_in_wheel = std::find(folder.begin(), folder.end(), "onnxruntime_qnn") != folder.end();
    const bool means_ours = implied == "cpu" && (is_bare || (is_in_wheel && !std::filesystem::exists(PathOf(path))));
    return means_ours ? OpenType(options, "cpu", log) : OpenLibrary(options, path);
  }
  return OpenType(options, type, log);
}

std::vector<Target> TargetsOn(const std::shared_ptr<qnn::Backend>& backend, const Options& options, const Logger& log) {
  Target target;
  target.backend = target.validator = backend;
  target.capabilities = CapabilitiesOf(backend->kind, options);
  if (options.given.contains("npu_rewrites")) target.capabilities.prefers_npu_layouts = options.npu_rewrites;
  // CpuTarget() stands in for another backend and judges its answers, so it stays exact. So does a rehearsal for the
  // NPU.
  target.capabilities.rounds_activations = backend->kind == kOwnCpu && !target.capabilities.prefers_npu_layouts;
  if (!options.qnn_saver_path.empty() && backend->is_ours()) {
    log.Warn("qnn_saver_path has no effect on {}: Saver records only Qualcomm's operators.", target.Describe());
  } else if (!options.qnn_saver_path.empty()) {
    target.backend = OpenLibrary(options, options.qnn_saver_path);
  }
  if (qnn::LibraryStem(target.backend->spec.library) == "QnnSaver") {
    log.Warn("Saver records the QNN calls in the folder saver_output. The outputs of runs are not real.");
    target.has_real_outputs = false;
  }
  static_cast<BackendTraits&>(target) = TraitsOf(target.backend->kind);
  std::vector<Target> targets = backend->kind == kHtp ? ForEachChip(target, options, log) : std::vector{target};
  WarnOfIdleOptions(options, backend->kind, log);
  const bool is_gpu = backend->kind == kOwnGpu || backend->kind == kAdreno;
  if (is_gpu && !target.computes_in_fp16() && options.given.contains("verify") && options.verify != "off") {
    log.Warn("verify={} has no effect while gpu_precision is fp32.", options.verify);
  }
  if (backend->kind == kHtp && !options.enable_htp_fp16_precision) {
    log.Warn("enable_htp_fp16_precision=0 has no effect: the NPU has no fp32, and computes floats as fp16 either way.");
  }
  return targets;
}

// The NPU if there is one and it opens, else our CPU backend. Options that do not suit the NPU are an error either way.
std::vector<Target> BestTargets(const Options& options, std::string_view hint, const Logger& log) {
  std::string why = HasNpu() ? "the CPU device was selected" : "there is no NPU here";
  if (HasNpu() && hint != kCpuDevice) {
    try {
      std::vector<Target> targets = TargetsOn(OpenType(options, "htp", log), options, log);
      if (hint.empty()) log.Warn("No backend was named, so the NPU runs the model. Set backend_type to choose.");
      return targets;
    } catch (const InvalidArgument&) {
      throw;
    } catch (const Error& error) {
      why = fmt::format("the NPU cannot be used ({})", error.what());
    }
  }
  log.Warn("No backend was named and {}, so Hexbridge's CPU backend runs the model. Set backend_type to choose.", why);
  return TargetsOn(OpenType(options, "cpu", log), options, log);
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
                   chip.Describe() + " has no fp16, so its NPU cannot compute in floating point"};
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
  if (!options.backend_type.empty() || !options.backend_path.empty())
    return TargetsOn(OpenNamed(options, log), options, log);
  if (hint.empty() || hint == kCpuDevice || (hint == "htp" && HasNpu())) return BestTargets(options, hint, log);
  return TargetsOn(OpenType(options, std::string(hint), log), options, log);
}

const Target& CpuTarget() {
  struct OwnCpu {
    std::shared_ptr<qnn::Backend> backend = qnn::Backend::Open({OwnLibrary("HexbridgeCpu")});
    Target target{TraitsOf(kOwnCpu), backend, backend};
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
