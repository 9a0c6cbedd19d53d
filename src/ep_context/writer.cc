#include "ep_context/writer.h"

#include "base/files.h"
#include "ep_context/files.h"
#include "qnn/client/binary_info.h"

namespace hb {
namespace {

// The sessions that set ep.share_ep_contexts, up to the one that sets ep.stop_share_ep_contexts.
struct SharingGroup {
  std::shared_ptr<qnn::Context> context;
  qnn::DeviceSpec device;
  Path binary_path;
  std::vector<Path> models;  // the context models of its sessions
};
struct OpenGroup {
  std::mutex mutex;
  SharingGroup group;
};
OpenGroup& GroupOfProcess() {
  static auto& local = *new ProcessLocal<OpenGroup>;
  return local.get();
}

Path BinaryPath(const EpContextSettings& settings, const Path& model_path) {
  const Path model = settings.context_file_path.empty() ? model_path : PathOf(settings.context_file_path);
  if (model.empty()) {
    Fail<InvalidArgument>(
        "No context model can be written: a model that is loaded from bytes gives its binary no place. "
        "Set ep.context_file_path, or ep.context_embed_mode=1.");
  }
  return std::filesystem::absolute(model).parent_path() / PathOf(TextOf(model.stem()) + "_qnn.bin");
}

Path WithSuffix(const Path& first, std::string_view suffix) {
  return first.parent_path() / PathOf(fmt::format("{}{}.bin", TextOf(first.stem()), suffix));
}

Path ChecksumPath(const Path& binary) { return PathOf(TextOf(binary) + std::string(kChecksumSuffix)); }

// `wanted`, or if `why_taken` objects to that, the first of <stem>_2.bin, <stem>_3.bin... that it accepts.
Path FreeBinaryPath(const Path& wanted, Diagnostics& diagnostics,
                    const std::function<std::string(const Path&)>& why_taken) {
  const std::string reason = why_taken(wanted);
  if (reason.empty()) return wanted;
  for (int number = 2;; ++number) {
    Path other = WithSuffix(wanted, fmt::format("_{}", number));
    if (!why_taken(other).empty()) continue;
    diagnostics.WarnOnce(fmt::format("{}, so the new context model's binary is {}.", reason, TextOf(other.filename())));
    return other;
  }
}

std::string WhySharedBinaryTaken(const Path& binary, const std::vector<Path>& replaced_models) {
  const std::string reason = WhyTaken(binary, replaced_models);
  return reason.empty() ? WhyTaken(ChecksumPath(binary), {}) : reason;
}

// A group's first session must name the binary before the other members are known. If it replaces a model that uses
// the binary, the group is being compiled again, and all of its users are expected to be replaced.
Path SharedBinaryPath(const Path& wanted, Diagnostics& diagnostics, const std::vector<Path>& replaced_models) {
  return FreeBinaryPath(wanted, diagnostics, [&](const Path& binary) {
    const std::vector<Path> users = std::filesystem::exists(binary) ? ModelsUsing(binary) : std::vector<Path>();
    const bool is_again = std::ranges::find_first_of(users, replaced_models) != users.end();
    return WhySharedBinaryTaken(binary, is_again ? users : replaced_models);
  });
}

bool HoldsAlready(const Path& file, const Blob& bytes) {
  std::error_code absent;
  return std::filesystem::is_regular_file(std::filesystem::symlink_status(file, absent)) &&
         std::filesystem::file_size(file, absent) == bytes.size && ReadFile(file).view() == bytes.view();
}

std::string ArchitectureOf(const ChipBinary& chip_binary) {
  const BackendTraits traits = TraitsOf(static_cast<BackendKind>(chip_binary.backend_kind));
  return traits.has_chips ? fmt::format("v{}", chip_binary.arch) : std::string(traits.type);
}

}  // namespace

ContextWriter::ContextWriter(const Path& model_path, const EpContextSettings& settings, const Device& device,
                             Diagnostics& diagnostics)
    : settings_(settings), device_(device), diagnostics_(diagnostics) {
  const Target& target = device.target();
  if (!target.can_save) {
    Fail<InvalidArgument>("No context model can be written: {} makes no binaries.", target.backend->spec.library);
  }
  if (!settings.context_embed_mode) binary_path_ = BinaryPath(settings, model_path);
  if (!settings.context_file_path.empty()) {
    replaced_models_ = {std::filesystem::absolute(PathOf(settings.context_file_path))};
  }
  if (!settings.context_node_name_prefix.empty()) {
    diagnostics.WarnOnce(
        "ep.context_node_name_prefix starts each partition_name, by which graphs are found. It has no effect on the "
        "names of the nodes, which ONNX Runtime chooses for a plugin.");
  }
  if (!settings.share_ep_contexts) return;
  const std::lock_guard lock(GroupOfProcess().mutex);
  SharingGroup& group = GroupOfProcess().group;
  if (!group.context) {
    qnn::ContextSettings sharing = device.SettingsFor(target);
    sharing.share_weights = device.CanShareWeights(target, "ep.share_ep_contexts=1");
    group = {std::make_shared<qnn::Context>(*target.backend, sharing), target.device,
             SharedBinaryPath(binary_path_, diagnostics, replaced_models_)};
  }
  if (&group.context->backend != target.backend.get() || group.device != target.device ||
      group.binary_path.parent_path() != binary_path_.parent_path()) {
    Fail<InvalidArgument>(
        "Sessions with ep.share_ep_contexts=1 must use one backend, chip and folder. The open group "
        "writes {}; end it with ep.stop_share_ep_contexts=1.",
        TextOf(group.binary_path));
  }
  shared_context_ = group.context;
  binary_path_ = group.binary_path;
  group.models.insert(group.models.end(), replaced_models_.begin(), replaced_models_.end());
}

CompileMode ContextWriter::ModeFor(const Target& target) const {
  return {.load = &target == &device_.target() && !settings_.enable_htp_prepare_only,
          .save = true,
          .shared_context = shared_context_};
}

std::string ContextWriter::GraphName(const std::string& node, size_t set) const {
  std::string name = set == 0 ? node : fmt::format("{}_shape{}", node, set);
  // In a shared context a name can come twice: ONNX Runtime makes it from a hash of the model's path, or of its
  // tensors' names.
  while (shared_context_ && shared_context_->Has(name)) name += "_again";
  return name;
}

void ContextWriter::Add(const Target& target, const CompiledModel& model, std::vector<SavedPartition> partitions) {
  ChipBinary& chip_binary = chip_binaries_.emplace_back(
      ChipBinary{target.backend->kind, target.chip.soc_model, target.chip.arch, target.backend->build_id});
  chip_binary.digest = shared_context_ ? Digest() : Hash(model.binary.view());
  chip_binary.cpu_binary = model.cpu_binary;
  chip_binary.partitions = std::move(partitions);
  chip_binary.further = model.further_binaries;
  const auto record_spill_fill = [&](const Blob& binary) {
    if (!settings_.enable_htp_spill_fill_buffer || !target.has_chips || binary.size == 0) return;
    chip_binary.spill_fill_bytes =
        std::max(chip_binary.spill_fill_bytes, qnn::ReadBinaryFacts(*target.backend, binary).spill_fill_bytes);
  };
  record_spill_fill(model.binary);
  for (FurtherBinary& further : chip_binary.further) {
    further.digest = Hash(further.binary.view());
    record_spill_fill(further.binary);
  }
  binaries_.push_back(model.binary);
}

void ContextWriter::WriteSharedBinary() {
  if (const std::lock_guard lock(GroupOfProcess().mutex); GroupOfProcess().group.context == shared_context_) {
    replaced_models_ = std::exchange(GroupOfProcess().group, {}).models;
  }
  const Blob binary = shared_context_->Binary();
  const std::string reason = HoldsAlready(binary_path_, binary) ? WhyTaken(ChecksumPath(binary_path_), {})
                                                                : WhySharedBinaryTaken(binary_path_, replaced_models_);
  if (!reason.empty()) {
    Fail<InvalidArgument>("The group's binary cannot be written: {}. Compile the whole group into another folder.",
                          reason);
  }
  WriteFileAtomically(binary_path_, binary.view());
  WriteFileAtomically(ChecksumPath(binary_path_), Hash(binary.view()).Hex() + "\n");
}

void ContextWriter::WriteOwnBinaries() {
  struct File {
    std::string suffix;  // to the stem of the first
    Blob bytes;
    std::string* name;  // where the metadata records it; null for the first, which the node names
  };
  std::vector<File> files;
  for (size_t i = 0; i < chip_binaries_.size(); ++i) {
    ChipBinary& chip = chip_binaries_[i];
    const std::string suffix = i == 0 ? "" : fmt::format("_soc{}", chip.soc_model);
    files.push_back({suffix, binaries_[i], i == 0 ? nullptr : &chip.file});
    for (int part = 2; FurtherBinary & further : chip.further) {
      files.push_back({fmt::format("{}_part{}", suffix, part++), std::exchange(further.binary, {}), &further.file});
    }
  }
  binary_path_ = FreeBinaryPath(binary_path_, diagnostics_, [&](const Path& first) {
    std::string reason;
    for (size_t i = 0; i < files.size() && reason.empty(); ++i) {
      const Path path = WithSuffix(first, files[i].suffix);
      if (!HoldsAlready(path, files[i].bytes)) reason = WhyTaken(path, replaced_models_);
    }
    return reason;
  });
  for (const auto& [suffix, bytes, name] : files) {
    const Path path = WithSuffix(binary_path_, suffix);
    if (name) *name = TextOf(path.filename());
    WriteFileAtomically(path, bytes.view());
  }
}

std::vector<ContextNode> ContextWriter::Finish() {
  const bool embeds = binary_path_.empty();
  for (size_t i = 1; embeds && i < chip_binaries_.size(); ++i) chip_binaries_[i].binary = binaries_[i];
  if (shared_context_ && settings_.stop_share_ep_contexts) WriteSharedBinary();
  if (!shared_context_ && !embeds) WriteOwnBinaries();

  const ChipBinary& first = chip_binaries_[0];
  std::vector<ContextNode> nodes;
  for (const SavedPartition& partition : first.partitions) {
    const bool is_main = nodes.empty();
    std::vector<onnx::Attribute>& attributes = nodes.emplace_back().attributes;
    attributes = {{"main_context", int64_t{is_main}},
                  {"embed_mode", int64_t{embeds}},
                  {"ep_sdk_version", first.build_id},
                  {"partition_name", partition.name},
                  {"source", std::string("QNNExecutionProvider")},
                  {"hardware_architecture", ArchitectureOf(first)}};
    if (!is_main) continue;
    attributes.push_back(
        {"ep_cache_context", embeds ? std::string(binaries_[0].view()) : TextOf(binary_path_.filename())});
    attributes.push_back({"max_size", static_cast<int64_t>(first.spill_fill_bytes)});
    attributes.push_back({"notes", EncodeContextMetadata(chip_binaries_)});
    constexpr size_t kProtobufLimit = INT32_MAX;
    if (std::get<std::string>(attributes.back().value).size() + (embeds ? binaries_[0].size : 0) > kProtobufLimit) {
      Fail<InvalidArgument>(
          "No context model can be written: an ONNX file holds at most 2 GB. Set ep.context_embed_mode=0.");
    }
  }
  return nodes;
}

}  // namespace hb
