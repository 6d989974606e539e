"""Take files and mosaics through a pipeline: shared among processes, and with their finished work kept."""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from skyground.console import notice, progress_bar
from skyground.processing import Outcome, PixelSource
from skyground.scene import fingerprints
from skyground.scene.areas import Area
from skyground.scene.joining import Scene
from skyground.scene.journal import Journal
from skyground.scene.mosaic import Mosaic
from skyground.scene.mosaic_source import MosaicSource
from skyground.scene.opening import OpenScene, confine, open_scene
from skyground.scene.searched import Searched, as_failure, sheets_of
from skyground.scene.sheets import Sheet
from skyground.scene.writers import NotGeoreferenced
from skyground.sharing import Team, gathered, is_main_process, own_share, process_count

OnProgress = Callable[[int, int], None]
LARGE_SHARE = 0.25  # of one process's fair part of the pixels, above which all work on a scene together
ALL_THAT_FIT = sys.maxsize  # as `most_answers`, where the sentence itself says how many it wants
SPARE_ANSWERS = 50  # for each sentence, since a model that sees a whole picture may answer outside the area


@dataclass
class Job:
    pipeline: Any
    texts: list[str]
    options: dict[str, Any]  # of the pipeline
    reading: dict[str, Any]
    area: Area | None = None
    journal: Journal | None = None
    require_georeference: bool = False
    on_progress: OnProgress | None = None  # tiles done and tiles known, of the scene in hand
    most_answers: int | None = None  # for each sentence. "Left" then means the area's left, so scenes are cropped to it

    def run(self, scenes: Sequence[Scene]) -> list[Searched]:
        """Every process gets every scene's result. One scene's failure costs no other its own."""
        if self.journal:
            self.journal.begin(self._describe)
        can_share = process_count() > 1 and "share" in self.pipeline.model_options
        least = LARGE_SHARE * sum(scene.pixel_count for scene in scenes) / process_count()
        together = [scene for scene in scenes if can_share and (scene.pixel_count > least or len(scenes) == 1)]
        own = own_share([scene for scene in scenes if not any(scene is large for large in together)])
        with progress_bar(is_main_process(), transient=True) as self.bar:
            scenes_done = self.bar.add_task("images", total=len(together) + len(own), visible=len(scenes) > 1)
            self.tiles_done, done = self.bar.add_task("tiles", total=1), {}
            for scene, searched in self._search_all(together, own):
                self.bar.advance(scenes_done)
                self.bar.reset(self.tiles_done, total=1)
                for told in searched.notices:
                    notice(str(told))
                done[scene.name] = searched
        done = {name: searched for part in gathered(done) for name, searched in part.items()}
        return [done[scene.name] for scene in scenes]

    def _describe(self) -> str:
        settings = (self.texts, self.options, self.reading, self.most_answers, self.require_georeference)
        return fingerprints.digest(fingerprints.of_pipeline(self.pipeline), fingerprints.of_area(self.area), settings)

    def _search_all(self, together: Sequence[Scene], own: Sequence[Scene]) -> Iterator[tuple[Scene, Searched]]:
        for scene in together:
            key = self._key(scene)
            earlier = next(filter(None, gathered(self._earlier(scene, key))), None)
            searched = earlier or self._search_one(scene, Team())
            if is_main_process():
                yield scene, searched if earlier else self._kept(searched, key)
        files: list[tuple[Sheet, str | None]] = []
        for scene in own:
            key = self._key(scene)
            if earlier := self._earlier(scene, key):
                yield scene, earlier
            elif isinstance(scene, Mosaic) or (self.area and self.most_answers):
                yield scene, self._kept(self._search_one(scene, None), key)
            else:
                files.append((scene, key))
        # In one call, so that they share batches.
        outcomes = self._outcomes([sheet.location for sheet, _ in files], bool(self.area), on_open=self._prepare)
        for (sheet, key), outcome in zip(files, outcomes, strict=True):
            if outcome.error or outcome.source is None:
                yield sheet, Searched.failed(sheet, as_failure(sheet, outcome.error or OSError()))
            else:
                opened = OpenScene(outcome.source, outcome.source, (0, 0))
                yield sheet, self._kept(Searched.of(sheet, opened, outcome, self.most_answers), key)

    def _search_one(self, scene: Scene, team: Team | None) -> Searched:
        is_in_step = team is not None
        try:
            with open_scene(scene, self.reading, self.area, crop=self.most_answers is not None) as opened:
                self._check(opened.whole)
                [outcome] = self._outcomes([opened.shown], opened.shown.region is not None, share=team and team.share)
                outcome.unwrap()
                failures = opened.whole.failures if isinstance(opened.whole, MosaicSource) else {}
                for others in team.gather(failures) if team else ():  # each process read its own windows
                    failures.update(others)
                is_in_step = False
                return Searched.of(scene, opened, outcome, self.most_answers)
        except Exception as error:  # of any kind, or one odd scene would cost a long job all its results
            failure = as_failure(scene, error)
            return Searched.failed(scene, team.give_up(failure) if team and is_in_step else failure)

    def _outcomes(self, images: list[Any], is_confined: bool, share: Any = None, **more: Any) -> Iterator[Outcome]:
        offered = {"on_progress": self._show_progress, "tile_store": self.journal, "share": share}
        options = {name: value for name, value in offered.items() if name in self.pipeline.model_options}
        if self.most_answers is not None and self.most_answers != ALL_THAT_FIT:
            options["top_k"] = self.most_answers + SPARE_ANSWERS * is_confined
        return self.pipeline.outcomes(images, self.texts, **self.options, **options, **self.reading, **more)

    def _check(self, source: PixelSource) -> None:
        if self.require_georeference and source.georeference is None:
            raise NotGeoreferenced(source.name)

    def _prepare(self, source: PixelSource) -> None:
        self._check(source)
        if self.area:
            confine(source, self.area)

    def _show_progress(self, done: int, known: int) -> None:
        self.bar.update(self.tiles_done, completed=done, total=known)
        if self.on_progress:
            self.on_progress(done, known)

    def _key(self, scene: Scene) -> str | None:
        """Taken before the scene is read, so that a file which changes meanwhile is searched again."""
        return fingerprints.of_files(sheets_of(scene)) if self.journal else None

    def _earlier(self, scene: Scene, key: str | None) -> Searched | None:
        packed = self.journal.get(key) if self.journal and key else None
        return Searched.unpacked(packed, scene) if packed else None

    def _kept(self, searched: Searched, key: str | None) -> Searched:
        if self.journal and key and (packed := searched.packed()):
            self.journal.put(key, packed)
        return searched
