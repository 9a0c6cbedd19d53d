// Softmax and the norms. A work-group normalizes one row, by SOFTMAX, LOG_SOFTMAX, LAYER_NORM or RMS_NORM.

#define EACH_VECTOR \
  for (int column = LOCAL_ID * WIDTH, n; (n = LANES(column, columns)) > 0; column += LOCAL_SIZE * WIDTH)
#define X LOAD(x, line + column * STEP(x), n)

// Declares `result`, the combination of `term` over the whole row.
#define FOLD_ROW(result, term, combine, start)              \
  float result;                                             \
  {                                                         \
    VECTOR(float) total = start;                            \
    EACH_VECTOR {                                           \
      VECTOR(float) value = term;                           \
      value = LANE_NUMBERS < n ? value : ALL(float, start); \
      total = combine(total, value);                        \
    }                                                       \
    FOLD_LANES(float, result, total, combine);              \
    FOLD_GROUP(partials, result, combine);                  \
  }

VECTOR(float) squared(VECTOR(float) x) { return x * x; }

KERNEL {
  CLAIM_GROUP_ITEM(row);
  DECLARE_PARTIALS(float, partials);
  global const x_stored* line = AT(x, row, 0);
#if defined(SOFTMAX) || defined(LOG_SOFTMAX)
  FOLD_ROW(peak, X, LARGER, -INFINITY);
  FOLD_ROW(weight, exp(X - peak), SUM, 0.0f);
#ifdef SOFTMAX
  EACH_VECTOR FINISH(exp(X - peak) / weight, row, column, n);
#else
  const float log_weight = log(weight);
  EACH_VECTOR FINISH(X - peak - log_weight, row, column, n);
#endif
#else
#ifdef LAYER_NORM
  FOLD_ROW(sum, X, SUM, 0.0f);
  const float mean = sum / columns;
#else
  const float mean = 0;
#endif
  FOLD_ROW(squares, squared(X - mean), SUM, 0.0f);
  const float gain = 1 / sqrt(squares / columns + epsilon);
  EACH_VECTOR {
    VECTOR(float) y = (X - mean) * gain * READ(gamma, 0, column, n);
#ifdef beta_form
    y += READ(beta, 0, column, n);
#endif
    FINISH(y, row, column, n);
  }
#endif
}
