"""Where the findings of `detect` and `ground` go."""

import sys
from dataclasses import dataclass
from pathlib import Path

from skyground.files import check_output
from skyground.scene.findings import Findings, plan_plots
from skyground.scene.writers import format_of, json_text
from skyground.sharing import is_main_process
from skyground.text import printable


@dataclass
class Destinations:
    out: Path | None
    plot: Path | None

    @property
    def needs_georeference(self) -> bool:
        return self.out is not None and format_of(self.out).is_map

    def check(self, images: list[str]) -> None:
        """Refuse before the search what could not be written after it."""
        if self.out is not None:
            check_output(self.out, images, format_of(self.out).kind)
        if self.plot is not None:
            plan_plots(self.plot, images)

    def deliver(self, findings: Findings) -> None:
        if not is_main_process():
            return
        if self.out is None:
            sys.stdout.write(json_text(findings.rows))
        else:
            findings.save(self.out)
        print(counts_table(findings), file=sys.stderr if self.out is None else sys.stdout)
        if self.plot is not None:
            findings.plot(self.plot)
        if findings.failures:
            raise OSError(
                f"{len(findings.failures):,} of the inputs failed; the results hold the other {len(findings.scenes):,}"
            )


def counts_table(findings: Findings) -> str:
    lines, doubts = [f"{'count':>9}  {findings.key}"], findings.doubts()
    for label, count in findings.counts().items():
        lines.append(f"{count:>9,}  {printable(label)}" + (f"  ({doubts[label]})" if label in doubts else ""))
    return "\n".join(lines)
