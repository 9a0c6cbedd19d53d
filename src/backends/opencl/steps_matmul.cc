// The launches for MatMuls, dense convolutions and attention.
#include <cstring>

#include "backends/opencl/steps.h"
#include "ir/elements.h"
#include "ir/ops.h"

namespace hb::opencl {
namespace {

using enum AttrKey;

// A right operand whose columns are not contiguous is copied first, if the left one has at least this many rows.
constexpr int64_t kRowsWorthACopy = 8;

struct GemmSizes {
  Shape batch;
  int64_t rows, columns, segments, depth;
};

// How a GEMM's columns are divided. A work item has `span` columns, `slots` work items share a panel, and there are
// `count` panels.
struct ColumnPanels {
  int64_t span, slots, count;
  int64_t width() const { return span * slots; }
};

ColumnPanels PanelsFor(const KernelTuning& tuning, int64_t columns) {
  const int64_t span = tuning.width * tuning.tile_vectors;
  const int64_t count = CeilDiv(columns, span * tuning.panel_slots);
  return {span, CeilDiv(columns, span * count), count};
}

// Packs a constant from [..., terms, columns] into [..., panel, terms, columns of a panel], padded with zeros.
Blob Pack(Value constant, const DeviceView& layout, const ColumnPanels& panels, DType dtype) {
  const Blob source = (dtype == constant.dtype() ? constant : Cast(constant, dtype))->constant->Read();
  const int last = layout.rank() - 1;
  const size_t size = SizeOf(dtype);
  const int64_t panel_elements = layout.shape[last - 1] * panels.width();
  const size_t bytes = Product(layout.shape, 0, last - 1) * panels.count * panel_elements * size;
  auto packed = Allocate(bytes);
  std::memset(packed.get(), 0, bytes);
  Ints strides = StridesOf(With(layout.shape, last, panels.width()));
  for (int axis = 0; axis < last - 1; ++axis) strides[axis] *= panels.count;
  for (int64_t panel = 0; panel < panels.count; ++panel) {
    const int64_t first = panel * panels.width();
    const DeviceView part = Sliced(layout, last, first, std::min(panels.width(), layout.shape[last] - first));
    CopyStrided(part.shape, size, source.data() + part.offset * size, part.strides,
                packed.get() + panel * panel_elements * size, strides);
  }
  return {std::move(packed), bytes};
}

// Adds `weights` as the operand `b`, packed if they are constant. `arrange` turns a view of them into [..., terms,
// columns].
void ReadWeights(Launch& launch, Value weights, const GemmSizes& sizes,
                 const std::function<DeviceView(const DeviceView&)>& arrange) {
  ScheduleBuilder& builder = launch.builder();
  const ColumnPanels panels = PanelsFor(builder.tuning(), sizes.columns);
  DeviceView b;
  int64_t panel_stride = 0;
  // A very narrow matrix is not packed, because padding it to a panel would multiply its size.
  if (weights.is_constant() && sizes.columns * 4 >= panels.span) {
    const DeviceView layout = arrange(DenseView(-1, weights.dtype(), weights.shape()));
    const int lead = layout.rank() - 2;
    const DType dtype = builder.target.uses_fp16 && IsFloat(weights.dtype()) ? DType::kFloat16 : weights.dtype();
    backend::WeightKey key("opencl panels");
    key.Add(weights->constant->key()).AddArray<int64_t>(layout.shape).AddArray<int64_t>(layout.strides);
    key.Add({panels.width(), static_cast<int64_t>(weights.dtype()), static_cast<int64_t>(dtype)});
    const Shape shape = Join(Part(layout.shape, 0, lead), {panels.count, layout.shape[lead], panels.width()});
    b = builder.ConstantTensor(key.digest(), dtype, shape, [&] { return Pack(weights, layout, panels, dtype); });
    panel_stride = b.strides[lead];
    b.shape.erase(b.shape.begin() + lead);
    b.strides.erase(b.strides.begin() + lead);
    launch.Define("PACKED");
  } else {
    b = arrange(builder.ViewOf(weights));
    if (b.strides.back() != 1 && sizes.columns > 1 && sizes.rows >= kRowsWorthACopy) b = DenseCopy(builder, b);
    panel_stride = panels.count > 1 ? b.strides.back() * panels.width() : 0;
  }
  const int lead = static_cast<int>(sizes.batch.size());
  b = Broadcasted(b, Join(sizes.batch, Part(b.shape, b.rank() - 2)));
  launch.Read("b", Sliced(b, lead, 0, 1), lead + 1);
  launch.Int("b_depth_stride", b.strides[lead]);
  launch.Int("b_panel_stride", panel_stride);
}

// If `weights` are quantized, this adds a scale and a zero point for each of `columns`. They hold for all segments.
void ReadColumnScales(Launch& launch, Value weights, int64_t columns) {
  if (!weights.quant()) return;
  const auto [scales, zeros] = QuantConstants(weights.graph(), weights.type());
  launch.Define("DEQUANTIZE");
  for (const auto& [name, constant] : {std::pair{"scales", scales}, {"zeros", zeros}}) {
    launch.Read(name, Broadcasted(Coalesced(launch.builder().ViewOf(constant)), {columns}), 0);
  }
}

void RunGemm(Launch& launch, const Fusion& fusion, const DeviceView& result, const GemmSizes& sizes) {
  const ClTarget& target = launch.builder().target;
  const KernelTuning& tuning = target.info.tuning;
  const ColumnPanels panels = PanelsFor(tuning, sizes.columns);
  const int tile_rows = sizes.rows == 1 ? 1 : tuning.tile_rows;
  launch.Define("ROWS", tile_rows);
  launch.Define("VECTORS", tuning.tile_vectors);
  if (tuning.unrolls_fully) launch.Define("UNROLL_EPILOGUE");
  if (target.uses_fp16 && target.info.has_fp16_math && IsFloat(fusion.head.dtype())) launch.Define("FP16_MATH");
  launch.Int("rows", sizes.rows);
  launch.Int("columns", sizes.columns);
  launch.Int("segments", sizes.segments);
  launch.Int("depth", sizes.depth);
  launch.Int("slots", panels.slots);
  launch.Int("panels", panels.count);
  ReadRow(launch, "bias", fusion.head, fusion.head.is(Op::kBlockMatMul) ? 4 : 2);
  DefineFinish(launch, fusion, result, RowsOf(fusion.head.shape()));
  launch.RunHeavy(Product(sizes.batch) * panels.count * panels.slots * CeilDiv(sizes.rows, tile_rows));
}

// Adds keys or values as an operand with one row for each batch, and `<name>_stride` as the stride between positions.
void ReadPositions(Launch& launch, const std::string& name, const backend::AttentionOperand& operand, Shape batch) {
  DeviceView view = launch.builder().ViewOf(operand.source);
  if (operand.transposed) view = Transposed(view);
  if (operand.repeats > 1) {
    batch.back() /= operand.repeats;
    batch.push_back(operand.repeats);
  }
  const int lead = static_cast<int>(batch.size());
  view = Broadcasted(view, Join(batch, Part(view.shape, view.rank() - 2)));
  launch.Read(name, Sliced(view, lead, 0, 1), lead + 1);
  launch.Int(name + "_stride", view.strides[lead]);
}

}  // namespace

void AddMatMul(ScheduleBuilder& builder, const Fusion& fusion, const DeviceView& result) {
  Value matmul = fusion.head, weights = WeightsOf(matmul);
  const int lead = matmul.rank() - 2;
  DeviceView a = builder.ViewOf(matmul.input(0));
  if (matmul.attrs().Int(kTransposeA)) a = Transposed(a);
  GemmSizes sizes{Part(matmul.shape(), 0, lead), matmul.dim(-2), matmul.dim(-1), 1, a.shape.back()};
  a = Broadcasted(a, With(matmul.shape(), lead + 1, sizes.depth));
  // If all batches share one right matrix, they are treated as more rows of one GEMM.
  const bool shared = weights.count() == sizes.depth * sizes.columns;
  if (shared) sizes = {{}, matmul.count() / sizes.columns, sizes.columns, 1, sizes.depth};

  Launch launch(builder, "product", builder.tuning().width);
  launch.Read("a", a, lead + 1);
  ReadWeights(launch, weights, sizes, [&](const DeviceView& view) {
    const DeviceView matrices = shared ? Axes(view, view.rank() - 2, view.rank()) : view;
    return matmul.attrs().Int(kTransposeB) ? Transposed(matrices) : matrices;
  });
  ReadColumnScales(launch, weights, sizes.columns);
  RunGemm(launch, fusion, result, sizes);
}

void AddBlockMatMul(ScheduleBuilder& builder, const Fusion& fusion, const DeviceView& result) {
  Value matmul = fusion.head, packed = matmul.input(1);
  const int64_t columns = matmul.dim(-1);
  const GemmSizes sizes{{}, matmul.count() / columns, columns, packed.dim(1), matmul.attrs().Int(kBlockSize)};
  Launch launch(builder, "product", builder.tuning().width);
  launch.Define("DEQUANTIZE");
  launch.Define("BITS", matmul.attrs().Int(kBits));
  launch.Int("all_terms", matmul.input(0).dim(-1));
  launch.Read("a", builder.ViewOf(matmul.input(0)), matmul.rank() - 1);
  ReadWeights(launch, packed, sizes, [&](const DeviceView& view) {
    return Transposed(*Reshaped(view, {columns, packed.count() / columns}));
  });
  launch.Read("scales", builder.ViewOf(Transpose(matmul.input(2), {1, 0})), 1);
  launch.Read("zeros", builder.ViewOf(Transpose(matmul.input(3), {1, 0})), 1);
  RunGemm(launch, fusion, result, sizes);
}

void AddConv(ScheduleBuilder& builder, const Fusion& fusion, const DeviceView& result) {
  Value conv = fusion.head, filter = WeightsOf(conv);
  if (IsDepthwise(conv)) return AddWindow(builder, fusion, result);
  const int64_t groups = conv.attrs().Int(kGroup), taps = filter.dim(0) * filter.dim(1);
  const GemmSizes sizes{{groups}, conv.count() / conv.dim(3), conv.dim(3) / groups, taps, filter.dim(2)};
  if (!filter.is_constant() && !IsDense(builder.ViewOf(filter))) {
    builder.SetView(filter, DenseCopy(builder, builder.ViewOf(filter)));
  }
  // The kernel reads padding from `blank`, a dense row of zeros, with the input's channel stride. So that must be 1.
  Value x = conv.input(0);
  if (x.dim(3) > 1 && builder.ViewOf(x).strides[3] != 1) builder.SetView(x, DenseCopy(builder, builder.ViewOf(x)));
  const TensorType blank(builder.ViewOf(x).dtype, {sizes.depth});

  Launch launch(builder, "product", builder.tuning().width);
  launch.Define("WINDOWED");
  ReadImage(launch, conv);
  launch.Read("blank", builder.ViewOf(Full(conv.graph(), blank, 0)), 0);
  ReadWeights(launch, filter, sizes, [&](const DeviceView& view) {
    return Permuted(*Reshaped(view, {taps * sizes.depth, groups, sizes.columns}), {1, 0, 2});
  });
  ReadColumnScales(launch, filter, conv.dim(3));
  RunGemm(launch, fusion, result, sizes);
}

void AddAttention(ScheduleBuilder& builder, const Fusion& fusion, const DeviceView& result) {
  const backend::Attention& attention = *fusion.attention;
  const KernelTuning& tuning = builder.tuning();
  const Shape& shape = fusion.head.shape();
  const int last = fusion.head.rank() - 1;
  const Shape batch = Part(shape, 0, last - 1);
  const int64_t queries = shape[last - 1], key_features = attention.queries.dim(-1);

  Launch launch(builder, "attention", tuning.query_width);
  launch.Define("KEYS", tuning.key_block);
  launch.Define("KEY_FEATURES", key_features);
  launch.Define("VALUE_FEATURES", shape[last]);
  // Unrolling keeps a query and its result in registers. Beyond this many floats they do not fit there, and the program
  // grows to a size at which Adreno's compilers are reported to fail or crash.
  constexpr int64_t kMostUnrolledFeatures = 128;
  if (tuning.unrolls_fully && key_features + shape[last] <= kMostUnrolledFeatures) launch.Define("UNROLL_FEATURES");
  launch.Read("q", Transposed(Broadcasted(builder.ViewOf(attention.queries), With(shape, last, key_features))), last);
  ReadPositions(launch, "k", attention.keys, batch);
  ReadPositions(launch, "v", attention.values, batch);
  launch.Int("queries", queries);
  launch.Int("positions", attention.softmax.dim(-1));
  launch.Float("scale", attention.scale);
  DefineScore(launch, attention, {attention.softmax.shape(), last, true});
  DefineFinish(launch, fusion, result, {shape, last, true});
  launch.RunHeavy(Product(batch) * CeilDiv(queries, launch.width()));
}

}  // namespace hb::opencl
