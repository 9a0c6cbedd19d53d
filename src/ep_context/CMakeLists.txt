hexbridge_part(ep_context USES compile)
