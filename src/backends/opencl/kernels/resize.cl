// Bilinear resizing. Output position i samples the input at (i * grid.x + grid.y) / grid.z. That fraction is kept in
// integers, so the choice of pixels is exact.

// Sets `indices` to the two input pixels around an output position, and returns the weight of the second.
float neighbors(int position, int4 grid, int size, int2* indices) {
  const long scaled = clamp((long)position * grid.x + grid.y, 0L, (long)(size - 1) * grid.z);
  const int below = scaled / grid.z;
  *indices = (int2)(below, min(below + 1, size - 1));
  return (float)(scaled - (long)below * grid.z) / (float)grid.z;
}

KERNEL {
  CLAIM_ITEM(item);
  const int channel = take(&item, (channels + WIDTH - 1) / WIDTH) * WIDTH, n = LANES(channel, channels);
  const int pixel = item;
  int2 x, y;
  const float right = neighbors(take(&item, output_size.y), grid_x, image_size.y, &x);
  const float down = neighbors(take(&item, output_size.x), grid_y, image_size.x, &y);
  global const a_stored* image = AT(a, item, channel);
  x *= image_strides.y;
  y *= image_strides.x;
  const VECTOR(float) upper = LOAD(a, image + y.x + x.x, n) * (1 - right) + LOAD(a, image + y.x + x.y, n) * right;
  const VECTOR(float) lower = LOAD(a, image + y.y + x.x, n) * (1 - right) + LOAD(a, image + y.y + x.y, n) * right;
  FINISH(upper * (1 - down) + lower * down, pixel, channel, n);
}
