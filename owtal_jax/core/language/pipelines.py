"""Finding a spaCy pipeline, and keeping the parts of it that tag as plain bytes.

The parts are JSON and msgpack, whose arrays srsly decodes with `np.frombuffer`: no pickle. Only
the layout names code, and it may name nothing but the pieces of spaCy listed here.
"""

import importlib.util
import json
import pathlib
import pkgutil
import re
import sys
from collections.abc import Mapping
from typing import Any

from owtal_jax.core.errors import InputError
from owtal_jax.core.storage import files

ENGLISH = "en_core_web_sm"
FETCH_COMMAND = "python -m owtal_jax.fetch tagger"

# The parser is needed: the ruler tells an auxiliary from a verb by its dependency label.
_FACTORIES = frozenset({"tok2vec", "tagger", "morphologizer", "parser", "attribute_ruler"})
_ARCHITECTURE = re.compile(
    r"spacy\.(Tok2Vec|Tok2VecListener|HashEmbedCNN|MultiHashEmbed|CharacterEmbed"
    r"|MaxoutWindowEncoder|MishWindowEncoder|Tagger|TransitionBasedParser)\.v\d"
)
_PLAIN = re.compile(r"[\w!*-]*")  # Nothing that spaCy's config syntax could expand.
_TOKENIZER = {"@tokenizers": "spacy.Tokenizer.v1"}  # Some others store pickles.


def in_environment() -> pathlib.Path:
    return pathlib.Path(sys.prefix) / "share" / "owtal-jax" / ENGLISH


def in_cache() -> pathlib.Path:
    return files.cache_dir() / "language" / ENGLISH


def find_english() -> str | None:
    """The installed package's name, else the fetched folder."""
    if importlib.util.find_spec(ENGLISH):
        return ENGLISH
    return next((str(path) for path in (in_environment(), in_cache()) if path.is_dir()), None)


def read(source: str) -> tuple[str, dict[str, bytes]]:
    """The name and the parts of the pipeline in a folder or a package."""
    import spacy

    folder = _folder(source)
    try:
        config = spacy.util.load_config(folder / "config.cfg", interpolate=True)
        components = config["components"]
        unused = [key for key in components if components[key].get("factory") not in _FACTORIES]
        pipeline = spacy.load(folder, exclude=unused)
    except Exception as error:  # spaCy raises errors of many types.
        raise InputError(
            f"The spaCy pipeline in {folder} cannot be loaded ({_brief(error)}). "
            f"Delete it and run: {FETCH_COMMAND}"
        ) from error
    if config["nlp"]["tokenizer"] != _TOKENIZER or not any(
        components[key]["factory"] in ("tagger", "morphologizer") for key in pipeline.pipe_names
    ):
        raise InputError(
            f"language.tagger: {source} lacks a tagger or spaCy's standard tokenizer. "
            f"Name a pipeline such as {ENGLISH}."
        )
    settings = [
        (key, {option: value for option, value in components[key].items() if option != "scorer"})
        for key in pipeline.pipe_names
    ]
    layout = {"language": pipeline.lang, "components": settings}
    parts = {
        "layout": json.dumps(layout, sort_keys=True).encode(),
        "vocab": pipeline.vocab.to_bytes(),
        "tokenizer": pipeline.tokenizer.to_bytes(exclude=["vocab"]),
    }
    for key, component in pipeline.pipeline:
        parts[f"component_{key}"] = component.to_bytes(exclude=["vocab"])
    return "{lang}_{name}-{version}".format_map(pipeline.meta), parts


def assemble(name: str, parts: Mapping[str, bytes]) -> Any:
    """The `spacy.Language` that the parts describe."""
    import spacy

    try:
        layout = json.loads(parts["layout"])
        _check_layout(layout, {module.name for module in pkgutil.iter_modules(spacy.lang.__path__)})
        pipeline = spacy.blank(layout["language"], config={"nlp": {"tokenizer": _TOKENIZER}})
        pipeline.vocab.from_bytes(parts["vocab"])
        pipeline.tokenizer.from_bytes(parts["tokenizer"], exclude=["vocab"])
        for key, settings in layout["components"]:
            component = pipeline.add_pipe(settings.pop("factory"), key, config=settings)
            component.from_bytes(parts[f"component_{key}"], exclude=["vocab"])
        pipeline("It works.")
    except Exception as error:  # spaCy raises errors of many types.
        raise InputError(
            f"The tagger {name} is damaged, or is not one that spaCy {spacy.__version__} can "
            f"rebuild safely ({_brief(error)}). Copy the model again, or train with {ENGLISH}."
        ) from error
    return pipeline


def _folder(source: str) -> pathlib.Path:
    """A package keeps its pipeline one folder down. The package itself is never imported."""
    root = pathlib.Path(source).expanduser()
    package = importlib.util.find_spec(source) if source.isidentifier() else None
    for place in (root, *((package and package.submodule_search_locations) or ())):
        for pattern in ("config.cfg", "*/config.cfg"):
            if len(found := list(pathlib.Path(place).glob(pattern))) == 1:
                return found[0].parent
    raise InputError(
        f"language.tagger: {source} is neither a spaCy pipeline's folder nor an installed "
        f"pipeline. Name one, or leave the setting out and run: {FETCH_COMMAND}"
    )


def _check_layout(layout: Mapping[str, Any], languages: set[str]) -> None:
    if layout["language"] not in languages:
        raise ValueError(f"the language {layout['language']!r} is not admitted")
    for _, settings in layout["components"]:
        if settings["factory"] not in _FACTORIES:
            raise ValueError(f"the factory {settings['factory']!r} is not admitted")
    _check_settings(layout["components"])


def _check_settings(value: Any) -> None:
    if isinstance(value, dict):
        for key, item in value.items():
            if key != "@architectures":
                _check_settings([key, item])
            elif not _ARCHITECTURE.fullmatch(item):
                raise ValueError(f"the architecture {item!r} is not admitted")
    elif isinstance(value, list):
        for item in value:
            _check_settings(item)
    elif isinstance(value, str) and not _PLAIN.fullmatch(value):
        raise ValueError(f"the setting {value!r} is not admitted")


def _brief(error: Exception) -> str:
    return " ".join(str(error).split())[:150] or type(error).__name__
