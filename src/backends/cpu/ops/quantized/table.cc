#include "backends/cpu/ops/quantized/table.h"

#include <numeric>

#include "backends/cpu/ops/common/elementwise_program.h"
#include "backends/cpu/ops/quantized/operand.h"
#include "ir/reference.h"

namespace hb::cpu::quantized {
namespace {

constexpr size_t kMaxNodes = 16;
constexpr int64_t kEntries = std::tuple_size_v<Table>;

bool IsByteValued(Value value) { return IsPerTensorQuantized(value) && SizeOf(value.dtype()) == 1; }
bool IsScalar(Value value) { return value.is_constant() && value.count() == 1; }

}  // namespace

TableRegion FindTableRegion(Value node) {
  TableRegion best;
  if (!IsByteValued(node)) return best;
  Values nodes, reads;  // `reads` has an entry for each time that `nodes` read a value from outside
  const auto can_join = [&](Value value) {
    return std::count(reads.begin(), reads.end(), value) >= value->uses && value.shape() == node.shape() &&
           IsFusibleElementwise(value);
  };
  for (Value next = IsFusibleElementwise(node) ? node : Value(); next && nodes.size() < kMaxNodes;) {
    nodes.push_back(next);
    EraseIf(reads, [&](Value read) { return read == next; });
    std::remove_copy_if(next->inputs.begin(), next->inputs.end(), std::back_inserter(reads), IsScalar);
    if (reads.empty()) break;
    const Value first = reads[0];
    if (std::count(reads.begin(), reads.end(), first) == reads.size() && IsByteValued(first) &&
        first.shape() == node.shape()) {
      best = {first, {nodes.rbegin(), nodes.rend()}, reads.size() == first->uses};
    }
    const auto found = std::find_if(reads.begin(), reads.end(), can_join);
    next = found == reads.end() ? Value() : *found;
  }
  return best;
}

Table MakeTable(const TableRegion& region) {
  Table table;
  std::iota(table.begin(), table.end(), 0);
  std::vector<Blob> results;
  for (Value node : region.nodes) {
    Call call = CallOf(node);
    call.output.shape = {kEntries};
    std::vector<Blob> operands;
    std::vector<const void*> pointers;
    for (size_t i = 0; i < node->inputs.size(); ++i) {
      const Value input = node.input(i);
      const size_t index = std::find(region.nodes.begin(), region.nodes.end(), input) - region.nodes.begin();
      call.inputs[i].shape = {IsScalar(input) ? 1 : kEntries};
      operands.push_back(IsScalar(input)          ? input->constant->Read()
                         : input == region.source ? BorrowBlob(table.data(), table.size())
                                                  : results[index]);
      pointers.push_back(operands.back().data());
    }
    const auto result = Allocate(call.output.bytes());
    Evaluate(call, pointers, result.get());
    results.push_back({result, call.output.bytes()});
  }
  std::copy_n(results.back().as<uint8_t>().begin(), kEntries, table.begin());
  return table;
}

}  // namespace hb::cpu::quantized
