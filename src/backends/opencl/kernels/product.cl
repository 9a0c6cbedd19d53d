// The GEMM kernel, for MatMuls and convolutions. A work item keeps a tile of ROWS x (VECTORS * WIDTH) sums in
// registers.
//
// The columns of `b` come in panels, and `slots` neighboring work items share a panel. Each sum runs over `segments`
// pieces of `depth` terms. A segment is a tap of a filter, a block of block-quantized weights, or the whole depth.
//
// WINDOWED     `a` is an image, a row is an output pixel, and a batch is a group of channels
// PACKED       the panels of `b` are dense and padded
// DEQUANTIZE   `b` holds integers, with `scales` and `zeros` for each column
// BITS         a byte of `b` holds 8 / BITS terms, and each segment has its own scales and zeros
// FP16_MATH    products are in fp16, and so are sums of up to FP16_RUN of them

#define SPAN (VECTORS * WIDTH)
#define EACH_ROW UNROLL for (int r = 0; r < ROWS; ++r)
#define EACH_VECTOR UNROLL for (int v = 0; v < VECTORS; ++v)

#ifdef FP16_MATH
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#define FACTOR half
#define FP16_RUN 16
#else
#define FACTOR a_lane
#endif

#ifdef BITS
#define TERMS_PER_ELEMENT (8 / BITS)
#define UNPACK(stored, k) ((stored) >> ((k) % TERMS_PER_ELEMENT * BITS) & ((1 << BITS) - 1))
#else
#define TERMS_PER_ELEMENT 1
#define UNPACK(stored, k) (stored)
#endif

KERNEL {
  CLAIM_ITEM(item);
  const int slot = take(&item, slots);
  const int first_row = take(&item, (rows + ROWS - 1) / ROWS) * ROWS;
  const int panel = take(&item, panels);
  const int batch = item;
  const int column = (panel * slots + slot) * SPAN;
  if (column >= columns) return;
#ifdef WINDOWED
  const int output_row = first_row, output_column = batch * columns + column;
#else
  const int output_row = batch * rows + first_row, output_column = column;
#endif

  // A tile may hang over the edge of the matrix. That part repeats a row or a vector from inside, and is not stored.
  int shift[VECTORS], lanes[VECTORS];
  EACH_VECTOR {
    shift[v] = column + v * WIDTH < columns ? v * WIDTH : 0;
    lanes[v] = LANES(column + shift[v], columns);
  }
  global const a_stored* lines[ROWS];
#ifdef WINDOWED
  int top[ROWS], left[ROWS], image[ROWS];
  EACH_ROW {
    uint pixel = min(first_row + r, rows - 1);
    left[r] = take(&pixel, output_size.y) * stride.y - padding.y;
    top[r] = take(&pixel, output_size.x) * stride.x - padding.x;
    image[r] = OFFSET(a, pixel) + batch * depth * STEP(a);
  }
#else
  EACH_ROW lines[r] = AT(a, output_row + min(r, rows - 1 - first_row), 0);
#endif

  VECTOR(a_lane) sums[ROWS][VECTORS];
  EACH_ROW EACH_VECTOR sums[r][v] = 0;
  global const b_stored* weights = AT(b, batch, slot * SPAN) + panel * b_panel_stride;

  for (int segment = 0; segment < segments; ++segment) {
    int terms = depth;
#ifdef WINDOWED
    const int down = segment / window.y * dilation.x, right = segment % window.y * dilation.y;
    EACH_ROW {
      const int y = top[r] + down, x = left[r] + right;
      const bool inside = y >= 0 && y < image_size.x && x >= 0 && x < image_size.y;
      lines[r] = inside ? a + (image[r] + y * image_strides.x + x * image_strides.y) : blank;
    }
#endif
#ifdef BITS
    terms = min(depth, all_terms - segment * depth);
    if (segment > 0) EACH_ROW lines[r] += depth * STEP(a);
#endif
#ifdef DEQUANTIZE
    VECTOR(float) scale[VECTORS], zero[VECTORS];
    EACH_VECTOR {
      scale[v] = READ(scales, segment, output_column + shift[v], lanes[v]);
      zero[v] = TO(float, READ(zeros, segment, output_column + shift[v], lanes[v]));
    }
#endif

#ifdef FP16_MATH
    VECTOR(half) partial[ROWS][VECTORS];
    EACH_ROW EACH_VECTOR partial[r][v] = 0;
#else
#define partial sums
#endif
    for (uint k = 0; k < terms; ++k) {
      global const b_stored* line = weights + (int)(k / TERMS_PER_ELEMENT) * b_depth_stride;
      VECTOR(FACTOR) factors[VECTORS];
      EACH_VECTOR {
#ifdef PACKED
        const VECTOR(b_lane) stored = WHOLE(b, line + v * WIDTH);
#else
        const VECTOR(b_lane) stored = LOAD(b, line + shift[v] * STEP(b), lanes[v]);
#endif
#ifdef DEQUANTIZE
        factors[v] = TO(FACTOR, (TO(float, UNPACK(stored, (int)k)) - zero[v]) * scale[v]);
#else
        factors[v] = TO(FACTOR, stored);
#endif
      }
      EACH_ROW {
        const FACTOR term = GET(a, lines[r] + (int)k * STEP(a));
        EACH_VECTOR partial[r][v] += term * factors[v];
      }
#ifdef FP16_MATH
      if (k % FP16_RUN == FP16_RUN - 1 || k == terms - 1) {
        EACH_ROW EACH_VECTOR {
          sums[r][v] += TO(float, partial[r][v]);
          partial[r][v] = 0;
        }
      }
#endif
    }
    weights += depth / TERMS_PER_ELEMENT * b_depth_stride;
  }

  // A GPU cannot index its registers, so it needs this loop unrolled, with a copy of the epilogue for each sum. A CPU
  // compiles faster with one copy.
  VECTOR(a_lane) tile[ROWS * VECTORS];
  EACH_ROW EACH_VECTOR tile[r * VECTORS + v] = sums[r][v];
#ifdef UNROLL_EPILOGUE
  UNROLL
#else
#pragma unroll 1
#endif
  for (int i = 0; i < ROWS * VECTORS; ++i) {
    const int r = i / VECTORS, c = i % VECTORS * WIDTH, n = LANES(column + c, columns);
    if (first_row + r >= rows || n <= 0) continue;
    VECTOR(a_lane) sum = tile[i];
#ifdef bias_form
    sum += READ(bias, 0, output_column + c, n);
#endif
    FINISH(sum, output_row + r, output_column + c, n);
  }
}
