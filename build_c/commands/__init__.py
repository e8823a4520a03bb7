"""The commands of `build-c`. They import the library when called, so that `--help` stays quick."""
