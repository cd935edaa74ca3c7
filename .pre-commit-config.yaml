# ruff comes from the environment of `make lint`, so that the two never disagree.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: sh -c 'make -s .venv-lint/ready && .venv-lint/bin/ruff check --fix "$@"' --
        language: system
        types: [python]
        require_serial: true
      - id: ruff-format
        name: ruff format
        entry: .venv-lint/bin/ruff format
        language: system
        types: [python]
