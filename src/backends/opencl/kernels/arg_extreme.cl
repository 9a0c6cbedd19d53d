// ArgMax and ArgMin. A work-group finds the first column of a row that no other BEATS, which is defined as > or <.

typedef struct {
  x_lane value;
  int column;
} Candidate;

Candidate better(Candidate a, Candidate b) {
  if (b.value BEATS a.value || (b.value == a.value && b.column < a.column)) return b;
  return a;
}

KERNEL {
  CLAIM_GROUP_ITEM(row);
  DECLARE_PARTIALS(Candidate, partials);
  global const x_stored* line = AT(x, row, 0);
  Candidate best = {GET(x, line), 0};
  for (int column = LOCAL_ID; column < columns; column += LOCAL_SIZE) {
    const Candidate next = {GET(x, line + column * STEP(x)), column};
    best = better(best, next);
  }
  FOLD_GROUP(partials, best, better);
  if (LOCAL_ID == 0) FINISH(best.column, row, 0, 1);
}
