#!/usr/bin/env bash
# Packages a finished build for the release of Debian or Ubuntu that it was built on.
#
#   deploy/debian/build.sh BUILD_FOLDER OUTPUT_FOLDER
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
cp "$here/control" debian/control
echo "kiln ($version) unstable; urgency=medium

  * Built from source.

 -- $(sed -n 's/^Maintainer: //p' debian/control)  $(date -R)" >debian/changelog
dpkg-shlibdeps -xkiln "$root"/usr/bin/* "$(find "$root" -name libkiln.so.0)"
dpkg-gencontrol -P"$root"
dpkg-deb --root-owner-group --build "$root" "$output"
