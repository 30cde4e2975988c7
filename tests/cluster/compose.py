"""A copy of the cluster's files, and what Compose would read from them."""

import re
import shutil
import subprocess
import sys

import yaml

from tests.helpers import ROOT

_VARIABLE = re.compile(r"\$\$|\$\{(\w+):([-?])([^}]*)\}")


def copy_project(folder):
    for name in ("dags", "plugins", "scripts"):
        shutil.copytree(ROOT / name, folder / name)
    for name in ("docker-compose.yaml", "Dockerfile", "Makefile"):
        shutil.copy(ROOT / name, folder)
    return folder


def prepare(project, **settings):
    """What `make cluster` does first, once `settings` are written to .env."""
    if settings:
        (project / ".env").write_text("".join(f"{k}={v}\n" for k, v in settings.items()))
    subprocess.run([sys.executable, "scripts/prepare_cluster.py"], cwd=project, check=True)
    return variables_of(project)


def variables_of(project):
    return dict(line.split("=", 1) for line in (project / ".env").read_text().splitlines())


def services_of(project):
    """With the variables of .env filled in."""
    variables = variables_of(project)

    def value(match):
        name, kind, otherwise = match.groups()
        if not name:
            return "$"
        return variables[name] if kind == "?" else variables.get(name, otherwise)

    services = yaml.safe_load((project / "docker-compose.yaml").read_text())["services"]
    services = each_text(services, lambda text: _VARIABLE.sub(value, text))
    for service in services.values():
        given = {k: variables.get(k) if v is None else v for k, v in service["environment"].items()}
        service["environment"] = {k: v for k, v in given.items() if v is not None}
    return services


def image_of(project):
    """The Dockerfile's variables and its last working directory."""
    text = (project / "Dockerfile").read_text()
    return {
        "environment": dict(re.findall(r"^ENV (\w+)=(\S+)$", text, re.MULTILINE)),
        "working_dir": re.findall(r"^WORKDIR (\S+)$", text, re.MULTILINE)[-1],
    }


def each_text(tree, change):
    if isinstance(tree, dict):
        return {key: each_text(value, change) for key, value in tree.items()}
    if isinstance(tree, list):
        return [each_text(value, change) for value in tree]
    return change(tree) if isinstance(tree, str) else tree
