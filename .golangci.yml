version: "2"
run:
  build-tags: [mage, crashtest]
linters:
  default: standard
  enable: [bodyclose, copyloopvar, durationcheck, misspell, nolintlint, unconvert, usestdlibvars]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
