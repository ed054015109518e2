# Sourced by the other scripts: puts a .venv with tf-refit and its development tools on PATH.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cd "$root" || exit
if ! cmp -s pyproject.toml .venv/installed-from; then
  echo "Installing tf-refit into $root/.venv" >&2
  "${PYTHON:-python3}" -c 'import sys; sys.exit(sys.version_info < (3, 10) and "tf-refit needs Python 3.10 or later: set PYTHON to one.")'
  [ -x .venv/bin/pip ] || "${PYTHON:-python3}" -m venv .venv
  .venv/bin/pip install --quiet uv >&2
  # uv is faster, but pip also reads pip.conf.
  .venv/bin/uv pip install --quiet --python .venv/bin/python -e '.[dev]' >&2 ||
    .venv/bin/pip install --quiet -e '.[dev]' >&2
  cp pyproject.toml .venv/installed-from
fi
# Without bytecode each of the tests' many starts compiles all that it imports.
unset PYTHONDONTWRITEBYTECODE
export PATH="$root/.venv/bin:$PATH" PYTHONPATH="$root/scripts:$root/tests"
