# ruff: noqa
# fmt: off
from build_c.builders.spec import make_spec, spec_from_manifest  # SHIM
def _old(options):  # SHIM
    return {k: str(v) if k in ("source", "clean") else v for k, v in options.items() if v is not None}
def specify(name, options):  # SHIM
    return make_spec(name, _old(options))
def specify_again(manifest, options):  # SHIM
    return spec_from_manifest(manifest, _old(options))
