hexbridge_part(codec USES ir abi)
