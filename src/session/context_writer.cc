#include "base/files.h"
#include "qnn/client/binary_info.h"
#include "session/context_model.h"
#include "session/setup.h"

namespace hb {
namespace {

// The sessions that set ep.share_ep_contexts, up to the one that sets ep.stop_share_ep_contexts.
struct SharingGroup {
  std::shared_ptr<qnn::Context> context;
  qnn::DeviceSpec device;
  Path binary_path;
};
std::mutex group_mutex;
SharingGroup& Group() {
  static auto& group = *new SharingGroup;
  return group;
}

Path BinaryPath(const Options& options, const Path& model_path) {
  const Path model = options.context_file_path.empty() ? model_path : PathOf(options.context_file_path);
  if (model.empty()) {
    Fail<InvalidArgument>(
        "No context model can be written: a model that is loaded from bytes gives its binary no place. "
        "Set ep.context_file_path, or ep.context_embed_mode=1.");
  }
  return std::filesystem::absolute(model).parent_path() / PathOf(TextOf(model.stem()) + "_qnn.bin");
}

std::string ArchitectureOf(const Variant& variant) {
  if (variant.backend_kind == kHtp) return fmt::format("v{}", variant.arch);
  return variant.backend_kind == kOwnCpu ? "cpu" : "gpu";
}

}  // namespace

ContextWriter::ContextWriter(Setup& setup, const Path& model_path) : setup_(setup) {
  const Target& target = setup.target();
  if (target.backend->kind == kOtherBackend) {
    Fail<InvalidArgument>("No context model can be written: {} makes no binaries.", target.backend->spec.library);
  }
  if (!setup.options.context_embed_mode) binary_path_ = BinaryPath(setup.options, model_path);
  if (!setup.options.context_node_name_prefix.empty()) {
    setup.WarnOnce(
        "ep.context_node_name_prefix starts each partition_name, by which graphs are found. It has no effect on the "
        "names of the nodes, which ONNX Runtime chooses for a plugin.");
  }
  if (!setup.options.share_ep_contexts) return;
  const std::lock_guard lock(group_mutex);
  SharingGroup& group = Group();
  if (!group.context) {
    qnn::ContextSettings settings = setup.device.SettingsFor(target);
    settings.share_weights = true;
    group = {std::make_shared<qnn::Context>(*target.backend, settings), target.device, binary_path_};
  }
  if (&group.context->backend != target.backend || group.device != target.device ||
      group.binary_path.parent_path() != binary_path_.parent_path()) {
    Fail<InvalidArgument>(
        "Sessions with ep.share_ep_contexts=1 must use one backend, chip and folder. The open group "
        "writes {}; end it with ep.stop_share_ep_contexts=1.",
        TextOf(group.binary_path));
  }
  shared_context_ = group.context;
  binary_path_ = group.binary_path;
}

Purpose ContextWriter::PurposeFor(const Target& target) const {
  return {&target == &setup_.target() && !setup_.options.enable_htp_prepare_only, true, shared_context_};
}

std::string ContextWriter::GraphName(const std::string& node, size_t set) const {
  std::string name = set == 0 ? node : fmt::format("{}_shape{}", node, set);
  // Models that come as bytes and use the same names get the same node names.
  while (shared_context_ && shared_context_->Has(name)) name += "_again";
  return name;
}

void ContextWriter::Add(const Target& target, const Built& built, std::vector<SavedPartition> partitions) {
  Variant& variant = variants_.emplace_back(
      Variant{target.backend->kind, target.chip.soc_model, target.chip.arch, target.backend->build_id});
  variant.digest = shared_context_ ? Digest() : Hash(built.binary.view());
  variant.cpu_binary = built.cpu_binary;
  variant.partitions = std::move(partitions);
  if (setup_.options.enable_htp_spill_fill_buffer && target.backend->kind == kHtp && built.binary.size > 0) {
    variant.spill_fill_bytes = qnn::ReadBinaryFacts(*target.backend, built.binary).spill_fill_bytes;
  }
  binaries_.push_back(built.binary);
}

void ContextWriter::WriteSharedBinary() {
  if (const std::lock_guard lock(group_mutex); Group().context == shared_context_) Group() = {};
  const Blob binary = shared_context_->Binary();
  WriteFileAtomically(binary_path_, binary.view());
  WriteFileAtomically(PathOf(TextOf(binary_path_) + std::string(kChecksumSuffix)), Hash(binary.view()).Hex() + "\n");
}

std::vector<ContextNode> ContextWriter::Finish() {
  const bool embeds = binary_path_.empty();
  for (size_t i = 1; i < variants_.size(); ++i) {
    if (embeds) {
      variants_[i].binary = binaries_[i];
      continue;
    }
    variants_[i].file = fmt::format("{}_soc{}.bin", TextOf(binary_path_.stem()), variants_[i].soc_model);
    WriteFileAtomically(binary_path_.parent_path() / PathOf(variants_[i].file), binaries_[i].view());
  }
  if (shared_context_ && setup_.options.stop_share_ep_contexts) WriteSharedBinary();
  if (!shared_context_ && !embeds) WriteFileAtomically(binary_path_, binaries_[0].view());

  const Variant& first = variants_[0];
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
    attributes.push_back({"notes", EncodeNotes(variants_)});
    constexpr size_t kProtobufLimit = INT32_MAX;
    if (std::get<std::string>(attributes.back().value).size() + (embeds ? binaries_[0].size : 0) > kProtobufLimit) {
      Fail<InvalidArgument>(
          "No context model can be written: an ONNX file holds at most 2 GB. Set ep.context_embed_mode=0.");
    }
  }
  return nodes;
}

std::string CompatibilityInfo(const Setup& setup) {
  std::string info = "hexbridge:1";
  for (const Target& target : setup.targets) info += fmt::format(":{}", target.chip.arch);
  return info;
}

std::optional<bool> IsCompatible(std::string_view info, int arch) {
  const std::vector<std::string> fields = Split(info, ':');
  if (fields.size() < 3 || fields[0] != "hexbridge" || fields[1] != "1") return std::nullopt;
  return arch == 0 || fields[2] == "0" ||
         std::find(fields.begin() + 2, fields.end(), std::to_string(arch)) != fields.end();
}

}  // namespace hb
