hexbridge_part(decoder USES compile runtime partition)
