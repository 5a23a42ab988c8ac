"""Options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from jaxformer.errors import JaxformerError

if TYPE_CHECKING:
    from jaxformer.config import DataConfig

Model = Annotated[Path, Argument(metavar="MODEL", help="A work directory.")]
Source = Annotated[Path | None, Option(metavar="FILE", help="Sentences, one to a line.")]
Target = Annotated[Path | None, Option(metavar="FILE", help="Their translations, line for line.")]
Pairs = Annotated[Path | None, Option(metavar="FILE", help="Both in one file: a table, JSON or TMX.")]
Tfds = Annotated[str | None, Option(metavar="NAME", help="A TensorFlow Datasets set, such as wmt14_translate/de-en.")]
Langs = Annotated[str | None, Option(metavar="SOURCE,TARGET", help="The two languages or columns, such as en,de.")]
Dataset = Annotated[str | None, Option(metavar="NAME", help="A known corpus, such as multi30k/test2016.")]
Encoding = Annotated[str | None, Option(metavar="NAME", help="The text's encoding, if not UTF-8 or UTF-16.")]
Beam = Annotated[int | None, Option(metavar="K", help="Hypotheses to keep; 1 is greedy. Default: the model's.")]
BatchSize = Annotated[int | None, Option(metavar="N", help="Sentences to translate at once.")]
Precision = Annotated[str | None, Option(metavar="TYPE", help="float32, bfloat16, int8, or auto for the fastest.")]
DecodingSettings = Annotated[
    list[str] | None, Option("--set", metavar="NAME=VALUE", help="Any decoding setting, such as length_penalty=0.6.")
]


def given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def parsed_settings(settings: list[str] | None, hint: str = "") -> dict[str, Any]:
    from jaxformer.config_files import parse_yaml

    parsed = {}
    for setting in settings or []:
        key, equals, value = setting.partition("=")
        if not equals:
            raise JaxformerError(f"'{setting}' is not of the form KEY=VALUE.{hint}")
        parsed[key] = parse_yaml(value, f"the value of {key}")
    return parsed


def decoding(settings: list[str] | None, **flags: Any) -> dict[str, Any]:
    """The decoding settings that were given, checked before any work."""
    from jaxformer.config import DecodingConfig
    from jaxformer.config_files import validated

    changes = {name.removeprefix("decoding."): value for name, value in parsed_settings(settings).items()}
    validated(DecodingConfig, changes := changes | given(**flags))
    return changes


def data_settings(
    langs: str | None, encoding: str | None, valid: tuple[Path | None, ...] = (), **corpus: Any
) -> dict[str, Any]:
    """From the corpus flags that were given. `valid` is a source, a target and a file of pairs."""
    valid_corpus = given(**dict(zip(("source", "target", "pairs"), valid, strict=False)))
    return given(train=given(**corpus) or None, valid=valid_corpus or None, langs=langs, encoding=encoding)


def data_config(langs: str | None, encoding: str | None, **corpus: Any) -> "DataConfig":
    """For a command that reads one corpus, which becomes `train`."""
    from jaxformer.config import DataConfig
    from jaxformer.config_files import validated

    if not given(**corpus):
        raise JaxformerError("name a corpus, with --source and --target, --pairs, --tfds or --dataset.")
    return validated(DataConfig, data_settings(langs, encoding, **corpus))
