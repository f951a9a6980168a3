"""Do a kubelet's work for a rendered pod: lay out its volumes, run its container as its user, and probe it.

With no container, each mount path is moved under a folder, and each Service's name stands for loopback.
"""

import os
import re
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.daemon import fetch
from tests.support.image import as_user
from tests.support.programs import running, wait_for


def project(folder, files):
    """As a kubelet updates a volume: a new hidden folder, then one swap of the link `..data`."""
    version = Path(tempfile.mkdtemp(prefix="..", dir=folder))
    version.chmod(0o755)
    for name, text in files.items():
        (version / name).write_text(text)
        (version / name).chmod(0o644)
    (folder / "..next").symlink_to(version.name)
    (folder / "..next").replace(folder / "..data")
    for name in files:
        if not (folder / name).is_symlink():
            (folder / name).symlink_to(f"..data/{name}")


class Pod:
    """`secrets` maps the name of each Secret to its keys and values."""

    def __init__(self, image, spec, objects, secrets=None):
        self._spec, self._secrets = spec, secrets or {}
        [self._container] = spec["containers"]
        self._root = Path(tempfile.mkdtemp(dir=image.folder))
        self._root.chmod(0o755)
        self._log = self._root / "log"
        self._mounts = {mount["name"]: mount["mountPath"] for mount in self._container["volumeMounts"]}
        assert not any("subPath" in mount for mount in self._container["volumeMounts"]), "it would never be updated"
        self.sync(objects)
        env = image.env | dict(self._variables())
        self.env = {name: value if name == "PATH" else self._localise(value) for name, value in env.items()}
        self.env["TMPDIR"] = self._localise("/tmp")
        program, *rest = self._container.get("command", image.entrypoint)
        arguments = map(self._localise, self._container["args"])
        self._command = [shutil.which(program, path=self.env["PATH"]), *rest, *arguments]
        identity = spec["securityContext"]
        self._options = {"cwd": self._root, "env": self.env, **as_user(identity["runAsUser"], identity["runAsGroup"])}

    def _variables(self):
        for variable in self._container["env"]:
            if "value" in variable:
                yield variable["name"], variable["value"]
            elif secret := self._secret(reference := variable["valueFrom"]["secretKeyRef"]):
                yield variable["name"], secret[reference["key"]]

    def _secret(self, reference):
        """A pod would wait for ever for one that is neither there nor optional."""
        return self._secrets.get(reference["name"]) if reference.get("optional") else self._secrets[reference["name"]]

    def path(self, inside):
        return self._root / inside.lstrip("/")

    def _localise(self, text):
        if any(text == mount or text.startswith(f"{mount}/") for mount in self._mounts.values()):
            return str(self.path(text))
        return re.sub(r"//[\w.-]+\.svc:", "//127.0.0.1:", text)

    def sync(self, objects):
        """Only emptyDirs and claims can be written to, and only through the pod's fsGroup."""
        for volume in self._spec["volumes"]:
            folder = self.path(self._mounts[volume["name"]])
            folder.mkdir(parents=True, exist_ok=True)
            if "configMap" in volume:
                project(folder, objects[f"ConfigMap/{volume['configMap']['name']}"].get("data") or {})
            elif "projected" in volume:
                sources = [source["secret"] for source in volume["projected"]["sources"]]
                items = [(secret, item) for each in sources if (secret := self._secret(each)) for item in each["items"]]
                project(folder, {item["path"]: secret[item["key"]] for secret, item in items})
            elif os.geteuid() == 0:
                os.chown(folder, 0, self._spec["securityContext"]["fsGroup"])
                folder.chmod(0o2770)

    def url(self, port):
        [number] = [each["containerPort"] for each in self._container["ports"] if each["name"] == port]
        return f"http://127.0.0.1:{number}"

    def passes(self, probe):
        assert self.process.poll() is None, self.log
        request = self._container[probe]["httpGet"]
        # A kubelet names the pod by its address.
        return fetch(self.url(request["port"]) + request["path"], headers={"Host": "10.0.0.7"})[0] == 200

    @property
    def log(self):
        return self._log.read_text()

    @contextmanager
    def running(self):
        with running(self._command, self._log, **self._options) as self.process:
            wait_for(lambda: self.passes("startupProbe"), "the startup probe")
            wait_for(lambda: self.passes("readinessProbe"), "the readiness probe")
            yield self

    def run(self):
        """The finished process of a pod that ends by itself."""
        return subprocess.run(self._command, capture_output=True, text=True, check=False, **self._options)
