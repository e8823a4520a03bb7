from build_c.remote.lookup import find_manifest as find_manifest  # SHIM
