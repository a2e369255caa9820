#!/bin/sh
# This runs for an action that has no code.
printf '{"builtIn": true, "parameters": %s}\n' "$(cat)"
