// A plugin for qemu-user that counts the instructions that an aarch64 program runs. Each time that the program calls
// getppid(), the file named by the argument `counts` is replaced with what ran since the call before. It has a line for
// each translated block: its address, how often it ran, and its instructions, all in hexadecimal.
#include <cstdint>
#include <cstring>
#include <deque>
#include <fstream>
#include <string>
#include <utility>
#include <vector>

// The part of qemu's plugin API that this needs. qemu's packages do not include its header.
extern "C" {
using PluginId = uint64_t;
void qemu_plugin_register_vcpu_tb_trans_cb(PluginId, void (*)(PluginId, void* block));
void qemu_plugin_register_vcpu_tb_exec_cb(void* block, void (*)(unsigned, void* data), int flags, void* data);
void qemu_plugin_register_vcpu_syscall_ret_cb(PluginId, void (*)(PluginId, unsigned, int64_t number, int64_t result));
uint64_t qemu_plugin_tb_vaddr(const void* block);
size_t qemu_plugin_tb_n_insns(const void* block);
void* qemu_plugin_tb_get_insn(const void* block, size_t index);
size_t qemu_plugin_insn_data(const void* instruction, void* bytes, size_t size);
int qemu_plugin_version = 4;
}

namespace {

constexpr int64_t kGetppid = 173;

struct Block {
  uint64_t address, runs;
  std::vector<uint32_t> instructions;
};

std::deque<Block> blocks;
std::string path;

// qemu translates under a lock. Counts are not atomic, because only one thread works.
void Translate(PluginId, void* translated) {
  Block& block = blocks.emplace_back(Block{qemu_plugin_tb_vaddr(translated), 0, {}});
  for (size_t i = 0; i < qemu_plugin_tb_n_insns(translated); ++i) {
    qemu_plugin_insn_data(qemu_plugin_tb_get_insn(translated, i), &block.instructions.emplace_back(), 4);
  }
  const auto count = [](unsigned, void* runs) { ++*static_cast<uint64_t*>(runs); };
  qemu_plugin_register_vcpu_tb_exec_cb(translated, count, 0, &block.runs);
}

void AfterSystemCall(PluginId, unsigned, int64_t number, int64_t) {
  if (number != kGetppid) return;
  std::ofstream file(path);
  file << std::hex;
  for (Block& block : blocks) {
    if (block.runs == 0) continue;
    file << block.address << ' ' << std::exchange(block.runs, 0);
    for (uint32_t instruction : block.instructions) file << ' ' << instruction;
    file << '\n';
  }
}

}  // namespace

extern "C" int qemu_plugin_install(PluginId id, const void* /*info*/, int count, char** arguments) {
  if (count != 1 || std::strncmp(arguments[0], "counts=", 7) != 0) return 1;
  path = arguments[0] + 7;
  qemu_plugin_register_vcpu_tb_trans_cb(id, Translate);
  qemu_plugin_register_vcpu_syscall_ret_cb(id, AfterSystemCall);
  return 0;
}
