package main

// version is set by `make build`.
var version = "devel"
