hexbridge_part(session USES padding verify ep_context report)
