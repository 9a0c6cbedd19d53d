// Operators that slide a window over each channel alone: DEPTHWISE convolution, MAXIMUM pooling and AVERAGE pooling.

KERNEL {
  CLAIM_ITEM(item);
  const int channel = take(&item, (channels + WIDTH - 1) / WIDTH) * WIDTH, n = LANES(channel, channels);
  const int pixel = item;
  const int left = take(&item, output_size.y) * stride.y - padding.y;
  const int top = take(&item, output_size.x) * stride.x - padding.x;
  global const a_stored* image = AT(a, item, channel);

  VECTOR(TOTAL) total = ALL(TOTAL, START);
  int taps = 0;
  for (int i = 0; i < window.x; ++i) {
    const int y = top + i * dilation.x;
    if (y < 0 || y >= image_size.x) continue;
    for (int j = 0; j < window.y; ++j) {
      const int x = left + j * dilation.y;
      if (x < 0 || x >= image_size.y) continue;
      const VECTOR(TOTAL) value = TO(TOTAL, LOAD(a, image + (y * image_strides.x + x * image_strides.y), n));
      ++taps;
#if defined(DEPTHWISE)
      total += value * READ(filter, i * window.y + j, channel, n);
#elif defined(MAXIMUM)
      total = value > total ? value : total;
#else
      total += value;
#endif
    }
  }
#ifdef AVERAGE
  total /= (TOTAL)(counts_padding ? window.x * window.y : max(taps, 1));
#endif
#ifdef bias_form
  total += READ(bias, 0, channel, n);
#endif
  FINISH(total, pixel, channel, n);
}
