"""An output as the stages of a build see it."""

from contextlib import suppress
from pathlib import PurePosixPath

from corpusops.errors import DatasetError
from corpusops.formats import paths
from corpusops.formats.file import File
from corpusops.store.damage import damaged_files
from corpusops.store.store import Store

_TOO_LARGE_TO_CHECK = (paths.data_folder("tokens"), paths.data_folder("masks"))


class BuildStore(Store):
    """Notes the damage that a build meets, so that the next one does not meet it again."""

    def load(self, file: File) -> bytes:
        with suppress(DatasetError):
            return super().load(file)
        raise self.damage(file)

    def damage(self, file: File) -> DatasetError:
        """Marks it to be made again.

        The others of its kind are checked too, or each of them would fail one more build.
        """
        folder = str(PurePosixPath(file.path).parent)
        sizes = {} if folder in _TOO_LARGE_TO_CHECK else self.sizes(folder)
        own = filter(paths.is_data_file, sizes)
        damaged = damaged_files(self, (File(p, PurePosixPath(p).stem, sizes[p]) for p in own))
        self.remember([file.path, *(one.path for one in damaged)], whole=[])
        return DatasetError(
            f"{self.location(file.path)} is missing or damaged. A new build makes it again, and "
            "so does `corpusops verify --repair`."
        )
