// A team is a work-group that shares one item of work. It has at most TEAM members, and their number is a power of two.

#define MEMBER (TEAM == 1 ? 0 : (int)get_local_id(0))
#define MEMBERS (TEAM == 1 ? 1 : (int)get_local_size(0))

#if TEAM == 1
#define CLAIM_TEAM_ITEM(item) CLAIM_ITEM(item)
#define DECLARE_BOARD(type, board)
#define FOLD_TEAM(board, value, combine)
#else
#define CLAIM_TEAM_ITEM(item) uint item = get_group_id(0)
#define DECLARE_BOARD(type, board) local type board[TEAM]
// Gives every member the combination of all their values. Every member must reach it.
#define FOLD_TEAM(board, value, combine)                                                    \
  board[MEMBER] = value;                                                                    \
  barrier(CLK_LOCAL_MEM_FENCE);                                                             \
  for (int reach = MEMBERS / 2; reach > 0; reach /= 2) {                                    \
    if (MEMBER < reach) board[MEMBER] = combine(board[MEMBER], board[MEMBER + reach]);      \
    barrier(CLK_LOCAL_MEM_FENCE);                                                           \
  }                                                                                         \
  value = board[0];                                                                         \
  barrier(CLK_LOCAL_MEM_FENCE)
#endif

// Sets the scalar `result` to the combination of the lanes of `v`.
#define FOLD_LANES(type, result, v, combine)                               \
  {                                                                        \
    type lanes[WIDTH];                                                     \
    VSTORE(v, lanes);                                                      \
    result = lanes[0];                                                     \
    for (int i = 1; i < WIDTH; ++i) result = combine(result, lanes[i]);    \
  }
