"""List a whole source for `build-c corrupt`: every file of it, and where its images are.

`listing.list_copy` is the way in. It applies --split and --limit too, so a build only has to copy what it returns.
"""
