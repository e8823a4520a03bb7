from build_c.suites.packed import refuse_released_source  # SHIM

refuse_a_release = refuse_released_source  # SHIM
