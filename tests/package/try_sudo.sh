# shellcheck shell=bash source-path=SCRIPTDIR
# SPDX-License-Identifier: MIT
# The README's commands from a fresh clone, as an ordinary user with sudo.
. "${0%/*}/support.sh"

install_only git sudo
useradd --create-home user
echo 'user ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/user
as_user=(setpriv --reuid=user --regid=user --init-groups --reset-env)

cp -r /given/upmu.git /home/user
chown -R user: /home/user
cd /home/user
# A space, as in many a user's folder.
"${as_user[@]}" git clone upmu.git 'my upmu'
cd 'my upmu'
says '1,?000 +app:requests' "${as_user[@]}" ./dev run
# shellcheck disable=SC2086 # a list
"${as_user[@]}" ./dev test $UPMU_TRY_TEST
"${as_user[@]}" sh -c 'sudo meson install -C build && sudo ldconfig'
"${as_user[@]}" ./dev build
[[ -z $("${as_user[@]}" git status --porcelain) ]] || fail "the checkout is no longer clean"
cd /
"${as_user[@]}" rm -rf '/home/user/my upmu'

build_example server
does_the_main_job /tmp/server "${as_user[@]}" upmu
