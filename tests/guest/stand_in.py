#!/usr/bin/python3
"""Stands in for k3s, rke2, k0s, podman or snap, by the name that it is called by.

It follows that program's rules for its arguments and files, and records the flags that the kubelet would get.
"""

import os
import shlex
import signal
import sys
from pathlib import Path

import yaml


def options(words):
    """Pairs of name and value, in order."""
    for word, following in zip(words, [*words[1:], ""], strict=True):
        if word.startswith("--"):
            name, equals, value = word[2:].partition("=")
            yield name, value if equals else following


def values(pairs, name):
    return [value for key, value in pairs if key == name]


def rancher(name, words):
    main = Path(os.environ.get(f"{name.upper()}_CONFIG_FILE", f"/etc/rancher/{name}/config.yaml"))
    merged = {}
    for file in [*([main] if main.exists() else []), *sorted(Path(f"{main}.d").glob("*.yaml"))]:
        for key, value in (next(yaml.safe_load_all(file.read_text()), None) or {}).items():
            earlier = merged.get(key[:-1], []) if key.endswith("+") else []
            merged[key.rstrip("+")] = earlier + (value if isinstance(value, list) else [value])
    pairs = [(key, item) for key, items in merged.items() for item in items] + list(options(words))
    flags = [("node-labels", label) for label in values(pairs, "node-label")]
    # Node IPs add up, where other flags replace each other.
    flags.append(("node-ip", ",".join(values(pairs, "node-ip"))))
    return flags + list(options([f"--{flag}" for flag in values(pairs, "kubelet-arg")]))


def k0s(words):
    pairs = list(options(words))
    extra = ["", *values(pairs, "kubelet-extra-args")][-1]
    return list({"node-labels": ",".join(values(pairs, "labels")), **dict(options(extra.split()))}.items())


def kubelet_flags(name, words):
    if name == "k0s":
        return k0s(words)
    if name == "podman":
        image = next(at for at, word in enumerate(words) if "hyperkube" in word)
        return list(options(words[image + 1 :]))
    if name == "snap":
        return list(options(shlex.split(Path("/var/snap/microk8s/current/args/kubelet").read_text())))
    return rancher(name, words)


flags = kubelet_flags(Path(sys.argv[0]).name, sys.argv[1:])
# Labels merge, and of any other flag the last wins.
result = {"node-labels": ",".join(sorted(",".join(values(flags, "node-labels")).split(",")))}
result |= {name: dict(flags).get(name) for name in ("node-ip", "provider-id", "max-pods")}
Path("/tmp/kubelet-flags").write_text(" ".join(f"{name}={value}" for name, value in result.items() if value))
signal.pause()
