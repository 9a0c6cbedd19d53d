hexbridge_part(session USES runtime ep_context report)
