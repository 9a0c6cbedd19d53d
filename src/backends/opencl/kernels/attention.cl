// Fused attention: softmax(SCORE(scale * queries x keys)) x values. It makes one pass over the keys, so the scores
// never reach memory.
//
// Each lane of a vector is one query, so that the softmax needs no reduction across lanes. For that, `q`, SCORE and
// FINISH see their matrices transposed. The softmax is online: whenever a block of KEYS scores raises the peak, what
// has been summed so far is scaled down to match.

#define EACH_KEY UNROLL for (int j = 0; j < KEYS; ++j)
#ifdef UNROLL_FEATURES
#define FEATURE_LOOP UNROLL
#else
#define FEATURE_LOOP _Pragma("unroll 1")
#endif

KERNEL {
  CLAIM_ITEM(item);
  const int first = take(&item, (queries + WIDTH - 1) / WIDTH) * WIDTH, n = LANES(first, queries);
  const int batch = item;
  global const k_stored* keys = AT(k, batch, 0);
  global const v_stored* values = AT(v, batch, 0);

  VECTOR(float) query[KEY_FEATURES], total[VALUE_FEATURES];
  FEATURE_LOOP for (int d = 0; d < KEY_FEATURES; ++d) query[d] = READ(q, batch * KEY_FEATURES + d, first, n) * scale;
  FEATURE_LOOP for (int d = 0; d < VALUE_FEATURES; ++d) total[d] = 0;
  // The peak starts above minus infinity, because otherwise a block whose keys are all masked would give NaN.
  VECTOR(float) peak = -FLT_MAX, weight = 0;

  for (int block = 0; block < positions; block += KEYS) {
    int position[KEYS];
    VECTOR(float) scores[KEYS];
    EACH_KEY {
      position[j] = min(block + j, positions - 1);
      scores[j] = 0;
    }
    FEATURE_LOOP for (int d = 0; d < KEY_FEATURES; ++d) {
      EACH_KEY scores[j] += query[d] * GET(k, keys + position[j] * k_stride + d * STEP(k));
    }
    VECTOR(float) new_peak = peak;
    EACH_KEY {
      SCORE(scores[j], batch * positions + position[j], first, n);
      if (block + j >= positions) scores[j] = -INFINITY;
      new_peak = scores[j] > new_peak ? scores[j] : new_peak;
    }
    const VECTOR(float) decay = exp(peak - new_peak);
    peak = new_peak;
    weight *= decay;
    EACH_KEY {
      scores[j] = exp(scores[j] - peak);
      weight += scores[j];
    }
    FEATURE_LOOP for (int d = 0; d < VALUE_FEATURES; ++d) {
      VECTOR(float) sum = total[d] * decay;
      EACH_KEY sum += scores[j] * GET(v, values + position[j] * v_stride + d * STEP(v));
      total[d] = sum;
    }
  }
  FEATURE_LOOP for (int d = 0; d < VALUE_FEATURES; ++d) FINISH(total[d] / weight, batch * VALUE_FEATURES + d, first, n);
}
