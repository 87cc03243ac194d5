#!/bin/sh
# What `make setup` does: setup.sh PYTHON TORCH. Either may be empty. It does only what is missing.
set -euf
python=$1 torch=$2 venv=.venv

is_recent() { "$1" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; }
base_of() { "$1" -c 'import sys; print(sys.base_prefix, sys.version)'; }
fail() { echo "error: $1" >&2; exit 2; }

if [ -n "$python" ]; then
    is_recent "$python" || fail "PYTHON=$python is not Python 3.11 or later"
    if is_recent $venv/bin/python && [ "$(base_of "$python")" != "$(base_of $venv/bin/python)" ]; then
        fail "$venv was made with another Python than $python; remove $venv to start again"
    fi
fi
if ! is_recent $venv/bin/python || ! [ -e $venv/bin/pip ]; then
    for candidate in $python python3 python3.11 python3.12 python3.13 python3.14 ""; do
        if is_recent "$candidate"; then break; fi
    done
    [ -n "$candidate" ] || fail "it needs Python 3.11 or later; name one with make setup PYTHON=..."
    "$candidate" -m venv --clear $venv
fi

installed=$(cat $venv/.torch 2>/dev/null || true)
[ -n "$torch" ] || torch=$installed
[ -n "$torch" ] || torch=$($venv/bin/python -I bench/torch_builds.py)
if [ "$torch" != "$installed" ]; then
    echo "installing $torch"
    rm -f $venv/.installed
    # To pip, two builds of one version are the same.
    [ -z "$installed" ] || $venv/bin/python -m pip uninstall --quiet --yes torch
    rm -f $venv/.torch
    # pip 23.0, which some Pythons come with, rejects the wheels of PyTorch's own index.
    case $torch in *--index-url*) $venv/bin/python -m pip install --quiet "pip>=24" ;; esac
    $venv/bin/python -m pip install --quiet $torch
    echo "$torch" >$venv/.torch
fi
if ! [ -e $venv/.installed ] || [ pyproject.toml -nt $venv/.installed ]; then
    echo "installing yoso-bench and its libraries"
    $venv/bin/python -m pip install --quiet --editable ".[dgl,pyg,tune,slurm,dev]"
    touch $venv/.installed
    # numba keeps what it compiles, so no race spends its minutes on that. A fault here shows in that run.
    echo "compiling the samplers"
    program=$PWD/$venv/bin/yoso-bench scratch=$(mktemp -d)
    (cd "$scratch" && "$program" run --dataset first-look --device cpu --seeds 1 \
        --set epochs=1) >/dev/null 2>&1 || true
    rm -rf "$scratch"
fi
