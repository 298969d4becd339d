#!/usr/bin/env bash
# Prints the notices of the libraries that are compiled into Kiln, and of the shared libraries whose
# file names are given. They come from the build machine's packages, so they match what was linked.
#
#   deploy/notices.sh [LIBRARY_FILE_NAME...]
set -euo pipefail

mapfile -t packages < <(grep -v '^#' "$(dirname "$0")/packages/compiled-in.txt")
if (($# > 0)); then
  owners=$(dpkg-query --search "${@/#/*/}")
  mapfile -t -O "${#packages[@]}" packages < <(cut -d: -f1 <<<"$owners")
fi
# The packages of one source have the same notices.
sources=$(dpkg-query -Wf '${source:Package} ${source:Version} ${Package}\n' "${packages[@]}" |
  sort -u -k1,1)

echo "Kiln includes code from the libraries below, as $(sed -n 's/^PRETTY_NAME=//p' /etc/os-release)"
echo "packages them. There, \`apt-get source NAME=VERSION\` fetches the source of each."
notices=()
while read -r name version package; do
  notices+=("/usr/share/doc/$package/copyright")
  printf '\n======== %s %s\n\n' "$name" "$version"
  cat "${notices[-1]}"
done <<<"$sources"

# Those notices leave out the texts that every Debian system has.
grep -ohE '/usr/share/common-licenses/[A-Za-z0-9.-]*[A-Za-z0-9]' "${notices[@]}" | sort -u |
  while read -r licence; do
    [[ -f $licence ]] || continue
    printf '\n======== %s\n\n' "$licence"
    cat "$licence"
  done
