#include "backends/cpu/ops/quantized/block_panels.h"

#include <cstring>

#include "backends/cpu/ops/quantized/sections.h"

namespace hb::cpu::quantized {
namespace {

// Returns the 32 bits at `index` of a block of weights. The kernels have no 2-bit form, so those are widened to 4 bits.
uint32_t WordOf(const uint8_t* block, int64_t index, int64_t bits) {
  uint32_t word = 0;
  if (bits != 2) {
    std::memcpy(&word, block + 4 * index, 4);
    return word;
  }
  for (int i = 0; i < 8; ++i) word |= (block[2 * index + i / 4] >> (i % 4 * 2) & 3U) << (4 * i);
  return word;
}

BlockZeros FormOfZeros(std::span<const float> zeros, int64_t bits) {
  const auto is_middle = [middle = static_cast<float>(1 << (bits - 1))](float zero) { return zero == middle; };
  const auto is_byte = [](float zero) {
    return zero >= 0 && zero <= 255 && zero == static_cast<float>(static_cast<int>(zero));
  };
  if (std::all_of(zeros.begin(), zeros.end(), is_middle)) return BlockZeros::kMiddle;
  return std::all_of(zeros.begin(), zeros.end(), is_byte) ? BlockZeros::kBytes : BlockZeros::kFloats;
}

// Reorders numbers from [columns, blocks] to [panels, blocks, width], with zeros for the columns that are missing.
std::vector<float> ByPanels(const FloatKernels& kernels, std::span<const float> numbers, int64_t blocks,
                            int64_t width) {
  const int64_t columns = std::ssize(numbers) / blocks;
  std::vector<float> ordered(RoundUp(columns, width) * blocks);
  for (int64_t first = 0; first < columns; first += width) {
    kernels.transpose(&numbers[first * blocks], blocks, &ordered[first * blocks], width, blocks,
                      std::min(width, columns - first));
  }
  return ordered;
}

BlockPanels PackPanels(PlanBuilder& builder, Value node, int64_t unit, bool is_signed) {
  const FloatKernels& kernels = builder.machine().floats;
  const int64_t width = builder.machine().quantized_rows.block_columns, columns = node.dim(-1);
  const int64_t blocks = node.input(1).dim(1), given_bits = node.attrs().Int(AttrKey::kBits);
  const Blob weights = node.input(1)->constant->Read(), given_zeros = node.input(3)->constant->Read();
  const std::vector<float> scales = ByPanels(kernels, node.input(2)->constant->Read().as<float>(), blocks, width);

  BlockPanel panel{.bits = std::max<int64_t>(given_bits, 4),
                   .block_size = node.attrs().Int(AttrKey::kBlockSize),
                   .blocks = blocks,
                   .scales = kernels.narrowest(scales.data(), std::ssize(scales))};
  panel.zeros = FormOfZeros(given_zeros.as<float>(), panel.bits);
  const std::vector<float> zeros = panel.zeros == BlockZeros::kMiddle
                                       ? std::vector<float>()
                                       : ByPanels(kernels, given_zeros.as<float>(), blocks, width);
  const int64_t zeros_offset = width * (panel.scales == Storage::kFloat ? 4 : 2);
  panel.header_bytes = zeros_offset + width * static_cast<int64_t>(panel.zeros);
  const int64_t words = panel.block_size * panel.bits / 32, block_bytes = panel.header_bytes + words * width * 4;
  panel.bytes = blocks * block_bytes;

  const int64_t panels = CeilDiv(columns, width), given_bytes = node.input(1).dim(2), in_unit = unit / 4 - 1;
  const uint32_t signs = !is_signed ? 0 : panel.bits == 4 ? 0x88888888 : 0x80808080;
  const auto memory = builder.weights().AllocatePacked(panels * panel.bytes);
  std::memset(memory.get() + (panels - 1) * panel.bytes, 0, panel.bytes);
  for (int64_t i = 0; i < panels * blocks; ++i) {
    std::byte* block = memory.get() + i * block_bytes;
    if (panel.scales == Storage::kFloat) {
      std::copy_n(&scales[i * width], width, SectionAt<float>(block, 0));
    } else {
      kernels.narrow(panel.scales, &scales[i * width], width, block);
    }
    if (panel.zeros == BlockZeros::kFloats)
      std::copy_n(&zeros[i * width], width, SectionAt<float>(block, zeros_offset));
    for (int64_t j = 0; panel.zeros == BlockZeros::kBytes && j < width; ++j) {
      SectionAt<uint8_t>(block, zeros_offset)[j] = static_cast<uint8_t>(zeros[i * width + j]);
    }
    const int64_t first = i / blocks * width;
    const uint8_t* values = weights.as<uint8_t>().data() + (first * blocks + i % blocks) * given_bytes;
    for (int64_t j = 0; j < std::min(width, columns - first); ++j, values += blocks * given_bytes) {
      uint32_t* column = SectionAt<uint32_t>(block, panel.header_bytes + j * unit);
      for (int64_t w = 0; w < words; ++w)
        column[(w & ~in_unit) * width + (w & in_unit)] = WordOf(values, w, given_bits) ^ signs;
    }
  }
  panel.data = memory.get();
  return {memory, panel};
}

}  // namespace

std::shared_ptr<const BlockPanels> PackBlockPanels(PlanBuilder& builder, Value node, bool rounds) {
  const RoundedBlockKernels& kernels = builder.machine().qgemm.blocks;
  const int64_t unit = rounds ? kernels.unit : 4;
  const bool is_signed = rounds && kernels.is_signed;
  backend::WeightKey key("packed blocks");
  for (size_t i = 1; i < 4; ++i) key.Add(node.input(i)->constant->key());
  key.Add({node.attrs().Int(AttrKey::kBits), node.attrs().Int(AttrKey::kBlockSize), node.dim(-1), unit, is_signed});
  return builder.weights().Get<BlockPanels>(
      key.digest(), [&] { return std::make_shared<BlockPanels>(PackPanels(builder, node, unit, is_signed)); });
}

}  // namespace hb::cpu::quantized
