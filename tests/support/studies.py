"""Study files: the manual's, and one of the probe plug-in."""

import json
import re
from pathlib import Path

from support.campaigns import Campaign, yoso_bench


def documented(name):
    manual = (Path(__file__).parents[2] / "docs" / "studies.md").read_text()
    return re.search(rf"```yaml\n(# {re.escape(name)}\n.*?)```", manual, re.DOTALL)[1]


class ProbeStudy(Campaign):
    def study(self, *flags, **keys):
        """The exit status of the study with these keys."""
        usual = {"datasets": "demo", "methods": "probe", "seeds": 1, "settings": self.settings}
        usual |= {"plugins": ["probe.py"], "out": "out", "threads": 1, "device": "cpu"}
        (self.folder / "study.yaml").write_text(json.dumps(usual | keys))
        return yoso_bench("study", self.folder / "study.yaml", *flags)
