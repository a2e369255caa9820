#!/bin/sh
# compile MAIN SOURCE-FOLDER OUTPUT-FOLDER turns shell source into a program. BUILD differs for each compilation.
set -eu
sh -n "$2/exec"
{
	echo '#!/bin/sh'
	echo "export MAIN='$1' BUILD=$(od -An -N16 -tx1 /dev/urandom | tr -d ' ')"
	cat "$2/exec"
} >"$3/exec"
chmod +x "$3/exec"
