// Macros for kernels in which a whole work-group computes one item, such as a row to reduce. The size of the work-group
// is a power of two up to MAX_LOCAL_SIZE. If that is 1, each work item has an item of its own, and there are no
// barriers.

#define LOCAL_ID (MAX_LOCAL_SIZE == 1 ? 0 : (int)get_local_id(0))
#define LOCAL_SIZE (MAX_LOCAL_SIZE == 1 ? 1 : (int)get_local_size(0))

#if MAX_LOCAL_SIZE == 1
#define CLAIM_GROUP_ITEM(item) CLAIM_ITEM(item)
#define DECLARE_PARTIALS(type, partials)
#define FOLD_GROUP(partials, value, combine)
#else
#define CLAIM_GROUP_ITEM(item) uint item = get_group_id(0)
#define DECLARE_PARTIALS(type, partials) local type partials[MAX_LOCAL_SIZE]
// Sets `value` in every work item to the combination of all their values. It has barriers, so all must reach it.
#define FOLD_GROUP(partials, value, combine)                                                            \
  partials[LOCAL_ID] = value;                                                                           \
  barrier(CLK_LOCAL_MEM_FENCE);                                                                         \
  for (int reach = LOCAL_SIZE / 2; reach > 0; reach /= 2) {                                             \
    if (LOCAL_ID < reach) partials[LOCAL_ID] = combine(partials[LOCAL_ID], partials[LOCAL_ID + reach]); \
    barrier(CLK_LOCAL_MEM_FENCE);                                                                       \
  }                                                                                                     \
  value = partials[0];                                                                                  \
  barrier(CLK_LOCAL_MEM_FENCE)
#endif

// Sets the scalar `result` to the combination of the lanes of `v`.
#define FOLD_LANES(type, result, v, combine)                            \
  {                                                                     \
    type lanes[WIDTH];                                                  \
    VSTORE(v, lanes);                                                   \
    result = lanes[0];                                                  \
    for (int i = 1; i < WIDTH; ++i) result = combine(result, lanes[i]); \
  }
