#!/bin/sh
# Builds the agent that makes a JVM safe to snapshot: build.sh JDK OUT, where JDK is the home of a JDK 8.
set -eu
[ $# = 2 ] || { echo "usage: $0 JDK OUT" >&2; exit 2; }
here=$(dirname "$(realpath "$0")")
jdk=$1
out=$2
asm_version=9.11.1
asm_sha256=ae4e6e10d59d0a1500317764b21881ad883f8550e33c66e6142f7032c6fb566c

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$out" "$work/agent/fireworks/agent" "$work/boot" "$work/rewriter"

curl --fail --silent --show-error --location --retry 3 --max-time 120 --output "$work/asm.jar" \
	"https://repo.maven.apache.org/maven2/org/ow2/asm/asm/$asm_version/asm-$asm_version.jar"
echo "$asm_sha256  $work/asm.jar" | sha256sum --check --quiet

compile() {
	"$jdk/bin/javac" -Xlint:all -Werror -encoding UTF-8 -source 8 -target 8 "$@"
}
compile -d "$work/boot" "$here"/src/fireworks/agent/*.java "$here"/src/fireworks/crac/*.java
compile -d "$work/rewriter" -classpath "$work/boot:$work/asm.jar" "$here"/src/fireworks/rewriter/*.java
cp "$here/packages.tsv" "$work/agent/fireworks/agent/"

# The JDK's classes can call only what is on the boot class path. That jar has no manifest, because an action that looks
# for its own would find this one first. ASM and the rewriter get a class loader that the action never sees.
"$jdk/bin/jar" c0fM "$out/boot.jar" -C "$work/boot" .
"$jdk/bin/jar" c0fM "$out/rewriter.jar" -C "$work/rewriter" .
cp "$work/asm.jar" "$out/asm.jar"
printf '%s\n' 'Premain-Class: fireworks.agent.Agent' 'Boot-Class-Path: boot.jar' 'Can-Retransform-Classes: true' >"$work/manifest"
"$jdk/bin/jar" c0fm "$out/agent.jar" "$work/manifest" -C "$work/agent" .
chmod a+r "$out"/*.jar
