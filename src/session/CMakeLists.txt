hexbridge_part(session USES padding verify tiers ep_context report)
