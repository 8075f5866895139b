# shellcheck shell=bash
# What the tests and the benchmarks run on. Source it from the workspace's root.

# supported NAME: the version that the constant of this name states.
supported() { sed -n "s/^pub const $1: &str = \"\(.*\)\";/\1/p" tether-claude/src/cli/supported.rs; }
cli_versions=("$(supported CEILING)" "$(supported TUI_FLOOR)" "$(supported FLOOR)")
sdk_version=$(supported AGENT_SDK)
# shellcheck disable=SC2034 # The scripts that source this use it.
released=d19f16e
# The newest and the oldest Pi that the extension is tested with. Its types come from the first.
pi_versions=(1.11.0 1.5.0)

say() { echo "$0: $*" >&2; }

require() {
  command -v "$1" >/dev/null || { say "$1 is not on PATH; install it from $2"; exit 1; }
}

# npm_tool FOLDER PACKAGE [FLAG]...
# Staged, so that an interrupted install is never taken for a whole one.
npm_tool() {
  local target=.tools/$1 staging
  [[ -d $target ]] && return
  say "installing $2 into $target"
  staging=$(mktemp -d .tools/staging.XXXXXX)
  if ! npm install --loglevel error --no-audit --no-fund --prefix "$staging" "${@:2}" >&2; then
    rm -rf "$staging"
    exit 1
  fi
  if [[ -d $target ]]; then rm -rf "$staging"; else mv "$staging" "$target"; fi
}

venv_bin=bin
[[ $OSTYPE != msys && $OSTYPE != cygwin ]] || venv_bin=Scripts

# python_tool FOLDER REQUIREMENTS
# The copy of the requirements comes last, so that an interrupted install is never taken for a whole one.
python_tool() {
  local target=.tools/$1
  cmp -s "$2" "$target/requirements.txt" && return
  require python3 https://www.python.org
  say "installing $2 into $target"
  python3 -m venv --clear "$target"
  "$target/$venv_bin/pip" install --quiet --disable-pip-version-check --requirement "$2" >&2
  cp "$2" "$target/requirements.txt"
}

runs_pi() {
  "$1" -e 'const [major, minor] = process.versions.node.split(".").map(Number);
    process.exit(major > 22 || (major === 22 && minor >= 19) ? 0 : 1)' 2>/dev/null
}

# Provides .tools/node/bin/node, in a version that Pi runs on.
node_for_pi() {
  runs_pi .tools/node/bin/node && return
  rm -rf .tools/node
  if runs_pi node; then
    mkdir -p .tools/node/bin
    ln -s "$(node -p process.execPath)" .tools/node/bin/node
  elif command -v micromamba >/dev/null; then
    say "installing Node 22 into .tools/node"
    micromamba create --quiet --yes --prefix "$PWD/.tools/node" \
      --override-channels --channel conda-forge 'nodejs>=22.19,<23' >&2
  else
    say "Pi needs Node 22.19 or later. Put one on PATH (https://nodejs.org), or install micromamba"
    say "(https://mamba.readthedocs.io), with which this script gets one from conda-forge."
    exit 1
  fi
}

# checker NAME VERSION [CRATE]: prints the path of a program that checks the code, and gets it first
# if need be: from conda-forge where micromamba is at hand, or else by building CRATE.
checker() {
  local root=$PWD/.tools/$1-$2
  if [[ ! -x $root/bin/$1 ]]; then
    say "installing $1 $2 into $root"
    if ! { command -v micromamba && micromamba create --quiet --yes --prefix "$root" \
      --override-channels --channel conda-forge "$1=$2"; } >/dev/null 2>&1; then
      [[ -n ${3:-} ]] || { say "that takes micromamba (https://mamba.readthedocs.io); or put $1 on PATH"; return 1; }
      # Unoptimised, it builds in a fraction of the time and still runs in seconds.
      CARGO_PROFILE_RELEASE_OPT_LEVEL=0 CARGO_PROFILE_RELEASE_LTO=off \
        cargo install --quiet --locked --root "$root" "$3@$2" >&2 || return
    fi
  fi
  echo "$root/bin/$1"
}

# Sets `offline` to a command prefix that leaves loopback as the only network, if there is one.
find_offline_prefix() {
  local flags=-rn
  [[ $EUID -ne 0 ]] || flags=-n
  # shellcheck disable=SC2016 # The inner shell expands these.
  offline=(unshare "$flags" sh -c 'PATH=$PATH:/usr/sbin:/sbin ip link set lo up && exec "$@"' sh)
  "${offline[@]}" true 2>/dev/null && return
  offline=(env)
  say "this runs with the network open. It sends only to loopback, but enforcing that takes"
  say "Linux, 'unshare $flags' (util-linux, and permission to use it) and 'ip' (iproute2)."
}

install_tools() {
  require cargo https://rustup.rs
  require npm https://nodejs.org

  mkdir -p .tools
  for version in "${cli_versions[@]}"; do
    npm_tool "cli-$version" "@anthropic-ai/claude-code@$version"
  done
  # Its optional dependency is one more copy of Claude Code.
  npm_tool "sdk-$sdk_version" "@anthropic-ai/claude-agent-sdk@$sdk_version" --omit=optional
  # tsconfig.json takes the types from here.
  ln -sfn "sdk-$sdk_version" .tools/sdk
  if [[ ! node_modules/.package-lock.json -nt package-lock.json ]]; then
    say "installing the JavaScript linter and type checker into node_modules"
    npm ci --loglevel error --no-audit --no-fund >&2
  fi
  # A version manager's shim would look for Node in the real home.
  mkdir -p .tools/bin
  ln -sf "$(node -p process.execPath)" .tools/bin/node
  node_for_pi
  for version in "${pi_versions[@]}"; do
    npm_tool "pi-$version" "@earendil-works/pi-coding-agent@$version"
  done
  npm_tool bun bun@1.5.0
  cargo fetch --locked --quiet
}
