#!/usr/bin/env bash
# Packages a finished build for the release of Debian or Ubuntu that it was built on.
#
#   deploy/debian/build.sh BUILD_FOLDER OUTPUT_FOLDER
#
# As for Debian's own tools, DEBFULLNAME and DEBEMAIL name the package's maintainer.
set -euo pipefail
umask 022

here=$(dirname "$(realpath "$0")")
build=$(realpath "$1")
mkdir -p "$2"
output=$(realpath "$2")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

root=debian/kiln
mkdir -p "$root/DEBIAN"
cmake --install "$build" --prefix "$scratch/$root/usr" --strip >/dev/null
install -D -m 600 "$here/../kilnd.toml" "$root/etc/kiln/kilnd.toml"
install -m 755 "$here"/{postinst,prerm,postrm} "$root/DEBIAN"
echo /etc/kiln/kilnd.toml >"$root/DEBIAN/conffiles"
echo 'activate-noawait ldconfig' >"$root/DEBIAN/triggers"

version=$("$build/bin/kilnd" --version | cut -d' ' -f2)
echo "libkiln 0 kiln (>= $version)" >"$root/DEBIAN/shlibs"
maintainer="${DEBFULLNAME:-Kiln} <${DEBEMAIL:-unset@kiln.invalid}>"
{ echo "Maintainer: $maintainer" && cat "$here/control"; } >debian/control
echo "kiln ($version) unstable; urgency=medium

  * CHANGELOG.md lists the changes, and the steps of an upgrade.

 -- $maintainer  $(date -R)" >debian/changelog

doc=$root/usr/share/doc/kiln
install -m 644 "$here/copyright" debian/changelog "$doc"
"$here/../notices.sh" >"$doc/THIRD_PARTY_NOTICES"
gzip -9n "$doc"/{changelog,THIRD_PARTY_NOTICES} "$root"/usr/share/man/man*/*
install -D -m 644 "$here/lintian-overrides" "$root/usr/share/lintian/overrides/kiln"

programs=()
while read -r file; do
  cmp --quiet --bytes=4 "$file" <(printf '\x7fELF') && programs+=("$file")
done < <(find "$root" -type f)
# The library is on the system's own path, so nothing needs the one that lets an install move.
chrpath --delete "${programs[@]}"
strip --remove-section=.comment "${programs[@]}"
dpkg-shlibdeps -xkiln "${programs[@]}"
(cd "$root" && find usr -type f -exec md5sum {} + >DEBIAN/md5sums)
dpkg-gencontrol -P"$root"
dpkg-deb --root-owner-group --build "$root" "$output"
