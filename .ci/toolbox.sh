# The compilers and emulators with which Debian on x86-64 builds for other systems and runs their programs. Other
# scripts source this file from the root of the checkout. Each function fetches what it needs once, into $tools.

tools=$PWD/build-cross-tools
mkdir -p "$tools"
export PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore WINEDEBUG=-all LC_ALL=C.UTF-8

# The line of tests/requirements.txt that pins a package.
pinned() { grep "^$1==" tests/requirements.txt; }

debian() {
  dpkg -s "$@" >/dev/null 2>&1 || { apt-get update -qq && apt-get install -y -qq --no-install-recommends "$@"; } >/dev/null
}

# once FOLDER COMMAND...: runs the command, which fills $tools/FOLDER, unless an earlier run of it finished.
once() {
  local stamp=$tools/$1/.finished
  [ "$(cat "$stamp" 2>/dev/null)" != "${*//$tools/}" ] || return 0
  rm -rf "${tools:?}/$1"
  "${@:2}"
  echo "${*//$tools/}" >"$stamp"
}

# pypi FOLDER PIP_ARGUMENT...
pypi() { once "$1" python3 -m pip install --quiet --only-binary :all: --no-compile --target "$tools/$1" "${@:2}"; }

# conda FOLDER MICROMAMBA_ARGUMENT...
conda() { once "$1" micromamba create --quiet --yes --prefix "$tools/$1" --channel conda-forge "${@:2}"; }

use_zig() {
  pypi zig ziglang==0.15.2
  # Zig's first link for a target builds its C and C++ runtimes, which takes minutes, so its cache is kept.
  export PATH=$PATH:$tools/zig/ziglang ZIG_GLOBAL_CACHE_DIR=$tools/zig-cache
}

# use_manylinux_gcc 64|aarch64: a GCC whose programs need only glibc 2.28.
use_manylinux_gcc() {
  conda "gcc-$1" "gxx_impl_linux-$1=15.2" "sysroot_linux-$1=2.28"
  export PATH=$PATH:$tools/gcc-$1/bin
}

# arm64_apt STATE RELEASE ARGUMENT...: apt-get for Debian's arm64 packages, with nothing installed, on the host's mirror.
arm64_apt() {
  local mirror
  # shellcheck disable=SC2016
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
  mkdir -p "$1"/{lists,archives}/partial
  touch "$1/status"
  printf '%s [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] %s %s main\n' \
    deb "$mirror" "$2" deb-src "$mirror" "$2" >"$1/sources.list"
  local apt=(apt-get -qq -o "Dir::State=$1" -o "Dir::State::status=$1/status" -o "Dir::Cache=$1"
    -o "Dir::Etc::SourceList=$1/sources.list" -o Dir::Etc::SourceParts=/dev/null -o APT::Sandbox::User=root
    -o APT::Architecture=arm64 -o APT::Architectures=arm64)
  "${apt[@]}" update
  "${apt[@]}" "${@:3}"
}

# unpack_arm64 FOLDER RELEASE PACKAGE...: a root that holds these packages and all that they need.
unpack_arm64() {
  local root=$tools/$1 state=$tools/$1/apt package
  mkdir -p "$root"/{proc,usr/lib}
  ln -s usr/lib "$root/lib"
  arm64_apt "$state" "$2" install --yes --download-only --no-install-recommends "${@:3}"
  for package in "$state"/archives/*.deb; do dpkg-deb --fsys-tarfile "$package" | tar -x --keep-directory-symlink -C "$root"; done
  rm -r "$state"
  # ONNX Runtime crashes on the host's /proc/cpuinfo, so this root gets one that describes Arm cores.
  for core in $(seq 0 $(($(nproc --all) - 1))); do
    printf 'processor : %s\nCPU implementer : 0x41\nCPU architecture: 8\nCPU variant : 0x0\nCPU part : 0xd0c\nCPU revision : 0\n\n' "$core"
  done >"$root/proc/cpuinfo"
}

# use_qemu FOLDER: $QEMU_EXECVE then runs an Arm program with that root, and also the programs which that one starts.
use_qemu() {
  conda qemu qemu-execve-aarch64=10.2.2
  export QEMU_EXECVE=$tools/qemu/bin/qemu-execve-aarch64 QEMU_LD_PREFIX=$tools/$1 QEMU_CPU=neoverse-n1
}

use_linux_arm() {
  # Qualcomm's libQnnSystem.so needs libatomic1.
  once linux-arm unpack_arm64 linux-arm bookworm python3 python3-venv libstdc++6 libatomic1
  use_qemu linux-arm
}

make_wine_prefix() {
  wineboot --init </dev/null >/dev/null 2>&1
  wine reg add 'HKCU\Software\Wine' /v Version /d win10 /f </dev/null >/dev/null 2>&1
  wineserver --wait
}

use_wine() {
  debian wine wine64
  # Wine's own C runtime lacks functions that NumPy calls, so Microsoft's goes first where a program brings it.
  export WINEPREFIX=$tools/wine
  export WINEDLLOVERRIDES='ucrtbase,msvcp140,msvcp140_1,msvcp140_2,vcruntime140,vcruntime140_1=n,b;winedbg.exe,mscoree,mshtml=d'
  once wine make_wine_prefix
}

# Keeps Wine's server and services running until this shell ends. Otherwise the first program to run would start them, and
# they would hold its output open.
start_wine() {
  wineserver --kill || true
  wineserver --wait
  wineserver --persistent </dev/null >/dev/null 2>&1
  wine cmd /c exit </dev/null >/dev/null 2>&1
  trap 'wineserver --kill' EXIT
}

# Wine's set-up takes very long under qemu, so the prefix is made by hand and marked as up to date.
unpack_wine_arm() {
  unpack_arm64 wine-arm trixie wine wine64
  local root=$tools/wine-arm
  ln -sf wineserver64 "$root/usr/lib/wine/wineserver"
  mkdir -p "$WINEPREFIX"/{dosdevices,drive_c/windows/{system32,temp}}
  ln -s ../drive_c "$WINEPREFIX/dosdevices/c:"
  ln -s / "$WINEPREFIX/dosdevices/z:"
  ln -s "$root"/usr/lib/aarch64-linux-gnu/wine/aarch64-windows/* "$WINEPREFIX/drive_c/windows/system32"
  echo disable >"$WINEPREFIX/.update-timestamp"
}

# .ci/wine-arm then runs a program for Windows on Arm.
use_wine_arm() {
  export WINEPREFIX=$tools/wine-arm/prefix WINEBOOTSTRAPMODE=1 WINEDLLOVERRIDES='wineboot.exe,winedbg.exe,explorer.exe=d'
  export WINELOADER=$tools/wine-arm/usr/lib/wine/wine64 WINESERVER=$tools/wine-arm/usr/lib/wine/wineserver64
  once wine-arm unpack_wine_arm
  # qemu shows Wine another root, so Wine does not see that a working folder is on Z:. The checkout gets a drive.
  ln -sfn "$PWD" "$WINEPREFIX/dosdevices/d:"
  use_qemu wine-arm
}

# Python's own tools for building packages, apart from the project's .venv.
use_builder() {
  once builder python3 -m venv "$tools/builder"
  export PATH=$tools/builder/bin:$PATH
  pip install --quiet build scikit-build-core py-rattler 'cmake>=3.25' ninja auditwheel patchelf lief
}

# conda-forge's Python for Windows on Arm lacks some packages that it depends on, so it is unpacked without them, and
# zlib is built from Debian's source. It therefore has no ctypes and no ssl.
unpack_python_windows_arm() {
  local home=$tools/python-windows-arm64 work
  work=$(mktemp -d)
  PYTHONPATH=cmake python -B -c 'import asyncio, fetch, pathlib, sys
asyncio.run(fetch.fetch({"python ==3.14.7 *_cp314": ""}, "win-arm64", pathlib.Path(sys.argv[1])))' "$work"
  mkdir -p "$home"
  cp -r "$work"/python/* "$home"
  (cd "$work" && arm64_apt "$work/apt" trixie source --download-only zlib && tar -xf zlib*.orig.tar.*)
  zig cc -target aarch64-windows-gnu -O1 -shared -DZLIB_DLL -w -o "$home/zlib.dll" "$work"/zlib-*/*.c
  python3 -m pip install --quiet --only-binary :all: --no-compile --target "$home/Lib/site-packages" \
    --platform win_arm64 --python-version 3.14 "$(pinned onnxruntime)" "$(pinned onnx)" packaging psutil rich
  python .ci/wine_complex_math.py "$home"
  rm -r "$work"
}

use_dotnet() {
  conda dotnet dotnet-sdk=10
  export DOTNET_ROOT=$tools/dotnet/lib/dotnet DOTNET_CLI_HOME=$tools/dotnet DOTNET_CLI_TELEMETRY_OPTOUT=1
  export DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1 DOTNET_CLI_USE_MSBUILD_SERVER=0 MSBUILDDISABLENODEREUSE=1
  export PATH=$PATH:$DOTNET_ROOT
}
