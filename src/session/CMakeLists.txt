hexbridge_part(session USES verify ep_context report)
