version: "2"
linters:
  default: standard
  enable:
    - errorlint
    - unconvert
  exclusions:
    presets:
      - std-error-handling
    paths:
      - node_modules
formatters:
  enable:
    - gofmt
