# The tools come from the active environment (the `dev` extra), so they are the versions that you test with.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: ruff check --fix --force-exclude
        language: system
        types_or: [python, pyi]
      - id: ruff-format
        name: ruff format
        entry: ruff format --force-exclude
        language: system
        types_or: [python, pyi, markdown]
      - id: mypy
        name: mypy
        entry: mypy
        language: system
        files: ^(build_c/|pyproject\.toml$)
        pass_filenames: false
      - id: lint-imports
        name: import order
        entry: lint-imports
        language: system
        files: ^(build_c/|pyproject\.toml$)
        pass_filenames: false
