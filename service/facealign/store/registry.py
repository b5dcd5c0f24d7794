"""The models that a running service holds, kept in step with the store."""

import logging
import threading
from pathlib import Path
from weakref import WeakValueDictionary

from facealign.errors import DamagedModel, FacealignError, ModelNotFound
from facealign.loading import load_model
from facealign.pipeline import Model
from facealign.store.catalogue import Catalogue
from facealign.store.manifest import StoredModel

log = logging.getLogger(__name__)


class Registry:
    """Safe to share between threads. A model is handed out only once it is warm."""

    def __init__(self, catalogue: Catalogue, default_model: str = "default") -> None:
        self.catalogue = catalogue
        self.default_model = default_model
        self._served: dict[str, Model] = {}
        # Weak, so that a version that no reference names is freed after its last request.
        self._by_folder: WeakValueDictionary[Path, Model] = WeakValueDictionary()
        self._refusals: dict[str, str] = {}
        self._loading = threading.Lock()

    def loaded(self, ref: str | None = None) -> Model | None:
        """The model if it is held already. Never blocks."""
        return self._served.get(ref or self.default_model)

    def get(self, ref: str | None = None) -> Model:
        """The model of `NAME` or `NAME:VERSION`. Blocks while one that is not held yet loads."""
        ref = ref or self.default_model
        if model := self._served.get(ref):
            return model
        with self._loading:
            if ref not in self._served:
                self._served[ref] = self._last_good(ref)
            return self._served[ref]

    def load_all(self) -> None:
        """Load the current version of every model. Raises only if the default one cannot serve."""
        root = self.catalogue.root
        if root is not None and not root.is_dir():
            log.warning("The model store %s is not a folder; only bundled models serve.", root)
        self.get()
        self.refresh()

    def refresh(self) -> None:
        """Take up new names and promotions. Blocks, so call it off the event loop.

        A version that cannot be loaded is logged once, and the one before it keeps serving.
        """
        for name in self.catalogue.names():
            try:
                self.get(name)
                with self._loading:
                    self._served[name] = self._load(self.catalogue.resolve(name))
                self._refusals.pop(name, None)
            except FacealignError as error:
                self._refuse(name, error)

    def _last_good(self, ref: str) -> Model:
        """A replica that starts after a bad promotion serves what the running ones still do."""
        try:
            return self._load(self.catalogue.resolve(ref))
        except DamagedModel as error:
            self._refuse(ref, error)
            for version in [] if ":" in ref else self.catalogue.promotions(ref)[1:]:
                try:
                    return self._load(self.catalogue.resolve(f"{ref}:{version}"))
                except (DamagedModel, ModelNotFound):
                    continue
            raise

    def _load(self, stored: StoredModel) -> Model:
        model = self._by_folder.get(stored.folder)
        if model is None:
            model = self._by_folder[stored.folder] = load_model(stored, warm=True)
            log.info("Loaded model %s.", stored.ref)
        return model

    def _refuse(self, ref: str, error: FacealignError) -> None:
        if self._refusals.get(ref) != str(error):
            self._refusals[ref] = str(error)
            log.error("%s", error)
