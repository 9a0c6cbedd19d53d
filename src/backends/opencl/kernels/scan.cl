// CumSum. One work item makes the running sum of one row. For a reversed sum, the host passes reversed views.

KERNEL {
  CLAIM_ITEM(row);
  global const x_stored* line = AT(x, row, 0);
  TOTAL total = 0;
  for (int column = 0; column < columns; ++column) {
    const TOTAL before = total;
    total += GET(x, line + column * STEP(x));
    STORE(result, AT(result, row, column), 1, exclusive ? before : total);
  }
}
