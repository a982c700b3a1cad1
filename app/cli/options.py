"""Making a command's options from the fields of its request model."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Literal, get_args, get_origin

import typer
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from app.cli.offline import AS_JSON, read_json_option
from app.cli.short_forms import SHORT_FORMS, OptionSyntax, read_names
from app.designs.submissions import parse_option, value_types

# These fields get no option, as the command's file arguments fill them.
_FILES = ("arms", "candidates", "run_sheet", "pulls", "observations", "totals", "table")


def with_options(command: Callable[..., None], request: type[BaseModel]) -> Callable[..., None]:
    """Wrap a command so that Typer sees an option for each field of the request model.

    The wrapper passes the fields that the user gave as a dict, in the command's first parameter.
    The command's other parameters stay ordinary arguments and options.
    """
    fields = {name: field for name, field in request.model_fields.items() if name not in _FILES}
    syntaxes = {name: _syntax_of(name, field) for name, field in fields.items()}

    def run(**given: Any) -> None:
        options = {name: given.pop(syntax.option or name) for name, syntax in syntaxes.items()}
        command({n: syntaxes[n].read(v) for n, v in options.items() if v is not None}, **given)

    _, *own = inspect.signature(command).parameters.values()
    parameters = [_option(name, fields[name], syntax) for name, syntax in syntaxes.items()]
    parameters += [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in own]
    vars(run)["__signature__"] = inspect.Signature(parameters)
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _syntax_of(name: str, field: FieldInfo) -> OptionSyntax:
    """Return how a field is written on the command line: plainly, in a short form, or as JSON."""
    types = value_types(field.annotation)
    if types in ({bool}, {int}, {float}, {str}):
        return OptionSyntax(given=types.pop())
    if name in SHORT_FORMS:
        return SHORT_FORMS[name]
    if types == {list[str]}:
        return OptionSyntax(
            lambda texts: read_names(",".join(texts)), given=list[str], metavar="NAMES"
        )
    if types == {str, list[str]}:
        hint = "Repeat it for several."
        return OptionSyntax(
            lambda texts: texts if len(texts) > 1 else texts[0], hint, list[str], "TEXT"
        )
    if types & {bool, int, float, str}:
        return OptionSyntax(partial(parse_option, name))
    return OptionSyntax(partial(read_json_option, name), AS_JSON)


def _option(name: str, field: FieldInfo, syntax: OptionSyntax) -> inspect.Parameter:
    """Return the parameter that Typer makes a field's option from, with its help text."""
    sentences = [*(field.description or "").replace("`", "").split(), syntax.hint]
    for kind in (field.annotation, *get_args(field.annotation)):
        if get_origin(kind) is Literal and value_types(field.annotation) == {str}:
            sentences.append(f"One of {', '.join(map(repr, get_args(kind)))}.")
    if field.default_factory is None and field.default:
        sentences.append(f"Default: {field.default}.")
    option = typer.Option(help=" ".join(filter(None, sentences)), metavar=syntax.metavar)
    # The option's own default is None, so that a saved plan's value stands unless it is given.
    return inspect.Parameter(
        syntax.option or name,
        inspect.Parameter.KEYWORD_ONLY,
        default=None,
        annotation=Annotated[syntax.given | None, option],
    )
