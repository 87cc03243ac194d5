#!/bin/sh
# Install other loaders under .venv/peers: peers.sh NAME... Each needs an older torch than ours.
set -eu
for name in "$@"; do
    home=.venv/peers/$name
    [ ! -e "$home/.installed" ] || continue
    command -v micromamba >/dev/null || { echo "error: $name comes from conda-forge, and needs micromamba" >&2; exit 2; }
    echo "installing $name"
    create="micromamba create --yes --quiet --prefix $PWD/$home --override-channels --channel conda-forge python=3.11 pip"
    case $name in
    pyg)
        $create 'pyg-lib=0.4.0=cpu_py311*' pytorch_sparse=0.6.18
        "$home/bin/python" -m pip install --quiet torch-geometric==2.8.1
        ;;
    graphbolt)
        $create dgl=2.3.0=py311h1772aec_0
        "$home/bin/python" -m pip install --quiet --no-deps torchdata==0.7.1
        ;;
    esac
    touch "$home/.installed"
done
