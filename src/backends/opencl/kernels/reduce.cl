// Reductions. A work-group combines `terms` vectors with COMBINE. `span` walks the reduced axes as its rows.
//
// If ACROSS is defined, the lanes of a vector belong to neighboring results. Otherwise they lie along the `columns` of
// one result, and are combined at the end.

// The rounding error of a float sum grows with its length, so a long sum is made of runs of this many terms.
#define RUN 256

KERNEL {
  CLAIM_GROUP_ITEM(item);
  DECLARE_PARTIALS(VECTOR(TOTAL), partials);
  const int vectors = (columns + WIDTH - 1) / WIDTH;
#ifdef ACROSS
  const int column = take(&item, vectors) * WIDTH, n = LANES(column, columns);
#endif
  global const x_stored* corner = AT(x, item, 0);

  VECTOR(TOTAL) total = ALL(TOTAL, START);
  for (uint first = 0; first < terms; first += RUN * LOCAL_SIZE) {
    VECTOR(TOTAL) run = ALL(TOTAL, START);
    for (uint term = first + LOCAL_ID; term < min(first + RUN * LOCAL_SIZE, (uint)terms); term += LOCAL_SIZE) {
      uint row = term;
#ifndef ACROSS
      const int column = take(&row, vectors) * WIDTH, n = LANES(column, columns);
#endif
      VECTOR(TOTAL) value = TO(TOTAL, LOAD(x, corner + (OFFSET(span, row) + column * STEP(x)), n));
      value = TO(TOTAL, LANE_NUMBERS) < (TOTAL)n ? value : ALL(TOTAL, START);
      run = COMBINE(run, value);
    }
    total = COMBINE(total, run);
  }
  FOLD_GROUP(partials, total, COMBINE);
  if (LOCAL_ID != 0) return;

#ifndef ACROSS
  TOTAL folded;
  FOLD_LANES(TOTAL, folded, total, COMBINE);
  total = folded;
  const int column = 0, n = 1;
#endif
#ifdef MEAN
  total /= (TOTAL)count;
#endif
  FINISH(total, item, column, n);
}
