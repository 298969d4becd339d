#!/usr/bin/env bash
# Writes the man pages from the programs' own help, so that they never go out of date.
#
#   deploy/man/build.sh FOLDER_OF_KILND_AND_KILN OUTPUT_FOLDER
set -euo pipefail
here=$(dirname "$(realpath "$0")")
PATH=$1:$PATH
man=$2
rm -rf "$man"
mkdir -p "$man"/man{1,8}
version=$(kiln --version | cut -d' ' -f2)
# help2man would run the examples together as a paragraph.
one_example_a_line='/^\.SH EXAMPLES/,/^\.SH "SEE/ s/^kiln/.br\n&/'

# page SECTION PROGRAM [COMMAND], with the further sections on standard input.
page() {
  local section=$1 words=("${@:2}") name summary
  name=$(IFS=- && echo "${words[*]}")
  summary=$("${words[@]}" --help | sed -n '1 {s/\.\( .*\)\?$//; p}')
  { printf '[NAME]\n%s \\- %s\n' "$name" "$summary" && cat; } >"$man/sections"
  help2man --no-info --section="$section" --source="Kiln $version" --manual="Kiln Manual" \
    --version-string="$version" --help-option="${3-} --help" --include="$man/sections" "$2" |
    sed "$one_example_a_line" >"$man/man$section/$name.$section"
  rm "$man/sections"
}

mapfile -t commands < <(kiln --help | sed -n '/ commands:$/,/^$/ s/^  \([a-z-]*\) .*/\1/p')
for command in "${commands[@]}"; do
  printf '[SEE ALSO]\n.BR kiln (1)\n' | page 1 kiln "$command"
done
page 8 kilnd <"$here/kilnd.h2m"
{ cat "$here/kiln.h2m" && printf '.BR kiln-%s (1),\n' "${commands[@]}" && echo '.BR kilnd (8)'; } |
  page 1 kiln
