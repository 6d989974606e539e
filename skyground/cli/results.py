"""Where the findings of `detect` and `ground` go."""

import sys
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from skyground.files import remove_leftovers
from skyground.scene.findings import Findings, plan_plots
from skyground.scene.geopackage import GEOPACKAGE
from skyground.scene.joining import REPEATED_GROUND
from skyground.scene.journal import Journal
from skyground.scene.label_formats import coco_text
from skyground.scene.planning import COVERED
from skyground.scene.saving import check_destination, is_map, kind_of
from skyground.scene.writers import json_text
from skyground.sharing import is_main_process
from skyground.text import printable


@dataclass
class Destinations:
    out: Path | None
    plot: Path | None
    format: str | None = None

    @property
    def needs_georeference(self) -> bool:
        return self.out is not None and is_map(self.out, self.format)

    def check(self, images: list[str], area: str | None, mosaic: bool | None) -> None:
        """Refuse before the search what could not be written after it."""
        if self.out is None and self.format == "yolo":
            raise ValueError("--format yolo writes a folder; name it with --out")
        if self.out is not None:
            keeps_layers = kind_of(self.out, self.format) is GEOPACKAGE
            check_destination(self.out, self.format, [*images, area] if area and not keeps_layers else images)
        if self.plot is not None:
            plan_plots(self.plot, images)
            plan_plots(self.plot, images, as_one=mosaic is not False)

    def journal(self, resume: bool) -> AbstractContextManager[Journal | bool]:
        """Without an output file, the search finds a place for itself."""
        return Journal.beside(self.out) if resume and self.out is not None else nullcontext(resume)

    def deliver(self, findings: Findings) -> None:
        if not is_main_process():
            return
        if self.out is None:
            sys.stdout.write(coco_text(findings, Path()) if self.format else json_text(findings.rows))
        else:
            findings.save(self.out, self.format)
            remove_leftovers(self.out.resolve().parent, [self.out.resolve().name])
        print(counts_table(findings), file=sys.stderr if self.out is None else sys.stdout)
        if self.plot is not None:
            remove_leftovers(self.plot.resolve().parent, [path.name for path in findings.plot(self.plot)])


def check_failures(findings: Findings) -> None:
    if findings.failures and is_main_process():
        failed, others = len(findings.failures), len(findings.scenes)
        raise OSError(f"{failed:,} of the inputs failed; the results hold the other {others:,}")


def counts_table(findings: Findings) -> str:
    lines, doubts = [f"{'count':>9}  {findings.key}"], findings.doubts()
    for label, count in findings.counts().items():
        lines.append(f"{count:>9,}  {printable(label)}" + (f"  ({doubts[label]})" if label in doubts else ""))
    if len(by_area := findings.counts_by_area()) > 1:
        lacking = {name: share for name, share in findings.area_shares.items() if share < COVERED}
        remarks = {name: f"  (the images cover {share:.0%})" for name, share in lacking.items()}
        lines += _breakdown(findings, "area", {name + remarks.get(name, ""): own for name, own in by_area.items()})
    if any(told.doubt == REPEATED_GROUND for told in findings.notices):
        lines += _breakdown(findings, "scene", {scene.name: own.counts() for scene, own in findings.by_scene()})
    return "\n".join(lines)


def _breakdown(findings: Findings, title: str, parts: dict[str, dict[str, int]]) -> list[str]:
    width = max(len(printable(label)) for label in (findings.key, *findings.labels))
    lines = ["", f"{'count':>9}  {findings.key:<{width}}  {title}"]
    for name, counts in parts.items():
        lines += [f"{count:>9,}  {printable(label):<{width}}  {printable(name)}" for label, count in counts.items()]
    return lines
