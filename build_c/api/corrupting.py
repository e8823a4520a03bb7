from build_c.api.transforms import corrupt as corrupt  # SHIM
