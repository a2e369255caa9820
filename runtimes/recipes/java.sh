#!/bin/sh
# Builds the agent for Java in agent/ of the current folder. Its class files are for Java 8, and so suit every later JVM.
set -eu
echo "fetching the conda installer"
python3 -m venv installer
installer/bin/pip install --quiet --requirement inputs/recipes/installer.txt
echo "fetching a JDK"
installer/bin/python inputs/recipes/conda_install.py "$PWD/jdk" "$PWD/jdk" openjdk==8.0.472 curl
# The host's own curl comes first, since it knows the host's authorities.
PATH=$PATH:$PWD/jdk/bin sh inputs/java/build.sh "$PWD/jdk" "$PWD/agent"
rm -rf installer jdk
