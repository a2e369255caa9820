#!/bin/sh
# stage.sh TREE PREFIX fills TREE with all that belongs under PREFIX, from what `make build` has put in bin/.
set -eu
umask 022
tree=$1
prefix=${2%/}
doc=$tree/share/doc/fireworks

# The unit holds the path, and systemd gives most punctuation a meaning.
case $2 in
'' | [!/]* | *[!A-Za-z0-9/._+@-]*)
	echo "PREFIX must be an absolute path of letters, digits and ._+@-, not '$2'" >&2
	exit 2
	;;
esac

# write FILE COMMAND... puts the command's output into the tree.
write() {
	file=$tree/$1
	shift
	mkdir -p "$(dirname "$file")"
	"$@" >"$file"
}

rm -rf "$tree"
install -D -t "$tree/bin" bin/fireworks bin/fireworks-bench
write lib/systemd/system/fireworks.service sed "s|@PREFIX@|$prefix|" packaging/fireworks.service
write share/bash-completion/completions/fireworks bin/fireworks completion bash
write share/zsh/site-functions/_fireworks bin/fireworks completion zsh
write share/fish/vendor_completions.d/fireworks.fish bin/fireworks completion fish
mkdir -p "$doc"
cp -R --no-preserve=mode --parents LICENSE README.md CONTRIBUTING.md docs examples/*.* "$doc"
packaging/licenses.sh "$doc/licenses"
