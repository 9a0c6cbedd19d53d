hexbridge_part(client USES codec options)
