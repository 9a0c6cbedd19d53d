hexbridge_part(passes USES ir)
