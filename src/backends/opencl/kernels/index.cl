// Gathers, and scatters if UPDATE is defined. A row of `indices` picks a row of `data`. Each of its `depth` columns is
// an index along one axis, whose size and stride are in `table` from `axes` on.
//
// Updates to the same element must not race. So those that could collide are `turns` consecutive rows, which one work
// item applies in order.

#define REPLACE(old, update) (update)
#define KEEP_LARGER(old, update) ((old) < (update) ? (update) : (old))
#define KEEP_SMALLER(old, update) ((update) < (old) ? (update) : (old))

KERNEL {
  CLAIM_ITEM(item);
  const int column = take(&item, (columns + WIDTH - 1) / WIDTH) * WIDTH, n = LANES(column, columns);
  for (int row = item * turns; row < (item + 1) * turns; ++row) {
    int offset = OFFSET(data, row) + column * STEP(data);
    for (int d = 0; d < depth; ++d) {
      const int2 axis = table[axes + d];
      const indices_lane given = GET(indices, AT(indices, row, d));
      const long index = given < 0 ? (long)given + axis.x : (long)given;
      if (index >= 0 && index < axis.x) {
        offset += (int)index * axis.y;
      } else {
        REPORT_BAD_INDEX(given, axis.x);
      }
    }
#ifdef UPDATE
    const VECTOR(data_lane) old = LOAD(data, data + offset, n), update = READ(updates, row, column, n);
    STORE(data, data + offset, n, UPDATE(old, update));
#else
    FINISH(LOAD(data, data + offset, n), row, column, n);
#endif
  }
}
