hexbridge_part(session USES padding decoder verify tiers ep_context report)
