version: "2"
run:
  build-tags: [mage, crashtest]
linters:
  default: standard
  enable: [bodyclose, copyloopvar, durationcheck, misspell, nolintlint, unconvert, usestdlibvars]
  settings:
    misspell:
      ignore-rules: [rela] # a kind of ELF section
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
