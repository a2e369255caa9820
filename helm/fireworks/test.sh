#!/bin/sh
# `helm test`: every invoker is ready, and an action invoked through the controller runs in a microVM.
set -eu

addresses=$(getent ahosts "$INVOKERS" | cut -d ' ' -f 1 | sort -u)
[ -n "$addresses" ] || { echo "There is no invoker: no pod is behind $INVOKERS"; exit 1; }
for address in $addresses; do
	case $address in *:*) address="[$address]" ;; esac
	printf 'Invoker %s: ' "$address"
	curl --silent --show-error --fail-with-body --max-time 30 "http://$address:8080/readyz"
	echo
done

# Under the FPC scheduler there is no action to call, and a call could go to a stock invoker.
[ "$SCHEDULER" != fpc ] || exit 0

# The controller stores this action itself, so the test has nothing to create or remove. The key stays off the command line.
record=$(echo "user = \"$SYSTEM_KEY\"" | curl --config - --silent --show-error --fail-with-body --max-time 90 --json '{}' \
	"$CONTROLLER/api/v1/namespaces/whisk.system/actions/invokerHealthTestAction0?blocking=true") ||
	{ echo "The invocation failed: $record"; exit 1; }
echo "$record" | grep -q '"key": *"fireworks"' || { echo "The answer is not a record of fireworks: $record"; exit 1; }
echo "An action ran in a microVM: $record"
