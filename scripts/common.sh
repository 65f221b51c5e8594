# Shared by ./test and the scripts beside this file: where caches live, and how tools get there.
# shellcheck shell=bash

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cd "$root" || exit

export FLOEBERG_TEST_CACHE=${FLOEBERG_TEST_CACHE:-$HOME/.cache/floeberg}
cache=$FLOEBERG_TEST_CACHE
mkdir -p "$cache"
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$cache/target}
export AWS_EC2_METADATA_DISABLED=true

die() {
  echo "error: $*" >&2
  exit 1
}

# once NAME FILE COMMAND...: runs COMMAND unless it has succeeded before with FILE as it is now.
once() {
  local stamp=$cache/$1.done file=$2
  shift 2
  cmp -s "$file" "$stamp" && return
  "$@"
  cp "$file" "$stamp"
}

uv() {
  if [ ! -x "$cache/uv/bin/uv" ]; then
    python3 -m venv "$cache/uv"
    "$cache/uv/bin/pip" install --quiet uv==0.13.15
  fi
  # uv does not read pip's settings, so pass on a mirror that pip is set to use.
  local index
  index=${PIP_INDEX_URL:-$("$cache/uv/bin/pip" config get global.index-url 2>/dev/null || true)}
  env ${index:+UV_DEFAULT_INDEX="$index"} UV_SYSTEM_CERTS=1 UV_HTTP_TIMEOUT=300 UV_CACHE_DIR="$cache/uv-cache" \
    "$cache/uv/bin/uv" "$@"
}
