"""Configs to and from YAML, with overrides, and with errors that name the setting."""

import difflib
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar, TypeVar, get_args

import yaml
from pydantic import ValidationError

from jaxformer.config import Config, Section
from jaxformer.errors import JaxformerError

SectionT = TypeVar("SectionT", bound=Section)

# A wheel holds the shipped configs inside the package, a checkout beside it.
_SHIPPED = [Path(__file__).parent / "configs", Path(__file__).parent.parent / "configs"]
# An override replaces these whole: half of one corpus and half of another would be neither.
_CORPORA = ("data.train", "data.valid")
# An override of one of these replaces the others.
RUN_LENGTHS = ("training.steps", "training.minutes", "training.epochs")


class _TextLoader(yaml.SafeLoader):
    """Leaves scalars as text for the config's types to read: YAML 1.1 takes `no` for false, `1e-3` for text."""

    yaml_implicit_resolvers: ClassVar = {  # type: ignore[misc]
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        names = [str(name.value) for name, _ in node.value]
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise yaml.YAMLError(f"'{repeated[0]}' is given twice. Join the two, or only the last would count.")
        return super().construct_mapping(node, deep)


def load_config(path: str | Path | None = None, overrides: Mapping[str, Any] | None = None) -> Config:
    """Reads a YAML file, or a shipped config by name, then applies overrides such as {"model.width": 64}."""
    config = Config()
    if path is not None:
        file = _find(Path(path))
        settings = parse_yaml(file.read_bytes(), str(path)) or {}
        if not isinstance(settings, dict):
            raise JaxformerError(f"{path} is not a config: it should hold lines such as 'seed: 0'.")
        # A section with nothing under it reads as null.
        settings = {name: value for name, value in settings.items() if value is not None}
        config = validated(Config, {"workdir": Path("runs", file.stem)} | settings, f"{path}: ")
    return override(config, overrides or {})


def dump_config(config: Config) -> str:
    """Without the work directory, so that a copy of a model folder does not point back at the original."""
    return yaml.safe_dump(config.model_dump(mode="json", exclude={"workdir"}), sort_keys=False, allow_unicode=True)


def override(config: Config, overrides: Mapping[str, Any]) -> Config:
    changes = flatten(overrides)
    settings = flatten(config.model_dump(exclude_unset=True))
    if any(changes.get(key) for key in RUN_LENGTHS):
        settings = {key: value for key, value in settings.items() if key not in RUN_LENGTHS}

    nested: dict[str, Any] = {}
    for key, value in [*settings.items(), *changes.items()]:
        *sections, name = key.split(".")
        parent = nested
        for section in sections:
            if not isinstance(parent.get(section), dict):
                parent[section] = {}
            parent = parent[section]
        parent[name] = value
    return validated(Config, nested)


def flatten(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings by dotted key."""
    flat: dict[str, Any] = {}
    for name, value in settings.items():
        key = f"{prefix}{name}"
        if isinstance(value, Mapping) and key not in _CORPORA:
            flat |= flatten(value, f"{key}.")
        else:
            flat[key] = value
    return flat


def parse_yaml(text: str | bytes, origin: str) -> Any:
    try:
        return yaml.load(text, _TextLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise JaxformerError(f"{origin} is not valid YAML: {' '.join(str(error).split())}") from None


def validated(section: type[SectionT], settings: Mapping[str, Any], origin: str = "") -> SectionT:
    try:
        return section.model_validate(settings)
    except ValidationError as error:
        fault = error.errors()[0]
    key = ".".join(part for part in fault["loc"] if isinstance(part, str))
    if fault["type"] == "extra_forbidden":
        raise JaxformerError(f"{origin}unknown setting '{key}'.{_suggestion(key, section)}")
    if fault["type"] == "value_error":
        raise JaxformerError(f"{origin}{key + ': ' if key else ''}{fault['ctx']['error']}.")
    raise JaxformerError(f"{origin}'{key}' cannot be {fault['input']!r:.60}. {fault['msg']}.")


def setting_keys(section: type[Section] = Config, prefix: str = "") -> Iterator[str]:
    for name, field in section.model_fields.items():
        yield prefix + name
        for kind in (field.annotation, *get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, Section):
                yield from setting_keys(kind, f"{prefix}{name}.")


def _suggestion(key: str, section: type[Section]) -> str:
    known = list(setting_keys(section))
    in_another_section = [other for other in known if other.split(".")[-1] == key.split(".")[-1].lower()]
    matches = in_another_section or difflib.get_close_matches(key.lower(), known, n=1)
    return f" Did you mean '{matches[0]}'?" if matches else ""


def _find(path: Path) -> Path:
    shipped = {file.stem: file for folder in _SHIPPED for file in sorted(folder.glob("*.yaml"))}
    if path.is_file():
        return path
    if str(path) in shipped:
        return shipped[str(path)]
    raise JaxformerError(f"there is no config file {path}. The shipped configs are {', '.join(shipped)}.")
