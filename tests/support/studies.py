"""Study files for tests: the manual's examples, and studies of the probe plug-in."""

import json
import re
from pathlib import Path

from support.campaigns import Campaign, yoso_bench


def documented(name):
    """The YAML example in the docs whose first line is `# NAME`."""
    pages = sorted((Path(__file__).parents[2] / "docs").rglob("*.md"))
    manual = "\n".join(page.read_text("utf-8") for page in pages)
    return re.search(rf"```yaml\n(# {re.escape(name)}\n.*?)```", manual, re.DOTALL)[1]


class ProbeStudy(Campaign):
    def study(self, *flags, **keys):
        """Write a study file with these keys, run it, and return the exit status."""
        usual = {"datasets": "demo", "methods": "probe", "seeds": 1, "settings": self.settings}
        usual |= {"plugins": ["probe.py"], "out": "out", "threads": 1, "device": "cpu"}
        (self.folder / "study.yaml").write_text(json.dumps(usual | keys))
        return yoso_bench("study", self.folder / "study.yaml", *flags)
