import os
import subprocess
import sys
import sysconfig
import zipfile

from tests.e2e.fleet import raise_alert
from tests.support.daemon import Daemon
from tests.support.programs import ROOT


def test_the_wheel_serves_outside_the_checkout_with_its_default_rules(tmp_path, monkeypatch):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT]
    subprocess.run(build, check=True)
    [wheel] = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "installed")
    monkeypatch.chdir(tmp_path)
    daemon = Daemon(tmp_path)
    # Without `site`, Python finds the dependencies but not the link that an editable install makes to the checkout.
    paths = [str(tmp_path / "installed"), sysconfig.get_path("purelib"), sysconfig.get_path("platlib")]
    daemon.env["PYTHONPATH"] = os.pathsep.join(paths)
    with daemon.running(command=[sys.executable, "-S", "-m", "spanwatch"]):
        assert raise_alert(daemon)["rule"] == "model_change"
        assert "model_change" in daemon.get("/")
        assert "Runbook" in daemon.get("/runbook")
