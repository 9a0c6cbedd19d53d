// A kernel that is nothing but its epilogue. It runs fused elementwise chains and strided copies.

KERNEL {
  CLAIM_ITEM(item);
  const int column = take(&item, (columns + WIDTH - 1) / WIDTH) * WIDTH;
  FINISH(0, item, column, LANES(column, columns));
}
