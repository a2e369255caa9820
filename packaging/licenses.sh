#!/bin/sh
# licenses.sh DIR gathers the licences and notices of Go and of each module that is linked into a program that is shipped.
set -eu
go_root=$(go env GOROOT)
modules=$(go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/... ./runtimes/agent ./benchmarks/bareinit)

install -D -m 644 -t "$1/go" "$go_root/LICENSE" "$go_root/PATENTS"
echo "$modules" | sort -u | while read -r module dir; do
	found=$(find "$dir" -type f -regextype posix-extended -iregex '.*/(licen[cs]e|copying|notice|patents)(\.txt|\.md)?' -printf '%P\n')
	[ -n "$found" ] || { echo "$module has no licence file" >&2; exit 1; }
	echo "$found" | while read -r file; do
		install -D -m 644 "$dir/$file" "$1/$module/$file"
	done
done
