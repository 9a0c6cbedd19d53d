// TopK. One work item finds the indices of the `k` largest values of a row, in order. While it works, the output holds
// a heap with the worst of the best values at its root. NaN counts as the largest value, and among equal values the
// first is the better.

bool worse(global const x_stored* line, int step, int i, int j) {
  const x_lane a = GET(x, line + i * step), b = GET(x, line + j * step);
  if (a != a || b != b) return a == a || (b != b && i > j);
  return a < b || (a == b && i > j);
}

// Puts `index` into the heap at `hole`, and moves it down until the heap is in order.
void sift(global const x_stored* line, int step, global int* heap, int size, int hole, int index) {
  while (hole < size / 2) {
    int child = 2 * hole + 1;
    if (child + 1 < size && worse(line, step, heap[child + 1], heap[child])) ++child;
    if (!worse(line, step, heap[child], index)) break;
    heap[hole] = heap[child];
    hole = child;
  }
  heap[hole] = index;
}

KERNEL {
  CLAIM_ITEM(row);
  global const x_stored* line = AT(x, row, 0);
  global int* heap = AT(indices, row, 0);
  for (int i = k - 1; i >= 0; --i) sift(line, STEP(x), heap, k, i, i);
  for (int i = k; i < columns; ++i) {
    if (worse(line, STEP(x), heap[0], i)) sift(line, STEP(x), heap, k, 0, i);
  }
  for (int size = k - 1; size > 0; --size) {
    const int worst = heap[0];
    sift(line, STEP(x), heap, size, 0, heap[size]);
    heap[size] = worst;
  }
}
