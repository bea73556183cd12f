import subprocess
from importlib.resources import files

import pytest


@pytest.mark.parametrize(("link", "folder"), [("prod", "prod"), ("main.tf", ".")])
def test_a_symbolic_link_cannot_lead_out_of_the_checkout(tmp_path, link, folder):
    (tmp_path / "checkout").mkdir()
    (tmp_path / "checkout-2").mkdir()
    (tmp_path / "checkout" / link).symlink_to("../checkout-2")
    script = str(files("prowbot.plugins.terraform") / "run.sh")

    command = ["sh", script, "plan", "true", folder, "default", "", ""]
    result = subprocess.run(command, cwd=tmp_path / "checkout", capture_output=True, text=True, check=False)

    assert (result.returncode, result.stdout) == (1, f"Error: The symbolic link ./{link} leads out of the checkout.\n")
