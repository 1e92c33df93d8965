"""An MkDocs hook that generates a reference page for each public name from its numpydoc docstring."""

import inspect
from collections.abc import Iterator
from types import ModuleType

from numpydoc.docscrape import NumpyDocString

import minrisk

FIELD_SECTIONS = ("Parameters", "Attributes", "Returns", "Raises")
# Marks a method that other modules of the package call, but that users do not.
PRIVATE_MARKER = ":meta private:"


def list_public_objects(name: str) -> dict[str, object]:
    """Return the classes, methods and functions under the top-level `name`, by qualified name."""
    top_level = getattr(minrisk, name)
    members = {name: top_level}
    if isinstance(top_level, ModuleType):
        members = {f"{name}.{member}": getattr(top_level, member) for member in top_level.__all__}
    objects = {}
    for qualified_name, member in members.items():
        if inspect.isclass(member) or inspect.isfunction(member):
            objects[qualified_name] = member
        if inspect.isclass(member):
            objects |= {f"{qualified_name}.{key}": method for key, method in _iterate_methods(member)}
    return objects


def _iterate_methods(owner: type) -> Iterator[tuple[str, object]]:
    for name, method in inspect.getmembers(owner, inspect.isroutine):
        is_defined_here = str(getattr(method, "__module__", "")).startswith("minrisk.")
        if (
            is_defined_here
            and not name.startswith("_")
            and PRIVATE_MARKER not in (inspect.getdoc(method) or "")
        ):
            yield name, method


def render_object(qualified_name: str, member: object, heading: str) -> str:
    """Return the Markdown of one docstring."""
    docstring = NumpyDocString(inspect.getdoc(member) or "")
    blocks = [
        f"{heading} `{qualified_name}`",
        "\n".join(docstring["Summary"]),
        "\n".join(docstring["Extended Summary"]),
    ]
    for section in FIELD_SECTIONS:
        if docstring[section]:
            items = (
                f"- {f'`{field.name}` ' if field.name else ''}(`{field.type}`): {' '.join(field.desc)}"
                for field in docstring[section]
            )
            blocks += [f"**{section}**", "\n".join(items).replace(" (``)", "")]
    for section in ("Notes", "References"):
        if docstring[section]:
            blocks += [f"**{section}**", "\n".join(docstring[section])]
    if docstring["Examples"]:
        blocks.append("\n".join(["```pycon", *docstring["Examples"], "```"]))
    return "\n\n".join(filter(None, blocks))


def on_config(config):
    """Add the generated pages to the navigation."""
    config.nav.append({"API reference": [{name: f"reference/{name}.md"} for name in minrisk.__all__]})


def on_files(files, config):
    """Generate the pages."""
    from mkdocs.structure.files import File

    for name in minrisk.__all__:
        objects = list_public_objects(name)
        blocks = [] if name in objects else [f"# `{name}`", inspect.getdoc(getattr(minrisk, name))]
        blocks += [render_object(key, member, "#" * (key.count(".") + 1)) for key, member in objects.items()]
        files.append(File.generated(config, f"reference/{name}.md", content="\n\n".join(blocks)))
