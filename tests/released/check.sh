#!/usr/bin/env bash
# Builds the last release's libkiln from the history, and a server against its header. The server
# must work with this build's daemon, through that library and through this build's.
#
#   tests/released/check.sh BUILD_FOLDER CUDA_INCLUDE_FOLDER
set -euo pipefail
build=$1
here=$(cd "$(dirname "$0")" && pwd)
release=$(<"$here/commit")
if ! git -C "$here" cat-file -e "$release^{commit}"; then
  echo "this copy has no history, so the release cannot be built"
  exit 77
fi

work=$(mktemp -d /tmp/kiln-XXXXXX)
"$build/bin/kilnd" --socket "$work/socket" --state-dir "$work/state" &
daemon=$!
trap 'kill -KILL $daemon; rm -rf "$work"' EXIT
git -C "$here/../.." archive "$release" client/lib client/include proto | tar -x -C "$work"
cd "$work"

protoc -Iproto --c_out=. proto/kiln/v1/*.proto
cc -c -fPIC -I. kiln/v1/*.c
cat client/lib/*.cc >library.cc
c++ -std=c++20 -shared -fPIC -I. -Iclient/include -I"$2" -DKILN_VERSION='"released"' library.cc \
  ./*.o -lnghttp2 -lprotobuf-c -Wl,-soname,libkiln.so.0 -o libkiln.so.0
cc -Iclient/include "$here/server.c" libkiln.so.0 -o server

for library in "$work" "$build/lib"; do
  counts=$(KILN_SOCKET=$work/socket LD_LIBRARY_PATH=$library:$build/fake_driver ./server)
  echo "with $library: $counts"
  [[ $counts == "4 loads, 3 misses" ]]
done
