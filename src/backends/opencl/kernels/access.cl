// Loads and stores. Every program begins with this file.
//
// A kernel sees each tensor as a matrix, whose rows may stand for several axes. An operand `x` is a pointer and an int4
// named `x_at`. That holds the offset of the first element, the stride of the columns, the stride of the outermost axis
// of the rows, and the index at which `table` lists the other axes of the rows, or 0 if there are none. All of these
// are arguments, so sizes, broadcasts, transposes and slices never call for another program.
//
// Values are computed WIDTH columns at a time, in the operand's "lane type": float, int, uint, long or ulong. Launch
// defines `x_lane` as that type, `x_stored` as the type in memory, and `x_form` as the suffix of its access functions.

#define JOIN_NOW(a, b) a##b
#define JOIN(a, b) JOIN_NOW(a, b)
#define UNROLL _Pragma("unroll")

#if WIDTH == 1
#define VECTOR(type) type
#define VLOAD(p) (*(p))
#define VSTORE(v, p) (*(p) = (v))
#define ANY(test) (test)
#else
#define VECTOR(type) JOIN(type, WIDTH)
#define VLOAD(p) JOIN(vload, WIDTH)(0, p)
#define VSTORE(v, p) JOIN(vstore, WIDTH)(v, 0, p)
#define ANY(test) any(test)
#endif

#define ALL(type, x) ((VECTOR(type))((type)(x)))
#define TO(type, v) JOIN(convert_, VECTOR(type))(v)
#define SATURATE(type, v) JOIN(JOIN(convert_, VECTOR(type)), _sat)(v)
#define AS(type, v) JOIN(as_, VECTOR(type))(v)
// OpenCL's comparisons give 1 on scalars and -1 on vectors. This makes it 1 for both.
#define TRUTH(test) (TO(int, test) & 1)

constant int kLaneNumbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
#define LANE_NUMBERS VLOAD(kLaneNumbers)

// How many of the WIDTH columns from `column` on exist.
#define LANES(column, columns) min((int)(columns) - (int)(column), WIDTH)

// The offset of the start of `row`. An operand's list in `table` has a size and a stride for each axis, from the inside
// out, and ends with a size of 0.
static int walk(global const int2* table, int4 at, uint row) {
  int offset = at.x;
  if (at.w != 0) {
    for (global const int2* axis = table + at.w; axis->x != 0; ++axis) {
      const uint outer = row / (uint)axis->x;
      offset += (int)(row - outer * axis->x) * axis->y;
      row = outer;
    }
  }
  return offset + (int)row * at.z;
}

#define STEP(x) x##_at.y
#define OFFSET(x, row) walk(table, x##_at, row)
#define AT(x, row, column) (x + (walk(table, x##_at, row) + (column) * x##_at.y))
// Loads the one element of operand `x` that `p` points to.
#define GET(x, p) JOIN(get_, x##_form)(p)
// Loads WIDTH contiguous elements.
#define WHOLE(x, p) JOIN(whole_, x##_form)(p)
// Loads `n` elements of a row. The lanes after them repeat the last one, so arithmetic on unused lanes can report no
// fault that a real element does not report too.
#define LOAD(x, p, n) JOIN(load_, x##_form)(p, x##_at.y, n)
#define STORE(x, p, n, v) JOIN(store_, x##_form)(p, x##_at.y, n, v)
#define READ(x, row, column, n) JOIN(load_, x##_form)(x + (walk(table, x##_at, row) + (column) * x##_at.y), x##_at.y, n)

#define DEFINE_ROW_ACCESS(form, stored, lane)                                   \
  static VECTOR(lane) load_##form(global const stored* p, int step, int n) {    \
    if (step == 1 && n == WIDTH) return whole_##form(p);                        \
    if (step == 0) return ALL(lane, get_##form(p));                             \
    lane lanes[WIDTH];                                                          \
    for (int i = 0; i < WIDTH; ++i) {                                           \
      lanes[i] = get_##form(p + min(i, n - 1) * step);                          \
    }                                                                           \
    return VLOAD(lanes);                                                        \
  }                                                                             \
  static void store_##form(global stored* p, int step, int n, VECTOR(lane) v) { \
    if (step == 1 && n == WIDTH) {                                              \
      put_whole_##form(p, v);                                                   \
      return;                                                                   \
    }                                                                           \
    lane lanes[WIDTH];                                                          \
    VSTORE(v, lanes);                                                           \
    for (int i = 0; i < n; ++i) put_##form(p + i * step, lanes[i]);             \
  }

#define DEFINE_ACCESS(form, stored, lane)                                                      \
  static lane get_##form(global const stored* p) { return *p; }                                \
  static void put_##form(global stored* p, lane v) { *p = (stored)v; }                         \
  static VECTOR(lane) whole_##form(global const stored* p) { return TO(lane, VLOAD(p)); }      \
  static void put_whole_##form(global stored* p, VECTOR(lane) v) { VSTORE(TO(stored, v), p); } \
  DEFINE_ROW_ACCESS(form, stored, lane)

// Loading and storing fp16 works on every device. Only arithmetic in fp16 needs the extension cl_khr_fp16.
#define DEFINE_FP16_ACCESS(form, stored, lane)                                                                       \
  static float get_##form(global const ushort* p) { return vload_half(0, (global const half*)p); }                   \
  static void put_##form(global ushort* p, float v) { vstore_half(v, 0, (global half*)p); }                          \
  static VECTOR(float) whole_##form(global const ushort* p) { return VECTOR(vload_half)(0, (global const half*)p); } \
  static void put_whole_##form(global ushort* p, VECTOR(float) v) { VECTOR(vstore_half)(v, 0, (global half*)p); }    \
  DEFINE_ROW_ACCESS(form, stored, lane)

// A kernel cannot throw. So it leaves the first fault of a run in `status`, laid out as struct Fault in plan.cc.
static void report(volatile global int* status, int step_number, long index, int size) {
  if (atomic_cmpxchg(status, 0, step_number + 1) != 0) return;
  status[1] = size;
  status[2] = (int)index;
  status[3] = (int)(index >> 32);
}
#define REPORT_BAD_INDEX(index, size) report(status, step_number, index, size)
#define REPORT_DIVISION_BY_ZERO() report(status, step_number, 0, 0)

// Declares `item` as the number of this work item. The grid is rounded up to whole work-groups, so surplus ones return.
#define CLAIM_ITEM(item)        \
  uint item = get_global_id(0); \
  if (item >= (uint)items) return

// An item's number encodes several coordinates. This removes the fastest, which has `size` values, and returns it.
static int take(uint* item, int size) {
  const uint rest = *item / (uint)size, coordinate = *item - rest * size;
  *item = rest;
  return coordinate;
}
